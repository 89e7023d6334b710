"""The formulas of functions that move elements about, or pick them by index."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from .draft import Value, reshaped, shape_of, spell
from .memory import expanded, joined, permuted, sliced
from .step import Spelling, Step, require, spells, spells_op


@spells("cat")
def cat(step: Step) -> str:
    return joined(step.tensors, step.dim)


@spells("stack")
def stack(step: Step) -> str:
    axis, shape = step.dim % step.result.dim(), shape_of(step.result)
    return joined(
        [reshaped(it, (*shape[:axis], 1, *shape[axis + 1 :])) for it in step.tensors], axis
    )


@spells("flip")
def flip(step: Step) -> str:
    text: str = step.self.text
    for axis in step.dims:
        text = f"flip({text}, {axis})"
    return text


@spells("roll")
def roll(step: Step) -> Value:
    x = step.self if step.dims else reshaped(step.self, [math.prod(step.self.shape)])
    for axis, shift in zip(step.dims or [0], step.shifts):
        length = x.shape[axis]
        x = replace(
            x, text=f"take({x.text}, (iota({length}) + {-shift % length}) % {length}, {axis})"
        )
    return reshaped(x, step.self.shape)


@spells("repeat")
def repeat(step: Step) -> Value:
    x = reshaped(step.self, (1,) * (len(step.repeats) - len(step.self.shape)) + step.self.shape)
    for axis, times in enumerate(step.repeats):
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if times > 1:
            copies = expanded(
                reshaped(x, (*before, 1, length, *after)), (*before, times, length, *after)
            )
            x = reshaped(copies, (*before, times * length, *after))
    return x


@spells("constant_pad_nd")
def pad(step: Step) -> str:
    x = step.self
    for axis, before, after in zip(range(len(x.shape))[::-1], step.pad[::2], step.pad[1::2]):
        x = sliced(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
        if max(before, after) > 0:
            ends = f"{max(before, 0)}, {max(after, 0)}"
            x = replace(x, text=f"pad({x.text}, {ends}, {axis}, {spell(step.value)})")
    return str(x.text)


def taken(step: Step, x: Value, indices: Value, axis: int) -> Value:
    step.draft.use_as_index(indices, x.shape[axis])
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return step.shaped(f"take({x.text}, {indices.text}, {axis})", shape)


@spells("index_select")
def index_select(step: Step) -> Value:
    return taken(step, step.self, step.index, step.dim % len(step.self.shape))


@spells("embedding")
def embedding(step: Step) -> Spelling:
    rows = taken(step, step.weight, step.indices, 0)
    require(not (step.scale_grad_by_freq and step.draft.differentiates), "with scale_grad_by_freq")
    if step.padding_idx < 0 or not step.draft.differentiates:
        return rows
    return step.fill(
        "where({indices}[..., none] == {padding_idx}, detach({rows}), {rows})", rows=rows
    )


def narrowed(x: Value, shape: tuple[int, ...], but: int | None = None) -> Value:
    for axis, count in enumerate(shape):
        x = x if axis == but else sliced(x, axis, 0, count)
    return x


@spells_op("gather")
def gather(step: Step) -> str:
    axis = step.axis % len(step.x.shape)
    step.draft.use_as_index(step.indices, step.x.shape[axis])
    return step.fill("gather({x}, {indices}, {axis})", x=narrowed(step.x, step.indices.shape, axis))


def scattered(step: Step, base: Value, indices: Value, x: Value, axis: int, adds: bool) -> str:
    """Which of several values for one place is kept is not specified, and here none is judged."""
    step.draft.use_as_index(indices, base.shape[axis])
    if adds:
        return f"scatter_add({base.text}, {indices.text}, {x.text}, {axis})"
    zeros, ones = f"expand(0, {spell(base.shape)})", f"expand(1, {spell(indices.shape)})"
    counted = f"scatter_add({zeros}, {indices.text}, {ones}, {axis})"
    hits = step.draft.let(counted, base.shape, torch.int64).text
    sums = f"scatter_add({zeros}, {indices.text}, {x.text}, {axis})"
    return f"where({hits} == 0, {base.text}, where({hits} == 1, {sums}, empty(1)))"


@spells_op("scatter_add")
def scatter(step: Step) -> str:
    y, indices, axis = step.y, step.indices, step.axis % len(step.y.shape)
    require(narrowed(y, indices.shape, axis) is y, "with indices for only a part of the tensor")
    x = step.x or Value(
        f"expand({spell(step.value)}, {spell(indices.shape)})", indices.shape, y.dtype
    )
    return scattered(step, y, indices, narrowed(x, indices.shape), axis, step.function != "scatter")


def lined_up(step: Step) -> tuple[list[int], int, Value, Value]:
    """Makes one axis of all that a subscript indexes. Gives the order of axes that brings them
    together, the new axis, the tensor with it, and the indices along it."""
    lists: dict[int, Value] = {}
    axis = 0
    for value, real in zip(step.indices, step.real["indices"]):
        if value and real.dtype in (torch.bool, torch.uint8):
            require(not step.draft.varies(value), "with a mask that depends on the inputs")
            for places in real.nonzero().unbind(1):
                lists[axis], axis = step.draft.constant(places.clone(), "positions"), axis + 1
        else:
            lists.update({axis: value} if value else {})
            axis += 1
    axes, sizes = list(lists), step.self.shape
    at = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    others = [axis for axis in range(len(sizes)) if axis not in lists]
    order = others[:at] + axes + others[at:]
    x = permuted(step.self, order)
    x = reshaped(
        x, (*x.shape[:at], math.prod(sizes[it] for it in axes), *x.shape[at + len(axes) :])
    )
    if len(axes) == 1:
        return order, at, x, lists[axes[0]]
    text = "0"
    for axis, value in lists.items():
        step.draft.use_as_index(value, sizes[axis])
        text = f"({text} * {sizes[axis]} + {value.text} % {sizes[axis]})"
    shape = torch.broadcast_shapes(*(it.shape for it in lists.values()))  # type: ignore[no-untyped-call]
    return order, at, x, step.draft.let(text, shape, torch.int64)


@spells("index", "_unsafe_index")
def index(step: Step) -> Value:
    _, axis, x, indices = lined_up(step)
    return taken(step, x, indices, axis)


@spells("index_put", "_unsafe_index_put")
def index_put(step: Step) -> Spelling:
    first, rank = step.indices[0], len(step.self.shape)
    is_mask = len(step.indices) == 1 and first.dtype == torch.bool
    if is_mask and math.prod(step.values.shape) == 1 and not step.accumulate:
        mask = reshaped(first, first.shape + (1,) * (rank - len(first.shape)))
        return step.fill(
            "where({mask}, {value}, {self})", mask=mask, value=reshaped(step.values, ())
        )
    order, axis, x, indices = lined_up(step)
    before, count, after = x.shape[:axis], math.prod(indices.shape), x.shape[axis + 1 :]
    if not count:
        unchanged: Value = step.self
        return unchanged
    full = (*before, *indices.shape, *after)
    values = reshaped(step.values, step.values.shape[-len(full) :])
    values = reshaped(expanded(values, full), (*before, count, *after))
    indices = reshaped(indices, (*(1 for _ in before), count, *(1 for _ in after)))
    new = step.draft.let(
        scattered(step, x, indices, values, axis, step.accumulate), x.shape, x.dtype
    )
    back = [order.index(axis) for axis in range(rank)]
    return permuted(reshaped(new, permuted(step.self, order).shape), back)
