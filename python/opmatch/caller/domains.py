"""Finding the values for which a reference has an answer, by trying it."""

from __future__ import annotations

import re
from typing import Callable, Iterator, Sequence

import torch
from torch import Tensor

from .arguments import Slot

# A definition with none of these takes any number.
PARTIAL = re.compile(
    r"\b(log|log1p|log2|sqrt|rsqrt|pow|batchnorm_infer)\(|\bpower\((?!\w+, [23](\.0)?\))"
)
PINNED = "pinned"
Test = Callable[[Tensor], Tensor]


def candidates(example: Tensor) -> Iterator[tuple[str, float, float]]:
    """The domains that hold the example, the widest first, each with a range to try."""
    least, most = example.min().item(), example.max().item()
    yield "", -8, 8
    if least >= 0:
        yield "positive" if least > 0 else "nonnegative", 2**-10, 16
    if least >= 0 and most <= 1:
        yield "probability", 2**-10, 1 - 2**-7
    if least < most and max(-least, most) < 1e30:
        yield f"between({least}, {most})", least, most


def find_domains(
    slots: Sequence[Slot], answers: Callable[[dict[Slot, Tensor], Test], bool]
) -> dict[Slot, str]:
    """`answers` runs the reference with these tensors in place of the examples, and says whether
    the test finds no new flaw in its results."""
    generator = torch.Generator().manual_seed(1)

    def drawn(slot: Slot, least: float, most: float) -> Tensor:
        values = torch.rand(slot.example.shape, generator=generator, dtype=torch.float64)
        values.view(-1)[0] = 0  # of a small tensor too, one is at the low end
        return (least + (most - least) * values).to(slot.example)

    if answers({slot: drawn(slot, -8, 8) for slot in slots}, torch.isnan):
        return dict.fromkeys(slots, "")
    domains = dict.fromkeys(slots, PINNED)
    tensors: dict[Slot, Tensor] = {}
    for slot in slots:
        for domain, least, most in candidates(slot.example):
            tried = {**tensors, slot: drawn(slot, least, most)}
            if answers(tried, torch.isnan):
                domains[slot], tensors = domain, tried
                break
    for slot in slots:  # a root takes 0, though the example has none; a logarithm does not
        zeros = {**tensors, slot: torch.zeros_like(slot.example)}
        if domains[slot] == "positive" and answers(zeros, lambda it: ~it.isfinite()):
            domains[slot] = "nonnegative"
    return domains
