"""Telling a backward pass that departs from the derivative on purpose from one that is wrong."""

from __future__ import annotations

import re
from typing import Iterable, Sequence

import torch
from torch import Tensor

from ..trace.draft import Input, Line
from .formula import Formula

ROUNDS = re.compile(r"\b(round|floor|ceil|trunc|sign)\(|//|i64\)")
SELECTS = re.compile(r"\b(clamp|hardtanh|maximum|minimum|relu|where|scatter_add)\(")


def same(a: Tensor, b: Tensor) -> bool:
    return a.numel() == b.numel() and torch.equal(a.flatten(), b.flatten().to(a))


def with_slope(formula: Formula) -> set[Input | Line]:
    """All that a gradient can reach from the outputs."""
    found: set[Input | Line] = set()
    texts = [value.text for _, value in formula.outputs.values()]
    while texts:
        new = {it for it in formula.draft.sources(texts.pop()) if it.has_gradient} - found
        found |= new
        texts += [it.text for it in new if isinstance(it, Line)]
    return found


def is_identity(formula: Formula, results: Sequence[Tensor]) -> bool:
    for at, (_, value) in formula.outputs.items():
        inputs = [it for it in formula.draft.behind([value]) if isinstance(it, Input)]
        if len(inputs) != 1 or not same(results[at], inputs[0].example):
            return False
    return True


def purpose_of_forward(formula: Formula, results: Sequence[Tensor]) -> str | None:
    """For a forward pass whose own derivative no one would write a backward pass for."""
    draft = formula.draft
    used = draft.behind(value for _, value in formula.outputs.values())
    if is_identity(formula, results):
        return "its forward pass changes nothing"
    for line in (it for it in used if isinstance(it, Line)):
        if ROUNDS.search(line.text) and any(it.has_gradient for it in draft.sources(line.text)):
            return "its forward pass rounds"
    if any(isinstance(it, Input) and it.has_gradient for it in used - with_slope(formula)):
        return "its forward pass only compares an input"
    return None


def purpose_of_backward(
    formula: Formula, upstream: Sequence[Tensor | None], gradients: Iterable[Tensor]
) -> str | None:
    passed_on = all(any(dy is not None and same(dx, dy) for dy in upstream) for dx in gradients)
    if passed_on and SELECTS.search(formula.text):
        return "it passes the gradient straight through"
    return None
