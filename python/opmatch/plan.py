"""One function on one case: calling it, and delivering what it returns."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import sys
from typing import Any

from .case import Case
from .catalogue import TYPES
from .registry import Algorithm
from .tensor import DLPACK_CPU, Tensor, tensor_in

LIBRARY_NAMES = {name: it.library_name for name, it in TYPES.items()}


def without_ones(shape: Any) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def library_of(value: Any) -> str | None:
    """One of those whose arrays are known to hold their values once they are returned."""
    modules = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next((name for name in ("torch", "cupy", "numpy") if name in modules), None)


def require_likeness(tensor: Tensor, dtype: str, shape: Any) -> None:
    """No cast or broadcast may hide a mistake."""
    if dtype != LIBRARY_NAMES[tensor.dtype] or without_ones(shape) != without_ones(tensor.shape):
        raise TypeError(
            f"it returned {dtype} of shape {tuple(shape)} for {tensor.name}, "
            f"which is {LIBRARY_NAMES[tensor.dtype]} of shape {tensor.shape}"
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
    dtype = "f16" if tensor.dtype == "bf16" else tensor.dtype
    to, bits = (view(dataclasses.replace(each, dtype=dtype)) for each in (tensor, source))
    to[...] = bits.reshape(tensor.shape)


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
    if library == "torch":
        importlib.import_module("torch").from_dlpack(tensor).copy_(
            value.detach().reshape(tensor.shape)
        )
    elif library == "cupy":
        importlib.import_module("cupy").from_dlpack(tensor)[...] = value.reshape(tensor.shape)
    else:
        importlib.import_module("numpy").asarray(tensor)[...] = value.reshape(tensor.shape)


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


def spoil(value: Any, tensor: Tensor) -> None:
    """Its memory will be handed out again, and a kernel that left the answer there would pass."""
    rubbish = -1 if tensor.dtype.startswith("i") else float("nan")
    if library_of(value) == "torch":
        value.detach().fill_(rubbish)
    elif library_of(value) == "cupy" or (value.flags.writeable and value.ndim):
        value.fill(rubbish)


class Plan:
    def __init__(self, algorithm: Algorithm, case: Case) -> None:
        self.algorithm = algorithm
        self.case = case
        self.pointers: list[int | None] = []
        self.arguments: dict[str, Any] = {}
        self.returned: Any = None
        self.copies_on_the_clock = False
        parameters = list(inspect.signature(algorithm.function).parameters.values())[1:]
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

    def bind(self, pointers: list[int | None]) -> None:
        case, convert = self.case, self.algorithm.arrays or (lambda tensor: tensor)
        case.tensors = {
            name: dataclasses.replace(tensor, pointer=pointer or 0)
            for (name, tensor), pointer in zip(case.tensors.items(), pointers)
        }
        case.cache = {}
        self.arguments = dict.fromkeys(self.absent)
        self.arguments.update((name, convert(case.tensors[name])) for name in self.wanted)
        self.pointers = pointers

    def run(self, pointers: list[int | None]) -> None:
        if pointers != self.pointers:
            self.bind(pointers)
        self.returned = None  # so that the library can use its memory again, as in a model
        self.returned = self.algorithm.function(self.case, **self.arguments)
        if self.copies_on_the_clock:
            self.deliver()

    def deliver(self) -> None:
        returned, self.returned = self.returned, None
        outputs = {name: tensor for name, tensor in self.case.tensors.items() if tensor.is_output}
        if not isinstance(returned, dict):
            values = returned if isinstance(returned, (tuple, list)) else [returned]
            if any(value is not None for value in values[len(outputs) :]):
                raise TypeError(f"it returned {len(values)} arrays, for {', '.join(outputs)}")
            returned = dict(zip(outputs, values))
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
            elif not self.copies_on_the_clock:
                spoil(value, tensor)
