"""Reading an optimizer's step: one case for each parameter, whatever ops it is made of."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..pytorch.calls import OPTIMIZERS, SETTINGS
from ..tensor import Unsupported
from .recording import Recording
from .seen import Seen

# A class that has such a name, or whose ancestor has, is held to torch.optim's formula.
NAMES = {"sgd": "sgd", "rmsprop": ".*rmsprop", "adam": "adamw?"}
LACKING = {"sgd": (), "rmsprop": ("centered", "momentum"), "adam": ("amsgrad",)}
MOST_AT_ONCE = 1 << 22  # elements of a parameter, of which a recording holds seven copies


def op_of(optimizer: Any) -> tuple[str, str]:
    """Also the name of the class that decided it, in lower case."""
    for ancestor in type(optimizer).__mro__:
        for op, pattern in NAMES.items():
            if re.fullmatch(pattern, ancestor.__name__.lower()):
                return op, ancestor.__name__.lower()
    raise Unsupported("")


def keys_of(op: str, class_name: str, group: dict[str, Any], state: dict[str, Any]) -> Any:
    for option in ("maximize", *LACKING[op]):
        if group.get(option):
            raise Unsupported(f"with {option}")
    keys = {key: float(group[key]) for key in SETTINGS if key in group and key not in LACKING[op]}
    if op == "sgd":
        keys["nesterov"] = bool(keys.get("nesterov"))
        keys["step"] = 1 if state.get("momentum_buffer") is None else 2
    elif op == "adam":
        keys["beta1"], keys["beta2"] = map(float, group["betas"])
        keys["decoupled"] = bool(group.get("decoupled_weight_decay", class_name == "adamw"))
        keys["step"] = int(state.get("step", 0)) + 1
    return keys


def skips_step(optimizer: Any) -> bool:
    """A GradScaler calls a fused optimizer even after an overflow, and tells it to do nothing."""
    return bool(getattr(optimizer, "found_inf", None))


def before_step(optimizer: Any, group: dict[str, Any], p: Tensor, copies: bool) -> Seen:
    """With `copies`, its inputs outlast the step."""
    op, class_name = op_of(optimizer)
    state = optimizer.state.get(p, {})
    keys = keys_of(op, class_name, group, state)
    assert p.grad is not None
    inputs = {"p": p.detach(), "g": p.grad.detach()}
    scale = getattr(optimizer, "grad_scale", None)  # which a fused step takes out itself
    if scale is not None and copies:
        inputs["g"] = inputs["g"] / float(scale)
    for ours, theirs in OPTIMIZERS[op][1].items():
        if op != "sgd" or keys.get("momentum"):
            inputs[ours] = torch.zeros_like(p) if state.get(theirs) is None else state[theirs]
    inputs = {name: it.clone() if copies else it for name, it in inputs.items()}
    return Seen(op, keys, inputs, {}, algorithm="fused" if group.get("fused") else None)


def after_step(seen: Seen, optimizer: Any, p: Tensor) -> None:
    state = optimizer.state.get(p, {})
    seen.outputs["p"] = p.detach()
    for ours, theirs in OPTIMIZERS[seen.op][1].items():
        if ours in seen.inputs:
            if not isinstance(state.get(theirs), Tensor):
                raise Unsupported(f"with no {theirs} in its state")
            seen.outputs[ours] = state[theirs]


def recordings_of(seen: Seen) -> list[Recording]:
    p = seen.inputs["p"]
    if p.numel() <= MOST_AT_ONCE:
        return [seen.recording({})]
    rows = max(MOST_AT_ONCE * len(p) // p.numel(), 1)

    def part(tensors: dict[str, Tensor], first: int) -> dict[str, Tensor]:
        return {name: it[first : first + rows] for name, it in tensors.items()}

    return [
        replace(seen, inputs=part(seen.inputs, at), outputs=part(seen.outputs, at)).recording({})
        for at in range(0, len(p), rows)
    ]
