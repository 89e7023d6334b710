"""The user's PyTorch and NumPy tensors: describing them, and making ones that a plan can take."""

from __future__ import annotations

import dataclasses
import importlib
import math
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from ..catalogue import TYPES, type_named
from ..plan import FLOAT4_PAIRS, library_of
from ..tensor import DLPACK_CPU, DLPACK_CUDA, Tensor, Unsupported, numpy_type

ALIGNMENT = 256
Array = TypeVar("Array")


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and bool(value.shape) and hasattr(value, "dtype")


def describe(name: str, value: Any) -> Tensor:
    """It is an output if it can be written."""
    library = library_of(value)
    if library == "torch" and value.device.type in ("cpu", "cuda"):
        strides, pointer, writable = tuple(value.stride()), value.data_ptr(), True
        device = (DLPACK_CUDA, value.device.index) if value.is_cuda else (DLPACK_CPU, 0)
        if value.is_neg():
            raise ValueError(f"{name} is a negated view; call resolve_neg() on it")
    elif library == "numpy":
        # -1 stands for a stride that no case has.
        strides = tuple(-1 if it % value.itemsize else it // value.itemsize for it in value.strides)
        pointer, writable, device = value.ctypes.data, value.flags.writeable, (DLPACK_CPU, 0)
    else:
        raise TypeError(f"{name} is no NumPy array, and no PyTorch tensor on the host or on CUDA")
    spelt = str(value.dtype).rpartition(".")[2]
    dtype = "u8" if spelt == FLOAT4_PAIRS else type_named(spelt)
    if not dtype:
        raise TypeError(f"{name} is {spelt}, and opmatch has no such type")
    if TYPES[dtype].is_packed:
        raise TypeError(f"{name} has a byte for each {spelt}; pack two into each uint8")
    return Tensor(name, dtype, tuple(value.shape), strides, True, writable, device, pointer)


def lies_like(given: Tensor, wanted: Tensor) -> bool:
    pairs = zip(wanted.shape, given.strides, wanted.strides)
    return all(size == 1 or one == other for size, one, other in pairs)


def overlaps(tensor: Tensor) -> bool:
    """It errs towards yes, for axes that interleave."""
    reach = 0
    for stride, size in sorted(zip(tensor.strides, tensor.shape)):
        if size > 1 and stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


@dataclass(frozen=True)
class Allocator:
    library: str
    device: tuple[int, int]

    def memory(self, size: int, past_boundary: int = 0) -> tuple[Any, int]:
        """Some bytes, and their address."""
        module = importlib.import_module(self.library)
        if self.library == "numpy":
            block = module.empty(size + ALIGNMENT, module.uint8)
            address = block.ctypes.data
        else:
            place = f"cuda:{self.device[1]}" if self.device[0] == DLPACK_CUDA else "cpu"
            block = module.empty(size + ALIGNMENT, dtype=module.uint8, device=place)
            address = block.data_ptr()
        skip = (past_boundary - address) % ALIGNMENT
        return block[skip : skip + size], address + skip

    def empty(self, tensor: Tensor, past_boundary: int = 0) -> tuple[Any, int]:
        block, address = self.memory(tensor.span, past_boundary)
        module, kind = importlib.import_module(self.library), TYPES[tensor.dtype]
        if self.library == "torch":
            flat = block.view(getattr(module, kind.library_name))
            return flat.as_strided(tensor.shape, tensor.strides), address
        try:
            dtype = numpy_type(tensor.dtype)
        except Unsupported:
            raise TypeError(
                f"{tensor.name} is {tensor.dtype}, which NumPy lacks unless you import ml_dtypes"
            ) from None
        strides = [stride * kind.bits // 8 for stride in tensor.strides]
        return module.ndarray(tensor.shape, dtype, block, 0, strides), address

    def copy_of(
        self, value: Any, given: Tensor, wanted: Tensor, past_boundary: int
    ) -> tuple[Any, int]:
        copy, address = self.empty(wanted, past_boundary)
        if not overlaps(wanted):
            assign(copy, value)
        elif not lies_like(given, wanted):
            raise ValueError(
                f"{wanted.name} has the strides {given.strides}, "
                f"and the case's, {wanted.strides}, overlap"
            )
        elif self.library == "numpy":
            copy[...] = value
        else:  # PyTorch will not write to elements that overlap
            flat = (wanted.span * 8 // TYPES[wanted.dtype].bits,), (1,)
            assign(copy.as_strided(*flat), value.as_strided(*flat))
        return copy, address


def assign(to: Any, value: Any) -> None:
    if library_of(value) == "torch" and value.element_size() == 1:  # it cannot copy float4
        to, value = (it.view(importlib.import_module("torch").uint8) for it in (to, value))
    to[...] = value.detach() if library_of(value) == "torch" else value


def aligned(array: Array) -> Array:
    """The array, or else a copy of it, on the 256-byte boundary where a plan takes it as it is."""
    given = describe("the array", array)
    if given.pointer % ALIGNMENT == 0:
        return array
    wanted = given
    if min(given.strides, default=0) < 0:
        dense = tuple(math.prod(given.shape[axis + 1 :]) for axis in range(len(given.shape)))
        wanted = dataclasses.replace(given, strides=dense)
    allocator = Allocator(str(library_of(array)), given.device)
    return cast(Array, allocator.copy_of(array, given, wanted, 0)[0])
