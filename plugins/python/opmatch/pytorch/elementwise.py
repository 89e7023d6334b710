"""Activations, arithmetic, reductions, copies and indexing."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case
from .common import aten, half_sums, is_half, on_gpu, torch_algorithm, uses_atomics

# Each takes the case and x. The backward ones take the case, dy, x and y.
ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "relu": lambda case, x: F.relu(x, bool(case.inplace)),
    "leaky_relu": lambda case, x: F.leaky_relu(x, case.slope, bool(case.inplace)),
    "sigmoid": lambda case, x: x.sigmoid_() if case.inplace else x.sigmoid(),
    "tanh": lambda case, x: x.tanh_() if case.inplace else x.tanh(),
    "gelu": lambda case, x: aten.gelu_(x) if case.inplace else F.gelu(x),
    "gelu_tanh": lambda case, x: (aten.gelu_ if case.inplace else F.gelu)(x, approximate="tanh"),
    "silu": lambda case, x: F.silu(x, bool(case.inplace)),
}
GRADIENTS: dict[str, Callable[..., Any]] = {
    "relu": lambda case, dy, x, y: aten.threshold_backward(dy, x, 0),
    "leaky_relu": lambda case, dy, x, y: aten.leaky_relu_backward(dy, x, case.slope, False),
    "sigmoid": lambda case, dy, x, y: aten.sigmoid_backward(dy, y),
    "tanh": lambda case, dy, x, y: aten.tanh_backward(dy, y),
    "gelu": lambda case, dy, x, y: aten.gelu_backward(dy, x),
    "gelu_tanh": lambda case, dy, x, y: aten.gelu_backward(dy, x, approximate="tanh"),
    "silu": lambda case, dy, x, y: aten.silu_backward(dy, x),
}
BINARIES: dict[str, Callable[..., Any]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "max": torch.maximum,
}
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
}


@torch_algorithm("act.fwd")
def activation(case: Case, x: Tensor) -> Any:
    result = ACTIVATIONS[case.fn](case, x)
    return None if case.inplace else result


def works_in_f16(case: Case) -> str:
    return (
        "half_intermediates"
        if (case.fn, case.dtype) == ("sigmoid", "f16") and not on_gpu(case)
        else ""
    )


@torch_algorithm("act.bwd", declares=(works_in_f16,))
def activation_backward(case: Case, x: Tensor, y: Tensor, dy: Tensor) -> Any:
    return GRADIENTS[case.fn](case, dy, x, y)


@torch_algorithm("binary")
def binary(case: Case, a: Tensor, b: Tensor) -> Any:
    result = BINARIES[case.fn](a, b, out=a if case.inplace else None)
    return None if case.inplace else result


def sums_of_threads(case: Case) -> str:
    """Past ATen's grain size, each thread stores its own sum."""
    shared = case.fn == "sum" and math.prod(case.tensors["x"].shape) >= 32768
    return half_sums(case, torch.get_num_threads() if shared else 1)


@torch_algorithm("reduce", declares=(sums_of_threads,))
def reduction(case: Case, x: Tensor) -> Any:
    return REDUCTIONS[case.fn](x, case.axes, keepdim=True)


@torch_algorithm("copy")
def copy_(case: Case, x: Tensor, y: Tensor) -> None:
    y.copy_(x)


@torch_algorithm("topk")
def topk(case: Case, x: Tensor) -> Any:
    return tuple(x.topk(case.k, case.axis, bool(case.largest)))


@torch_algorithm("gather")
def gather(case: Case, x: Tensor, indices: Tensor) -> Tensor:
    return x.gather(case.axis, indices)


def adds_in_place(case: Case) -> str:
    terms = case.tensors["x"].shape[case.axis]
    return f"half_partials={terms}" if is_half(case) and on_gpu(case) else ""


@torch_algorithm("scatter_add", declares=(uses_atomics, adds_in_place))
def scatter_add_(case: Case, x: Tensor, indices: Tensor, y: Tensor) -> None:
    y.scatter_add_(case.axis, indices, x)
