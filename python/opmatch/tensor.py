"""A case's tensor, which array libraries can take over without a copy."""

from __future__ import annotations

import ctypes
import math
import sys
from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass, field, replace
from typing import Any

from .catalogue import TYPES

DLPACK_CPU, DLPACK_CUDA = 1, 2
IS_COPIED = 1 << 1

# DLPack's code and bits for each type.
OWN_CODES = {"bf16": 4, "e4m3": 10, "e5m2": 12, "e8m0": 14, "e2m1": 17}
DLPACK_TYPES = {
    name: (OWN_CODES.get(name, "iuf".index(it.kind)), it.bits) for name, it in TYPES.items()
}


class DLTensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


# DLManagedTensor and DLManagedTensorVersioned, each followed by the arrays that it points to.
class Managed(Structure):
    _fields_ = (
        ("tensor", DLTensor),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
    )


class Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
    )


LIBC = ctypes.CDLL(None)
LIBC.calloc.restype = c_void_p
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)

capsule_content = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# A capsule keeps only a pointer to its name.
CAPSULE_NAMES = {Managed: b"dltensor", Versioned: b"dltensor_versioned"}


class Unsupported(Exception):
    """Refuses a case, or this machine. Give a reason that a user can act on."""


@dataclass(frozen=True)
class Tensor:
    """Strides are in elements. The pointer is 0 until there is a call to run."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_input: bool
    is_output: bool
    device: tuple[int, int]
    pointer: int = 0
    owner: Any = field(default=None, repr=False, compare=False)  # an array that has its memory

    @property
    def span(self) -> int:
        """In bytes, gaps included."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))
        return (last + 1) * TYPES[self.dtype].bits // 8

    @property
    def packed_axis(self) -> int:
        """That along which a type of four bits has two elements in each byte."""
        pairs = enumerate(zip(self.shape, self.strides))
        along = [axis for axis, (size, stride) in pairs if stride == 1 and size > 1]
        return along[-1] if along else len(self.shape) - 1

    def as_array(self) -> Tensor:
        """As array libraries get it, which is as bytes if its type has four bits."""
        if not TYPES[self.dtype].is_packed:
            return self
        axis = self.packed_axis
        return replace(
            self,
            dtype="u8",
            shape=tuple(it // 2 if at == axis else it for at, it in enumerate(self.shape)),
            strides=tuple(it if at == axis else it // 2 for at, it in enumerate(self.strides)),
        )

    def as_bits(self) -> Tensor:
        """The same memory in a type that NumPy has: u8 for a small float, and f16 for bf16."""
        it = self.as_array()
        if it.dtype not in OWN_CODES:
            return it
        return replace(it, dtype="f16" if it.dtype == "bf16" else "u8", owner=None)

    def is_dense(self, layout: str) -> bool:
        axes = list(range(len(self.shape)))
        order = [*axes[:1], *axes[2:], *axes[1:2]] if layout == "nhwc" else axes
        return all(
            self.shape[axis] == 1
            or self.strides[axis] == math.prod(self.shape[it] for it in order[place + 1 :])
            for place, axis in enumerate(order)
        )

    def holds(self, address: int) -> bool:
        return 0 <= address - self.pointer < self.span

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(
        self,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
        **_: object,
    ) -> Any:
        if (dl_device and tuple(dl_device) != self.device) or (
            copy and self.device[0] != DLPACK_CPU
        ):
            raise BufferError("only a tensor on the host can be copied, and none can be moved")
        if self.owner is not None and not copy:
            return self.owner.__dlpack__()
        if TYPES[self.dtype].is_packed:
            return self.as_array().__dlpack__(max_version=max_version, copy=copy)
        kind = Versioned if max_version and max_version[0] >= 1 else Managed
        # The consumer frees it, perhaps long after this object has gone. A copy lies at its end.
        address = LIBC.calloc(1, ctypes.c_size_t(ctypes.sizeof(kind) + (self.span if copy else 0)))
        if not address:
            raise MemoryError
        managed = kind.from_address(address)
        data = address + ctypes.sizeof(kind) if copy else self.pointer
        if copy:
            ctypes.memmove(data, self.pointer, self.span)
        if kind is Versioned:
            managed.major, managed.flags = 1, IS_COPIED if copy else 0
            managed.minor = int(DLPACK_TYPES[self.dtype][0] > 6)  # 1.1 brought the small floats
        rank = len(self.shape)
        managed.shape[:rank], managed.strides[:rank] = self.shape, self.strides
        managed.deleter = ctypes.cast(LIBC.free, c_void_p)
        code, bits = DLPACK_TYPES[self.dtype]
        managed.tensor = DLTensor(
            data,
            *self.device,
            rank,
            code,
            bits,
            1,
            ctypes.addressof(managed.shape),
            ctypes.addressof(managed.strides),
        )
        return new_capsule(address, CAPSULE_NAMES[kind], None)

    @property
    def __array_interface__(self) -> dict[str, object]:
        """For numpy.asarray, whose result can be written in any version, unlike from_dlpack's."""
        if TYPES[self.dtype].is_packed:
            return self.as_array().__array_interface__
        if self.dtype in OWN_CODES:
            raise AttributeError("__array_interface__")  # NumPy then calls __array__
        bits = TYPES[self.dtype].bits
        if self.device[0] != DLPACK_CPU:
            raise Unsupported("NumPy cannot reach a GPU")
        strides = tuple(stride * bits // 8 for stride in self.strides)
        return {
            "version": 3,
            "typestr": f"<{TYPES[self.dtype].kind}{bits // 8}",
            "shape": self.shape,
            "strides": strides,
            "data": (self.pointer, False),
        }

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = sys.modules["numpy"].asarray(self.as_bits())
        if self.as_array().dtype in OWN_CODES:
            array = array.view(numpy_type(self.dtype))
        return array.astype(dtype or array.dtype, copy=bool(copy))


def numpy_type(dtype: str) -> Any:
    library = sys.modules.get("ml_dtypes" if dtype in OWN_CODES else "numpy")
    if not hasattr(library, TYPES[dtype].library_name):
        raise Unsupported(f"NumPy has no {dtype}, unless you import ml_dtypes")
    return getattr(library, TYPES[dtype].library_name)


def tensor_in(capsule: Any) -> Tensor:
    """What an array's __dlpack__() gave. Its memory lasts as long as the capsule."""
    it = Managed.from_address(capsule_content(capsule, CAPSULE_NAMES[Managed])).tensor
    shape = tuple((c_int64 * it.ndim).from_address(it.shape)) if it.ndim else ()
    dense = tuple(math.prod(shape[axis + 1 :]) for axis in range(it.ndim))
    names = (name for name, pair in DLPACK_TYPES.items() if pair == (it.code, it.bits))
    if it.lanes != 1 or it.bits < 8:
        names = (name for name in ["u8"] if (it.bits, it.lanes) == (4, 2))
    return Tensor(
        "",
        next(names, f"DLPack's type {it.code} of {it.bits} bits"),
        shape,
        tuple((c_int64 * it.ndim).from_address(it.strides)) if it.strides else dense,
        is_input=True,
        is_output=False,
        device=(it.device_type, it.device_id),
        pointer=it.data + it.byte_offset,
    )
