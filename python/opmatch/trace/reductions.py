"""The formulas of reductions, and of functions that rank or sum along an axis."""

from __future__ import annotations

import math
from typing import Any, Sequence

import torch

from .draft import Value, reshaped, spell
from .memory import sliced
from .step import Spelling, Step, require, spells, spells_op


def reduced(
    step: Step, x: Value, axes: Any, template: str, dtype: torch.dtype | None = None
) -> Value:
    """The template has {x} and {axes}. To ATen, no axes are all."""
    rank = len(x.shape)
    axes = [axes] if isinstance(axes, int) else list(axes or range(rank))
    gone = {axis % rank for axis in axes}
    shape = [1 if axis in gone else size for axis, size in enumerate(x.shape)]
    return step.shaped(step.fill(template, x=x, axes=axes), shape, dtype)


def converted(step: Step, x: Value) -> Value:
    """As `dtype=` asks."""
    to = step.result.dtype
    require(to.is_floating_point or not x.dtype.is_floating_point, f"to {to}")
    narrows = to.is_floating_point and torch.promote_types(x.dtype, to) != to
    return Value(step.stored(x.text), x.shape, to) if narrows else x


@spells_op("reduce")
def reduction(step: Step) -> Sequence[Spelling]:
    values = reduced(step, converted(step, step.x), step.axes, "{fn}({x}, {axes})")
    if step.function not in ("max", "min") or step.axes is None:
        return [values]
    return values, reduced(step, step.x, step.axes, "arg{fn}({x}, {axes})", torch.int64)


@spells("argmax", "argmin")
def position(step: Step) -> Value:
    x = reshaped(step.self, [math.prod(step.self.shape)]) if step.dim is None else step.self
    return reduced(step, x, step.dim or 0, "{function}({x}, {axes})")


@spells("any", "all")
def truth(step: Step) -> Value:
    extreme = "max" if step.function == "any" else "min"
    return reduced(step, step.self, step.dim, f"{extreme}({{x}} != 0, {{axes}})")


@spells("logsumexp")
def logsumexp(step: Step) -> Value:
    return reduced(step, step.self, step.dim, "logsumexp({x}, {axes})")


@spells("var", "std", "var_mean", "std_mean")
def spread(step: Step) -> Sequence[Spelling]:
    correction = 1 if step.correction is None else step.correction
    template = f"{step.function[:3]}({{x}}, {{axes}}, {spell(correction)})"
    return [reduced(step, step.self, step.dim, it) for it in (template, "mean({x}, {axes})")]


@spells("linalg_vector_norm")
def norm(step: Step) -> Value:
    templates = {
        0: "sum({x} != 0, {axes})",
        1: "sum(abs({x}), {axes})",
        2: "sqrt(sum({x} * {x}, {axes}))",
        math.inf: "max(abs({x}), {axes})",
        -math.inf: "min(abs({x}), {axes})",
    }
    general = "pow(sum(pow(abs({x}), {ord}), {axes}), 1 / {ord})"
    return reduced(step, step.self, step.dim, templates.get(step.ord, general))


@spells("mse_loss")
def squared_error(step: Step) -> Spelling:
    difference = step.stored(step.fill("{self} - {target}"))
    if not step.reduction:
        return f"square({difference})"
    terms = Value(step.stored(f"square({difference})"), step.self.shape, step.result.dtype)
    return reduced(step, terms, None, "mean({x})" if step.reduction == 1 else "sum({x})")


@spells("cumsum")
def cumsum(step: Step) -> str:
    return step.fill("cumsum({x}, {dim})", x=converted(step, step.self))


@spells_op("softmax.fwd")
def softmax(step: Step) -> str:
    return step.fill("log_" * step.log + "softmax({x}, {axis})")


def safe_softmax(x: str, axis: int) -> str:
    """A line that is all masked gives zeros."""
    masked = f"max({x}, {axis}) == -inf"
    return f"where({masked}, 0, softmax(where({masked}, 0, {x}), {axis}))"


spells("_safe_softmax")(lambda step: safe_softmax(step.self.text, step.dim))


def ranked(step: Step, x: Value, count: int, axis: int, largest: bool) -> Sequence[Spelling]:
    """NaN counts as the largest, so the smallest are the last of all."""
    require(x.dtype.is_floating_point or step.draft.varies(x), "on integers")
    length = x.shape[axis]
    texts = [
        f"{name}({x.text}, {count if largest else length}, {axis})"
        for name in ("largest", "argtopk")
    ]
    if largest:
        return texts
    flipped = (Value(f"flip({it}, {axis})", x.shape, x.dtype) for it in texts)
    return [sliced(it, axis % len(x.shape), 0, count).text for it in flipped]


@spells_op("topk")
def topk(step: Step) -> Sequence[Spelling]:
    return ranked(step, step.x, step.k, step.axis, step.largest)


@spells("sort")
def sort(step: Step) -> Sequence[Spelling]:
    return ranked(step, step.self, step.self.shape[step.dim], step.dim, step.descending)
