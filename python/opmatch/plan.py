"""One function on one case: calling it, and delivering what it returns."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import sys
from typing import Any, Callable

from .case import Case
from .catalogue import TYPES
from .registry import Algorithm
from .tensor import DLPACK_CPU, Tensor, tensor_in

LIBRARY_NAMES = {name: it.library_name for name, it in TYPES.items()}
FLOAT4_PAIRS = "float4_e2m1fn_x2"  # PyTorch's type for a byte of e2m1


class Wrong(Exception):
    """What a kernel returned cannot be right, whatever its values."""


def without_ones(shape: Any) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def library_of(value: Any) -> str | None:
    """One of those whose arrays are known to hold their values once they are returned."""
    modules = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next((name for name in ("torch", "cupy", "numpy") if name in modules), None)


def require_likeness(tensor: Tensor, dtype: str, shape: Any) -> None:
    """No cast or broadcast may hide a mistake."""
    dtype = "uint8" if (dtype, tensor.dtype) == (FLOAT4_PAIRS, "e2m1") else dtype
    packing = f", with two {tensor.dtype} in each byte" * TYPES[tensor.dtype].is_packed
    tensor = tensor.as_array()
    if dtype != LIBRARY_NAMES[tensor.dtype] or without_ones(shape) != without_ones(tensor.shape):
        raise TypeError(
            f"it returned {dtype} of shape {tuple(shape)} for {tensor.name}, "
            f"which is {LIBRARY_NAMES[tensor.dtype]} of shape {tensor.shape}{packing}"
        )


def copy_through_dlpack(tensor: Tensor, value: Any) -> None:
    capsule = value.__dlpack__()
    source = tensor_in(capsule)
    require_likeness(tensor, LIBRARY_NAMES.get(source.dtype, source.dtype), source.shape)
    if tensor.device[0] == DLPACK_CPU:
        view = importlib.import_module("numpy").asarray
    else:
        view = importlib.import_module("torch" if "torch" in sys.modules else "cupy").from_dlpack
    # Only bits move, so a type that NumPy lacks may pass for another of its size.
    to, bits = (view(dataclasses.replace(it.as_bits(), owner=None)) for it in (tensor, source))
    to[...] = bits.reshape(to.shape)


def copy_into(tensor: Tensor, value: Any) -> None:
    """By the library that the value belongs to, if that is a known one."""
    library = library_of(value)
    if library is None and hasattr(value, "__dlpack__"):
        copy_through_dlpack(tensor, value)
        return
    if not hasattr(value, "dtype"):
        raise TypeError(
            f"it returned a {type(value).__name__} for {tensor.name}, which is no array"
        )
    require_likeness(tensor, str(value.dtype).rpartition(".")[2], value.shape)
    is_small = TYPES[tensor.dtype].is_small
    bits = tensor.as_bits() if is_small else tensor
    if library == "torch":
        to = importlib.import_module("torch").from_dlpack(bits)
        value = value.detach()
        to.copy_((value.view(to.dtype) if is_small else value).reshape(to.shape))
    else:
        module = importlib.import_module(library or "numpy")
        to = module.from_dlpack(bits) if library == "cupy" else module.asarray(bits)
        to[...] = (value.view(to.dtype) if is_small else value).reshape(to.shape)


def is_finished_work(value: Any, case: Case) -> bool:
    """It is not if it may be lazy, or is only a view of one of the case's tensors."""
    library = library_of(value)
    if library is None:
        return False
    if library == "torch":
        address = value.data_ptr()
    else:
        address = value.data.ptr if library == "cupy" else value.__array_interface__["data"][0]
    return not any(tensor.holds(address) for tensor in case.tensors.values())


class Plan:
    def __init__(self, algorithm: Algorithm, case: Case) -> None:
        self.algorithm = algorithm
        self.case = case
        self.pointers: list[int | None] = []
        self.arguments: dict[str, Any] = {}
        self.returned: Any = None
        self.copies_on_the_clock = False
        self.is_checked = True  # by the harness
        self.lend: Callable[[Tensor], Any] = lambda _: None
        self.wanted: list[str] = []
        self.absent: list[str] = []
        self.packs_in_run = bool(algorithm.pack) and not algorithm.packed_size(case)
        self.match_parameters()

    def match_parameters(self) -> None:
        case = self.case
        parameters = list(inspect.signature(self.algorithm.function).parameters.values())[1:]
        parameters = [it for it in parameters if not (self.algorithm.pack and it.name == "packed")]
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        named = [
            each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ]
        self.wanted = [
            name for name in case.tensors if takes_all or any(each.name == name for each in named)
        ]
        self.absent = [
            each.name
            for each in named
            if each.name not in case.tensors and each.default is each.empty
        ]

    def place(self, pointers: list[int | None]) -> None:
        for (name, tensor), pointer in zip(self.case.tensors.items(), pointers):
            placed = dataclasses.replace(tensor, pointer=pointer or 0)
            owner = self.lend(placed) if pointer else None
            self.case.tensors[name] = dataclasses.replace(placed, owner=owner)
        self.case.cache = {}
        self.pointers = []

    def bind(self) -> None:
        convert = self.algorithm.arrays or (lambda tensor: tensor)
        self.arguments = dict.fromkeys(self.absent)
        self.arguments.update((name, convert(self.case.tensors[name])) for name in self.wanted)

    def call(self) -> Any:
        return self.algorithm.function(self.case, **self.arguments)

    def pack(self) -> Any:
        assert self.algorithm.pack
        convert, tensors = self.algorithm.arrays or (lambda tensor: tensor), self.case.tensors
        names = self.algorithm.packed_inputs()
        inputs = {name: convert(tensors[name]) if name in tensors else None for name in names}
        return self.algorithm.pack(self.case, **inputs)

    def run(self, pointers: list[int | None], packed: Any = None) -> None:
        if pointers != self.pointers:
            self.place(pointers)
            self.bind()
            self.pointers = pointers
        if self.algorithm.pack:
            self.arguments["packed"] = self.pack() if self.packs_in_run else packed
        self.returned = None  # so that the library can use its memory again, as in a model
        self.returned = self.call()
        if self.copies_on_the_clock:
            self.deliver()

    def results(self, returned: Any) -> dict[str, Any]:
        if isinstance(returned, dict):
            return returned
        outputs = [name for name, tensor in self.case.tensors.items() if tensor.is_output]
        values = returned if isinstance(returned, (tuple, list)) else [returned]
        if any(value is not None for value in values[len(outputs) :]):
            raise TypeError(f"it returned {len(values)} arrays, for {', '.join(outputs)}")
        return dict(zip(outputs, values))

    def spoil(self, value: Any, tensor: Tensor) -> None:
        """Its memory will be handed out again, where a kernel could find the answer."""
        rubbish = -1 if tensor.dtype.startswith("i") else float("nan")
        if TYPES[tensor.dtype].is_small:  # all ones is NaN in those that have one
            module = importlib.import_module(str(library_of(value)))
            value, rubbish = value.view(module.uint8), 255
        if library_of(value) == "torch":
            value.detach().fill_(rubbish)
        elif library_of(value) == "cupy" or (value.flags.writeable and value.ndim):
            value.fill(rubbish)

    def deliver(self) -> None:
        returned, self.returned = self.results(self.returned), None
        outputs = {name: tensor for name, tensor in self.case.tensors.items() if tensor.is_output}
        copied = []
        for name, value in returned.items():
            if value is not None and name not in outputs:
                raise TypeError(f"it returned {name}, and the outputs are {', '.join(outputs)}")
            if value is not None and value is not self.arguments.get(name):
                copy_into(outputs[name], value)
                copied.append((value, outputs[name]))
        for value, tensor in copied:
            if not is_finished_work(value, self.case):
                self.copies_on_the_clock = True
                self.case.note = "it returns a view or a lazy array, so the copy is timed too"
            elif self.is_checked and not self.copies_on_the_clock:
                self.spoil(value, tensor)
