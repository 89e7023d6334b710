"""One op that a program ran, as a case with its real tensors."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Callable

from torch import Tensor

from .. import tensor as described
from ..case import Case
from ..catalogue import OPS
from ..pytorch import backend  # noqa: F401
from ..pytorch.files import ALL_DTYPES, DTYPES
from ..registry import algorithms
from ..tensor import DLPACK_CPU, DLPACK_CUDA, Unsupported
from ..trace.draft import type_for
from .recording import Recording


def shaped(tensor: Tensor) -> Tensor:
    """A case's tensors have at least one axis."""
    return tensor if tensor.dim() else tensor.view(1)


def spell(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return ",".join(map(spell, value))
    return str(int(value) if isinstance(value, bool) else value)


def storage_keys(name: str, tensor: Tensor, dtype: str, stated: str | None) -> list[str]:
    keys = [f"{name}.strides={spell(tensor.stride())}"] if tensor.numel() else []
    if stated:
        keys.append(f"{name}.dtype={stated}")
    elif tensor.is_floating_point() and (DTYPES[tensor.dtype] != dtype or dtype.endswith("16")):
        keys.append(f"{name}.dtype={DTYPES[tensor.dtype]}")
    offset = int(tensor.storage_offset()) % (256 // tensor.element_size())
    return keys + [f"{name}.offset={offset}"] * bool(offset)


@dataclass
class Seen:
    """`judged` gives what to judge in its place, where that costs more or says more than a suite
    needs. A loss's gradient is not `counted`, since the loss's case includes it."""

    op: str
    keys: dict[str, Any]
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    judged: Callable[[], Seen] | None = None
    counted: bool = True
    ran_on: str = ""
    algorithm: str | None = None  # of the torch backend, if not its first
    declares: list[str] = field(default_factory=list)  # beyond what that one does
    is_prepacked: bool = False  # the program has its weights in the layout of one kernel
    types: dict[str, str] = field(default_factory=dict)  # of all tensors, if some hold codes

    def state_types(self, **packed: str) -> Seen:
        """For an op on codes. Those of four bits are held in a byte each."""
        if not all(it.dtype in ALL_DTYPES for it in self.tensors().values()):
            raise Unsupported("on other types")
        self.types = {
            name: packed.get(name) or ALL_DTYPES[it.dtype] for name, it in self.tensors().items()
        }
        return self

    def tensors(self) -> dict[str, Tensor]:
        return {name: shaped(it) for name, it in {**self.outputs, **self.inputs}.items()}

    def case(self) -> Case:
        tensors = self.tensors()
        floating = [it for name, it in tensors.items() if not OPS[self.op][name].holds_indices]
        is_usual = all(it.dtype in DTYPES for it in tensors.values())
        if not (self.types or (is_usual and all(it.is_floating_point() for it in floating))):
            raise Unsupported("on other types")
        if not all(it.numel() for it in floating):
            raise Unsupported("on empty tensors")
        typed = tensors if self.types else self.inputs
        case = Case(self.op, DTYPES[type_for(*typed.values())], self.keys)
        first = next(it for it in self.inputs.values() if self.types or it.is_floating_point())
        device = DLPACK_CUDA if first.is_cuda else DLPACK_CPU, 0
        for name, it in tensors.items():
            access = name in self.inputs, name in self.outputs
            case.tensors[name] = described.Tensor(
                name,
                self.types.get(name) or DTYPES[it.dtype],
                tuple(it.shape),
                it.stride(),
                *access,
                device,
            )
        return case

    def line(self) -> str:
        """Not canonical: opmatch makes it so."""
        dtype, tensors = self.case().dtype, self.tensors()
        words = [self.op]
        shapes = {OPS[self.op][name].shaped_by: it.shape for name, it in tensors.items()}
        words += [f"{key}={'x'.join(map(str, shape))}" for key, shape in shapes.items() if key]
        words += [f"{key}={spell(value)}" for key, value in self.keys.items()]
        words.append(f"dtype={dtype}")
        for name, tensor in tensors.items():
            words += storage_keys(name, tensor, dtype, self.types.get(name))
        return " ".join(words)

    def recording(self, before: dict[int, Tensor]) -> Recording:
        """`before` has, by id, copies of the inputs that the op changed."""
        line = self.line()
        inputs = {name: shaped(before.get(id(it), it)) for name, it in self.inputs.items()}
        outputs = {name: shaped(it) for name, it in self.outputs.items()}
        metadata = {"case": line, "declares": self.declarations()}
        # Each slice of a tensor, and each step of an optimizer, would else be a case of its own.
        kind = re.sub(r" (\w+\.offset|lr|step)=\S+", "", line)
        return Recording(self.op, kind, metadata, inputs, outputs)

    def declarations(self) -> str:
        """Those of the torch backend, under the program's present settings."""
        algorithm = next(
            it for it in algorithms if self.op in it.ops and self.algorithm in (None, it.name)
        )
        words = algorithm.declarations(self.case())
        return ",".join(word for word in [*words.split(","), *self.declares] if word)
