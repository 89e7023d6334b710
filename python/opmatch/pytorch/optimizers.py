"""A step of torch.optim's own classes, given the case's state."""

from __future__ import annotations

import inspect
from typing import Any, Iterator

import torch
from torch import Tensor

from ..case import Case
from ..tensor import Unsupported
from .calls import OPTIMIZERS, SETTINGS
from .common import rounds, torch_algorithm


def class_of(case: Case) -> Any:
    return getattr(torch.optim, OPTIMIZERS[case.op][0] + "W" * case.keys.get("decoupled", 0))


def build(case: Case, variant: dict[str, bool], tensors: dict[str, Tensor]) -> Any:
    settings = {key: case.keys[key] for key in SETTINGS if key in case.keys}
    if case.op == "sgd":
        settings["nesterov"] = bool(case.nesterov)
    if case.op == "adam":
        settings["betas"] = case.beta1, case.beta2
    p = tensors["p"]
    p.grad = tensors["g"]
    try:
        optimizer = class_of(case)([p], **settings, **variant)
    except ValueError as error:
        raise Unsupported(f"PyTorch says: {error}") from error
    optimizer.state[p] = {
        key: tensors[name] for name, key in OPTIMIZERS[case.op][1].items() if name in tensors
    }
    return optimizer


def step_counts(case: Case, device: Any) -> Iterator[Tensor]:
    """Each step uses one up. To reset it instead would put another kernel on the clock."""
    while True:
        yield from torch.full((1024,), case.keys.get("step", 1) - 1.0, device=device)


def add_variant(name: str, variant: dict[str, bool]) -> None:
    def refusal(case: Case) -> str | None:
        if case.keys.get("eps_inside"):
            return "PyTorch's RMSprop has its epsilon outside the root"
        if not set(variant) <= set(inspect.signature(class_of(case)).parameters):
            return f"this version's optimizer has no {name} form"
        return None

    @torch_algorithm(
        *OPTIMIZERS,
        name=name,
        refuses=refusal,
        declares=() if "fused" in variant else (lambda case: rounds(case, 4),),
    )
    def step(case: Case, **tensors: Tensor) -> dict[str, Tensor] | None:
        if not case.cache:
            case.cache["optimizer"] = build(case, variant, tensors)
            device = tensors["p"].device if "fused" in variant else "cpu"
            case.cache["steps"] = step_counts(case, device)
        optimizer = case.cache["optimizer"]
        state = optimizer.state[tensors["p"]]
        state["step"] = next(case.cache["steps"])
        starts = case.op == "sgd" and case.step == 1 and "m" in tensors
        if starts:
            state.pop("momentum_buffer")
        optimizer.step()
        return {"m": state["momentum_buffer"]} if starts else None


add_variant("single", {"foreach": False})
add_variant("foreach", {"foreach": True})
add_variant("fused", {"fused": True})
