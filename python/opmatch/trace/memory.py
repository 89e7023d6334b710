"""What each tensor holds at present, in the definition's terms, through views and writes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Callable, Hashable

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from .draft import Draft, Value, reshaped, shape_of, spell

RESHAPES = set("view _unsafe_view _reshape_alias squeeze unsqueeze alias detach lift_fresh".split())
CUTS = set("slice select unbind split split_with_sizes unsafe_split".split())
LONGEST_LIST = 16


@dataclass(eq=False)
class Whole:
    """A tensor that is no view."""

    value: Value
    strides: tuple[int, ...]
    offset: int
    written: bool = False


@dataclass(eq=False)
class View:
    """`read` takes its parent's value to its own. `write` takes the parent's old value and its own
    new one to the parent's new one."""

    parent: View | Whole
    read: Callable[[Value], Value]
    write: Callable[[Value, Value], Value]


def storage_of(tensor: Tensor) -> Hashable:
    """While this is kept, no other storage can be taken for the same."""
    return StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]


def geometry_of(tensor: Tensor) -> Hashable:
    return storage_of(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def subscript(value: Value, axis: int, index: str) -> str:
    last = 0 < axis == len(value.shape) - 1
    return f"{value.text}[{'..., ' if last else ':, ' * axis}{index}]"


def sliced(value: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    if count == value.shape[axis]:
        return value
    stop = start + (count - 1) * step + 1
    span = f"{start or ''}:{stop if stop < value.shape[axis] else ''}" + f":{step}" * (step > 1)
    shape = (*value.shape[:axis], count, *value.shape[axis + 1 :])
    return Value(subscript(value, axis, span), shape, value.dtype)


def permuted(value: Value, axes: list[int]) -> Value:
    kept = sorted(axes)
    if axes == kept:
        return value
    swaps_last = axes == [*kept[:-2], kept[-1], kept[-2]]
    text = f"{value.text}.T" if swaps_last else f"permute({value.text}, {spell(axes)})"
    return Value(text, tuple(value.shape[axis] for axis in axes), value.dtype)


def expanded(value: Value, shape: tuple[int, ...]) -> Value:
    text = value.text if shape == value.shape else f"expand({value.text}, {spell(shape)})"
    return Value(text, shape, value.dtype)


def joined(parts: list[Value], axis: int) -> str:
    texts = [part.text for part in parts if math.prod(part.shape)]
    while len(texts) > 1:
        groups = (texts[at : at + LONGEST_LIST] for at in range(0, len(texts), LONGEST_LIST))
        texts = [f"cat([{', '.join(it)}], {axis})" if len(it) > 1 else it[0] for it in groups]
    return texts[0]


def value_of(place: View | Whole) -> Value:
    return place.value if isinstance(place, Whole) else place.read(value_of(place.parent))


def whole_of(place: View | Whole) -> Whole:
    return place if isinstance(place, Whole) else whole_of(place.parent)


def order_of(name: str, arguments: dict[str, Any], rank: int) -> list[int]:
    if name == "permute":
        return [axis % rank for axis in arguments["dims"]]
    axes = list(range(rank))
    first, second = arguments.get("dim0", 0), arguments.get("dim1", -1)
    axes[first], axes[second] = axes[second], axes[first]
    return axes


class Memory:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.places: dict[Hashable, View | Whole] = {}

    def find(self, tensor: Tensor) -> View | Whole | None:
        return self.places.get(geometry_of(tensor))

    def add(self, tensor: Tensor, value: Value) -> Whole:
        whole = Whole(value, tensor.stride() or (1,), int(tensor.storage_offset()))
        self.places[geometry_of(tensor)] = whole
        return whole

    def write(self, place: View | Whole, value: Value) -> None:
        if isinstance(place, Whole):
            place.value, place.written = value, True
        else:
            self.write(place.parent, place.write(value_of(place.parent), value))

    def add_view(self, name: str, arguments: dict[str, Any], of: Tensor, view: Tensor) -> None:
        parent, shape = self.places[geometry_of(of)], shape_of(view)
        place: View | Whole
        if self.find(view):
            return
        if not view.numel() or view.dtype != of.dtype:
            fault = f"{name}, to another type" if view.numel() else "an empty tensor"
            place = self.faulty_view(parent, view, fault)
        elif name in RESHAPES:
            place = View(
                parent, lambda it: reshaped(it, shape), lambda old, new: reshaped(new, old.shape)
            )
        elif name in ("t", "transpose", "permute"):
            axes = order_of(name, arguments, of.dim())
            back = [axes.index(axis) for axis in range(len(axes))]
            place = View(parent, lambda it: permuted(it, axes), lambda _, new: permuted(new, back))
        elif name in CUTS:
            place = self.cut(parent, arguments["dim"] % of.dim(), of, view)
        elif name == "expand":
            place = View(parent, lambda it: expanded(it, shape), self.overwritten_by_repeats)
        else:
            place = self.by_position(whole_of(parent), view, name)
        self.places[geometry_of(view)] = place

    def faulty_view(self, parent: View | Whole, view: Tensor, fault: str) -> View:
        unknown = self.draft.let("", view.shape, view.dtype, fault)
        return View(
            parent,
            lambda _: unknown,
            lambda old, _: self.draft.let("", old.shape, old.dtype, fault),
        )

    def cut(self, parent: View | Whole, axis: int, of: Tensor, view: Tensor) -> View:
        drops, shape, stride = view.dim() < of.dim(), shape_of(view), of.stride(axis)
        start = int(view.storage_offset() - of.storage_offset()) // stride if stride else 0
        count = 1 if drops else shape[axis]
        step = view.stride(axis) // stride if stride and count > 1 else 1

        def read(it: Value) -> Value:
            if drops and len(it.shape) > 1:
                return Value(subscript(it, axis, str(start)), shape, it.dtype)
            return sliced(it, axis, start, count, step)

        def write(old: Value, new: Value) -> Value:
            new = reshaped(new, (*old.shape[:axis], count, *old.shape[axis + 1 :]))
            if step > 1:
                length = old.shape[axis]
                past = f"(iota({length}) - {start})"
                inside = f"({past} >= 0) & ({past} % {step} == 0) & ({past} < {count * step})"
                order = f"where({inside}, {length} + {past} // {step}, iota({length}))"
                text = f"take({joined([old, new], axis)}, {order}, {axis})"
            else:
                after = sliced(old, axis, start + count, old.shape[axis] - start - count)
                text = joined([sliced(old, axis, 0, start), new, after], axis)
            return self.draft.let(text, old.shape, old.dtype)

        return View(parent, read, write)

    def by_position(self, whole: Whole, view: Tensor, name: str) -> View:
        """Any view at all, through a list of the elements that it has."""
        shape = whole.value.shape
        numbers = torch.full((view.untyped_storage().nbytes() // view.element_size(),), -1)
        at = torch.arange(len(numbers)).as_strided(shape, whole.strides, whole.offset)
        numbers[at.flatten()] = torch.arange(at.numel())
        positions = numbers.as_strided(view.shape, view.stride(), view.storage_offset()).clone()
        if positions.min() < 0:
            return self.faulty_view(whole, view, f"{name}, to reach outside a tensor")
        listed = self.draft.constant(positions, "positions")
        return View(
            whole,
            lambda it: Value(f"take(flatten({it.text}), {listed.text})", listed.shape, it.dtype),
            lambda old, new: self.overwritten(old, positions, new),
        )

    def overwritten(self, old: Value, positions: Tensor, new: Value) -> Value:
        order = torch.arange(math.prod(old.shape))
        order[positions.flatten()] = len(order) + torch.arange(positions.numel())
        listed = self.draft.constant(order.view(old.shape), "positions")
        both = joined([replace(it, text=f"flatten({it.text})") for it in (old, new)], 0)
        return self.draft.let(f"take({both}, {listed.text})", old.shape, old.dtype)

    def overwritten_by_repeats(self, old: Value, new: Value) -> Value:
        positions = torch.arange(math.prod(old.shape)).view(old.shape).expand(new.shape)
        return self.overwritten(old, positions, new)
