"""Activations, arithmetic, reductions, copies and indexing."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..case import Case
from ..catalogue import TYPES
from .calls import run
from .common import (
    cast_saturates,
    half_sums,
    is_half,
    on_gpu,
    rounds,
    torch_algorithm,
    uses_atomics,
)


@torch_algorithm("act.fwd")
def activation(case: Case, x: Tensor) -> Any:
    result = run(case, x=x)
    return None if case.inplace else result


def works_in_half(case: Case) -> str:
    """These kernels compute their gradient in the tensors' own type."""
    if on_gpu(case):
        return rounds(case, 3) if case.fn in ("sigmoid", "tanh") else ""
    return rounds(case, 3) if (case.fn, case.dtype) == ("sigmoid", "f16") else ""


@torch_algorithm("act.bwd", declares=(works_in_half,))
def activation_backward(case: Case, x: Tensor, y: Tensor, dy: Tensor) -> Any:
    return run(case, x=x, y=y, dy=dy, _self_is_result=False)


@torch_algorithm("binary")
def binary(case: Case, a: Tensor, b: Tensor) -> Any:
    if case.inplace and case.fn == "max":  # there is no maximum_
        torch.maximum(a, b, out=a)
        return None
    result = run(case, a=a, b=b)
    return None if case.inplace else result


def sums_of_threads(case: Case) -> str:
    """Past ATen's grain size, each thread stores its own sum."""
    shared = case.fn == "sum" and math.prod(case.tensors["x"].shape) >= 32768
    return half_sums(case, torch.get_num_threads() if shared else 1)


@torch_algorithm("reduce", declares=(sums_of_threads,))
def reduction(case: Case, x: Tensor) -> Any:
    return run(case, x=x, _keepdim=True)


def four_bits(case: Case) -> str | None:
    packed = [it for it in case.tensors.values() if TYPES[it.dtype].is_packed]
    return f"PyTorch has no casts for {packed[0].name}.dtype={packed[0].dtype}" if packed else None


def saturates(case: Case) -> str:
    return "saturates" if case.tensors["y"].dtype == "e4m3" and cast_saturates() else ""


@torch_algorithm("copy", declares=(saturates,), any_types=True, refuses=four_bits)
def copy_(case: Case, x: Tensor, y: Tensor) -> None:
    run(case, _self=y, x=x)


@torch_algorithm("topk")
def topk(case: Case, x: Tensor) -> Any:
    return tuple(run(case, x=x))


@torch_algorithm("gather")
def gather(case: Case, x: Tensor, indices: Tensor) -> Any:
    return run(case, x=x, indices=indices)


def adds_in_place(case: Case) -> str:
    terms = case.tensors["x"].shape[case.axis]
    return f"half_partials={terms}" if is_half(case) and on_gpu(case) else ""


@torch_algorithm("scatter_add", declares=(uses_atomics, adds_in_place))
def scatter_add_(case: Case, x: Tensor, indices: Tensor, y: Tensor) -> None:
    run(case, x=x, indices=indices, y=y)
