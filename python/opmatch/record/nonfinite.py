"""Tracing NaN and Inf to the op that made them.

Right programs make them too, in masks, in a branch that `where` drops and under a GradScaler. So
one is a finding only once it does harm, which the watcher says. Until then it is a remark.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Iterable

import torch
from torch import Tensor

from .journal import Journal, Moment


@dataclass(frozen=True)
class Origin:
    moment: Moment
    kind: str  # NaN or Inf
    detail: str
    made: bool  # by arithmetic, and not asked for or read in

    def is_fault(self) -> bool:
        return self.made or self.kind == "NaN"


def total(tensor: Tensor) -> float:
    """Finite if every element is, unless it overflows. It also serves as a checksum."""
    dtype = tensor.dtype
    is_narrow = dtype.itemsize < 4 and dtype.is_floating_point
    return (tensor.sum(dtype=torch.float32) if is_narrow else tensor.sum()).item()


def is_real(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return dtype.is_floating_point and dtype.itemsize > 1 and tensor.numel() > 0


def kind_of(tensor: Tensor) -> str | None:
    if not is_real(tensor) or math.isfinite(total(tensor)):
        return None
    return "NaN" if tensor.isnan().any() else "Inf" if tensor.isinf().any() else None


def memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def span_of(tensor: Tensor) -> str:
    return f"[{float(tensor.min()):.3g}, {float(tensor.max()):.3g}]"


class Tracer:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.origins: dict[int, Origin] = {}  # by memory
        self.first_made: Origin | None = None
        self.in_gradient: Origin | None = None  # the first since an optimizer's last step
        # Of a scalar that is the loss, unless a backward pass starts from something else.
        self.suspect: Origin | None = None
        self.done = False  # since one has done harm

    def worst_among(self, tensors: Iterable[Tensor], moment: Moment) -> Origin | None:
        """The origin of a NaN among them, or else of an Inf."""
        found = []
        for tensor in tensors:
            if kind := kind_of(tensor):
                detail = f"was given {kind}, which no op that was watched had made"
                origin = self.origins.get(memory_of(tensor)) or Origin(moment, kind, detail, False)
                found.append((kind != "NaN", not origin.is_fault(), origin.moment, origin))
        return min(found, key=lambda it: it[:3])[3] if found else None

    def trace(
        self, output: Tensor, inputs: list[Tensor], numbers: Iterable[Any], moment: Moment
    ) -> Origin | None:
        """For an output whose total is not finite."""
        kind = kind_of(output)
        if kind is None:
            return None
        intact = [it for it in inputs if is_real(it) and it is not output]
        origin = self.worst_among(intact, moment)
        if any(it is output for it in inputs):
            origin = self.origins.get(memory_of(output), origin)
        if origin is None and any(type(it) is float and not math.isfinite(it) for it in numbers):
            origin = Origin(moment, kind, f"was told to write {kind}", False)
        elif origin is None or (kind == "NaN" and not origin.is_fault()):
            spans = ", ".join(map(span_of, intact[:3]))
            origin = Origin(moment, kind, f"made {kind}" + f" from {spans}" * bool(spans), True)
            self.first_made = self.first_made or origin
        self.origins[memory_of(output)] = origin
        return origin

    def clear(self, output: Tensor) -> None:
        """For a finite output, which may be only part of its memory."""
        if output.data_ptr() in self.origins and output.untyped_storage().nbytes() == output.nbytes:
            del self.origins[output.data_ptr()]

    def harms(self, origin: Origin | None, victim: str) -> None:
        if origin and origin.is_fault() and not self.done:
            self.done = True
            what = f"the first {origin.kind}"
            self.journal.find(origin.moment, what, f"It {origin.detail}. That reached {victim}")

    def settle(self) -> None:
        self.harms(self.suspect, "the loss")
        self.suspect = None

    def blame_for_stall(self, what: str, detail: str) -> None:
        """A program that skips each step with a bad gradient stays finite, and never learns."""
        origin = self.in_gradient
        if origin and not self.done:
            self.done = True
            self.journal.find(origin.moment, what, f"It {origin.detail}. {detail}")

    def finish(self) -> None:
        origin = self.first_made
        if origin and not self.done:
            detail = f"It {origin.detail}. None reached a loss or a weight"
            self.journal.find(origin.moment, f"the first {origin.kind}", detail, harmless=True)
