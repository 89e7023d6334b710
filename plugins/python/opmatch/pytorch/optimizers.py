"""A step of torch.optim's own classes, given the case's state."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor

from ..case import Case
from ..tensor import Unsupported
from .common import rounds_each_step, torch_algorithm

# The names that each optimizer's state has for the case's tensors.
STATES = {
    "sgd": {"m": "momentum_buffer"},
    "rmsprop": {"v": "square_avg"},
    "adam": {"m": "exp_avg", "v": "exp_avg_sq"},
}


def class_of(case: Case) -> tuple[Any, dict[str, Any]]:
    if case.op == "sgd":
        return torch.optim.SGD, {
            "momentum": case.momentum,
            "dampening": case.dampening,
            "nesterov": bool(case.nesterov),
        }
    if case.op == "rmsprop":
        return torch.optim.RMSprop, {"alpha": case.alpha, "eps": case.eps}
    return torch.optim.AdamW if case.decoupled else torch.optim.Adam, {
        "betas": (case.beta1, case.beta2),
        "eps": case.eps,
    }


def build(case: Case, variant: dict[str, bool], tensors: dict[str, Tensor]) -> Any:
    kind, settings = class_of(case)
    p = tensors["p"]
    p.grad = tensors["g"]
    try:
        optimizer = kind([p], lr=case.lr, weight_decay=case.weight_decay, **settings, **variant)
    except ValueError as error:
        raise Unsupported(f"PyTorch says: {error}") from error
    optimizer.state[p] = {
        key: tensors[name] for name, key in STATES[case.op].items() if name in tensors
    }
    optimizer.state[p]["step"] = torch.zeros((), device=p.device if "fused" in variant else "cpu")
    return optimizer


def add_variant(name: str, variant: dict[str, bool]) -> None:
    def refusal(case: Case) -> str | None:
        if case.keys.get("eps_inside"):
            return "PyTorch's RMSprop has its epsilon outside the root"
        if not set(variant) <= set(inspect.signature(class_of(case)[0]).parameters):
            return f"this version's optimizer has no {name} form"
        return None

    @torch_algorithm(
        *STATES,
        name=name,
        refuses=refusal,
        declares=() if "fused" in variant else (rounds_each_step,),
    )
    def step(case: Case, **tensors: Tensor) -> dict[str, Tensor] | None:
        if not case.cache:
            case.cache["optimizer"] = build(case, variant, tensors)
        optimizer = case.cache["optimizer"]
        state = optimizer.state[tensors["p"]]
        state["step"].fill_(case.keys.get("step", 1) - 1)
        starts = case.op == "sgd" and case.step == 1 and "m" in tensors
        if starts:
            state.pop("momentum_buffer")
        optimizer.step()
        return {"m": state["momentum_buffer"]} if starts else None


add_variant("single", {"foreach": False})
add_variant("foreach", {"foreach": True})
add_variant("fused", {"fused": True})
