"""Batch, layer and RMS norm, and softmax."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case
from .calls import aten, run
from .common import (
    accumulated,
    half_sums,
    is_half,
    long_sums,
    on_gpu,
    rounds,
    torch_algorithm,
    widened,
)

ALL_THREE = (True, True, True)


def half_statistics(case: Case) -> str:
    """On the CPU, layer norm hands its mean and rstd to the backward pass in the case's type."""
    return "" if on_gpu(case) else rounds(case, 2)


def stores_products(case: Case) -> str:
    """On a GPU, softmax's gradient stores every dy * y, and then sums and subtracts from those."""
    return rounds(case, 3) if on_gpu(case) and not case.log else ""


def shuffles_in_half(case: Case) -> str:
    """On a GPU, batch norm's gradient rounds its products, and its sums in each of 10 shuffles."""
    return "rounds=1,half_partials=10" if on_gpu(case) and is_half(case) else ""


def sums_of_channels(case: Case) -> str:
    shape = case.tensors["x"].shape
    return long_sums(case, math.prod(shape) // shape[1])


@torch_algorithm("batchnorm.fwd", name="batch_norm", declares=(sums_of_channels,))
def train(
    case: Case, x: Tensor, scale: Tensor, shift: Tensor, running_mean: Tensor, running_var: Tensor
) -> dict[str, Tensor]:
    # This is what F.batch_norm calls, less the dropping of the statistics.
    y, mean, rstd, _, path = aten._batch_norm_impl_index(
        x,
        scale,
        shift,
        running_mean,
        running_var,
        True,
        case.momentum,
        case.eps,
        torch.backends.cudnn.enabled,
    )
    case.note = "ran on cuDNN" if path == 1 else ""
    return {"y": y, "mean": widened(mean), "rstd": widened(rstd)}


@torch_algorithm("batchnorm.infer", name="batch_norm")
def infer(
    case: Case, x: Tensor, scale: Tensor, shift: Tensor, running_mean: Tensor, running_var: Tensor
) -> Tensor:
    return torch.batch_norm(
        x,
        scale,
        shift,
        running_mean,
        running_var,
        False,
        0.0,
        case.eps,
        torch.backends.cudnn.enabled,
    )


def channels_last(x: Tensor) -> torch.memory_format:
    return {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.dim(), torch.contiguous_format)


def two_passes_over_dx(case: Case) -> str:
    """The CPU kernel for any other strides keeps a first result in dx."""
    x, dy = (
        torch.empty_strided(case.tensors[name].shape, case.tensors[name].strides, device="meta")
        for name in ("x", "dy")
    )
    dense = any(
        x.is_contiguous(memory_format=form) and dy.is_contiguous(memory_format=form)
        for form in (torch.contiguous_format, channels_last(x))
    )
    return "" if dense else half_statistics(case)


@torch_algorithm("batchnorm.bwd", declares=(two_passes_over_dx, shuffles_in_half, sums_of_channels))
def native_batch_norm_backward(
    case: Case, x: Tensor, dy: Tensor, scale: Tensor, mean: Tensor, rstd: Tensor, dx: Tensor
) -> tuple[Tensor, ...]:
    if not case.cache:
        case.cache["library"] = x.new_empty(0), 0
        if on_gpu(case):  # the forward pass chooses for both
            case.cache["library"] = aten._batch_norm_impl_index(
                x, scale, scale, None, None, True, 0.0, case.eps, torch.backends.cudnn.enabled
            )[3:]
    reserve, path = case.cache["library"]
    if path == 1:  # F.batch_norm hands cuDNN dense copies, and autograd keeps those
        x = x if x.is_contiguous(memory_format=channels_last(x)) else x.contiguous()
        scale, mean, rstd = scale.contiguous(), mean.contiguous(), rstd.contiguous()
    case.note = "ran on cuDNN" if path == 1 else ""
    result, dscale, dshift = aten._batch_norm_impl_index_backward(
        path, x, dy, scale, None, None, mean, rstd, True, case.eps, ALL_THREE, reserve
    )
    return accumulated(case, result, dx), dscale, dshift


@torch_algorithm("layernorm.fwd", declares=(half_statistics,))
def layer_norm(case: Case, x: Tensor, scale: Tensor, shift: Tensor) -> tuple[Tensor, ...]:
    y, mean, rstd = run(case, x=x, scale=scale, shift=shift, _normalized_shape=scale.shape)
    return (y, widened(mean), widened(rstd)) if case.stats else (y,)


def sums_of_rows(case: Case) -> str:
    return half_sums(case, math.prod(case.tensors["x"].shape[: case.axis]))


@torch_algorithm("layernorm.bwd", declares=(half_statistics, sums_of_rows))
def native_layer_norm_backward(
    case: Case, x: Tensor, dy: Tensor, scale: Tensor, mean: Tensor, rstd: Tensor
) -> tuple[Tensor, ...]:
    # A model's statistics come from PyTorch's own forward pass: dense, and of its type.
    dtype = mean.dtype if on_gpu(case) else x.dtype
    mean, rstd = mean.to(dtype).contiguous(), rstd.to(dtype).contiguous()
    return tuple(
        run(
            case,
            x=x,
            dy=dy,
            scale=scale,
            mean=mean,
            rstd=rstd,
            _normalized_shape=scale.shape,
            _bias=scale,
            _output_mask=ALL_THREE,
        )
    )


@torch_algorithm("rmsnorm.fwd", name="rms_norm+rstd", since=(2, 4))
def rms_norm(case: Case, x: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    y = F.rms_norm(x, scale.shape, scale, case.eps)
    if not case.stats:
        return (y,)
    return y, (widened(x).square().mean(-1, keepdim=True) + case.eps).rsqrt()


def finds_its_own_rstd(case: Case) -> str | None:
    """Its own agrees with a given one that is rounded from f64, and has a place for every row."""
    rstd = case.tensors["rstd"]
    dense = torch.empty_strided(rstd.shape, rstd.strides, device="meta").is_contiguous()
    return (
        None
        if dense and case.dtype != "f64"
        else "autograd finds rstd anew, so it must be dense and not f64"
    )


@torch_algorithm("rmsnorm.bwd", name="rms_norm+forward", since=(2, 4), refuses=finds_its_own_rstd)
def rms_norm_gradients(case: Case, x: Tensor, dy: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    x, scale = x.detach().requires_grad_(), scale.detach().requires_grad_()
    return torch.autograd.grad(F.rms_norm(x, scale.shape, scale, case.eps), (x, scale), dy)


def stores_a_step(case: Case) -> str:
    """That is log-softmax's sum; or along any axis but the last, the exponentials."""
    inner = case.axis < len(case.tensors["x"].shape) - 1
    return half_statistics(case) if case.log or inner else ""


def sums_of_lines(case: Case) -> str:
    return long_sums(case, case.tensors["y"].shape[case.axis])


@torch_algorithm("softmax.fwd", declares=(stores_a_step, sums_of_lines))
def softmax(case: Case, x: Tensor) -> Any:
    return run(case, x=x, _half_to_float=False)


@torch_algorithm("softmax.bwd", declares=(stores_products, sums_of_lines))
def softmax_backward(case: Case, y: Tensor, dy: Tensor) -> Any:
    return run(case, y=y, dy=dy, _input_dtype=y.dtype)
