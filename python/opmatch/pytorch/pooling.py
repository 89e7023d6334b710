"""Pooling and unpooling. As in PyTorch itself, one spatial axis is two whose first has size 1."""

from __future__ import annotations

import math
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ..case import Case
from .calls import run
from .common import half_sums, on_gpu, rounds, torch_algorithm, uses_atomics


def planar(tensor: Tensor) -> Tensor:
    return tensor.unsqueeze(2) if tensor.dim() == 3 else tensor


def window(case: Case) -> dict[str, Any]:
    """With two or three axes."""
    return {
        key: (int(key != "pad"),) * (len(case.kernel) == 1) + case.keys[key]
        for key in ("kernel", "stride", "pad", "dilation")
        if key in case.keys
    }


def overlaps(case: Case) -> str:
    """Each window adds its share to dx."""
    reach = [
        (size - 1) * gap + 1 for size, gap in zip(case.kernel, case.keys.get("dilation", (1, 1, 1)))
    ]
    return half_sums(
        case,
        math.prod(
            min(size, -(-span // stride))
            for size, span, stride in zip(case.kernel, reach, case.stride)
        ),
    )


@torch_algorithm("maxpool.fwd")
def max_pool(case: Case, x: Tensor) -> Any:
    pool = getattr(F, f"max_pool{len(case.kernel)}d")
    return pool(
        x,
        case.kernel,
        case.stride,
        case.pad,
        case.dilation,
        ceil_mode=bool(case.ceil),
        return_indices=bool(case.indices),
    )


@torch_algorithm("maxpool.bwd", declares=(uses_atomics, overlaps))
def max_pool_backward(case: Case, x: Tensor, indices: Tensor, dy: Tensor) -> Any:
    return run(case, dy=planar(dy), x=planar(x), indices=planar(indices), **window(case))


@torch_algorithm("avgpool.fwd")
def avg_pool(case: Case, x: Tensor) -> Any:
    pool = getattr(F, f"avg_pool{len(case.kernel)}d")
    return pool(x, case.kernel, case.stride, case.pad, bool(case.ceil), bool(case.count_pad))


def stores_shares(case: Case) -> str:
    return rounds(case, 1) if on_gpu(case) else ""


@torch_algorithm("avgpool.bwd", declares=(uses_atomics, overlaps, stores_shares))
def avg_pool_backward(case: Case, dy: Tensor, dx: Tensor) -> Any:
    return run(case, dy=planar(dy), _self=planar(dx), _divisor_override=None, **window(case))


@torch_algorithm("maxunpool.fwd")
def max_unpool(case: Case, x: Tensor, indices: Tensor, y: Tensor) -> Any:
    unused: dict[str, Any] = {"_stride": (1, 1, 1), "_padding": (0, 0, 0)}
    return run(
        case, x=planar(x), indices=planar(indices), _output_size=planar(y).shape[2:], **unused
    )


@torch_algorithm("maxunpool.bwd", name="gather")
def max_unpool_backward(case: Case, dy: Tensor, indices: Tensor) -> Tensor:
    return dy.flatten(2).gather(2, indices.flatten(2)).view(indices.shape)
