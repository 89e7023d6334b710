"""Reading the normalisations. Weights that a layer lacks are ones, and its biases zeros."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor

from ..tensor import Unsupported
from .reading import Made, reads
from .seen import Seen


def fill_in(seen: Seen, like: Tensor, shape: Sequence[int], **values: float) -> None:
    for name, value in values.items():
        if name not in seen.inputs:
            seen.inputs[name] = like.new_full(shape, value)


def fill_in_channels(seen: Seen, made: Made, **values: float) -> None:
    x = seen.inputs["x"]
    fill_in(seen, seen.inputs.get("scale", x), x.shape[1:2], **values)
    if x.is_cpu and seen.inputs["scale"].element_size() == 2:  # and so are its statistics
        seen.declares.append("rounds=2")
    if x.is_cuda:
        seen.ran_on = "cuDNN" if "cudnn" in made.call.function else "PyTorch's native kernel"


@reads("batchnorm.fwd")
def batch_norm(seen: Seen, made: Made) -> list[Seen]:
    if made.arguments["training"]:
        running = [name for name in ("running_mean", "running_var") if name in seen.inputs]
        seen.outputs.update((name, seen.inputs[name]) for name in running)
    else:
        seen.op, seen.outputs = "batchnorm.infer", {"y": seen.outputs["y"]}
        del seen.keys["momentum"]
    fill_in_channels(seen, made, scale=1, shift=0, running_mean=0, running_var=1)
    return [seen]


@reads("batchnorm.bwd")
def batch_norm_gradients(seen: Seen, made: Made) -> list[Seen]:
    if not made.arguments.get("train", True):
        raise Unsupported("in eval mode")
    fill_in_channels(seen, made, scale=1)
    return [seen]


@reads("layernorm.fwd", "layernorm.bwd", "rmsnorm.fwd", "rmsnorm.bwd")
def layer_norm(seen: Seen, made: Made) -> list[Seen]:
    x, shape = seen.inputs["x"], made.arguments["normalized_shape"]
    if seen.op.startswith("layernorm"):
        seen.keys["axis"] = -len(shape)
    elif len(shape) > 1:
        raise Unsupported("over several axes")
    elif seen.op == "rmsnorm.fwd":
        seen.keys.setdefault("eps", torch.finfo(seen.outputs["rstd"].dtype).eps)
    fill_in(seen, x, shape, scale=1, **({"shift": 0} if seen.op == "layernorm.fwd" else {}))
    return [seen]
