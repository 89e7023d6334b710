"""Making a new module's ones and zeros matter, so that a kernel which ignores them is caught."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator

import torch
from torch import Tensor, nn

from .arguments import counterpart, held_by


def is_neutral(name: str, tensor: Tensor) -> bool:
    is_weight = isinstance(tensor, nn.Parameter) or name.endswith(("running_mean", "running_var"))
    if not (is_weight and tensor.is_floating_point() and tensor.numel()):
        return False
    return bool((tensor == 0).all() or (tensor == 1).all())


@contextlib.contextmanager
def stirred(reference: Any, kernels: Iterable[Any]) -> Iterator[list[str]]:
    """Moves them alike in the reference and the kernels, for a while. Gives notes on the rest."""
    generator, theirs = torch.Generator().manual_seed(1), [held_by(it) for it in kernels]
    originals: dict[int, tuple[Tensor, Tensor]] = {}
    left = []
    try:
        for name, it in held_by(reference).items():
            if not is_neutral(name, it):
                continue
            twins = [counterpart(it, name, held) for held in theirs]
            alike = [each for each in twins if each is not None and torch.equal(each.to(it), it)]
            if len(alike) < len(twins):
                left.append(name)
                continue
            steps = torch.randint(-16, 17, it.shape, generator=generator) | 1  # exact in any type
            values = it.detach() + steps.to(it) / 64
            for each in (it, *alike):
                originals.setdefault(id(each), (each, each.detach().clone()))
                with torch.no_grad():
                    each.copy_(values)
        note = "is all ones or zeros, and the kernel has none by that name, so it could ignore it"
        yield [f"{name} {note}" for name in left]
    finally:
        with torch.no_grad():
            for tensor, original in originals.values():
                tensor.copy_(original)
