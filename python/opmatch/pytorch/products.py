"""Matrix products and convolution."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case
from .calls import run
from .common import (
    VERSION,
    accumulated,
    half_sums,
    is_half,
    on_gpu,
    torch_algorithm,
    uses_atomics,
)


def f32_precision(op: str, gpu: bool) -> str:
    """It is "tf32" or "bf16" where the settings let this op narrow f32 inputs to that."""
    backends: Any = torch.backends
    convolves = op.startswith("conv")
    if VERSION >= (2, 9):  # where the older settings raise an error once this one has been set
        on_gpus = backends.cudnn.conv if convolves else backends.cuda.matmul
        on_cpus = backends.mkldnn.conv if convolves else backends.mkldnn.matmul
        return str((on_gpus if gpu else on_cpus).fp32_precision)
    if gpu:
        return "tf32" * bool((backends.cudnn if convolves else backends.cuda.matmul).allow_tf32)
    return "bf16" * (not convolves and torch.get_float32_matmul_precision() == "medium")


def tensor_cores(case: Case) -> str:
    if is_half(case):
        return "truncating" if on_gpu(case) else ""
    precision = f32_precision(case.op, on_gpu(case)) if case.dtype == "f32" else ""
    return {"tf32": "tf32", "bf16": "inputs=bf16"}.get(precision, "")


def split_sums(case: Case) -> str:
    """cuBLAS by default, and cuDNN for weights, may store a split sum's parts in a half type."""
    if not is_half(case) or not on_gpu(case):
        return ""
    if case.op == "gemm":
        setting = f"allow_{'fp16' if case.dtype == 'f16' else 'bf16'}_reduced_precision_reduction"
        terms = case.tensors["a"].shape[-1] * getattr(torch.backends.cuda.matmul, setting)
    else:
        terms = math.prod(case.tensors["dy"].shape) // case.tensors["dy"].shape[1]
    return f"half_partials={min(math.ceil(terms / 32), 64)}" if terms else ""


def stray_nan(case: Case) -> str:
    """PyTorch does not ask cuDNN for an engine that keeps NaN to its place. oneDNN's bf16 kernels
    take channels in pairs, and multiply a neighbour by 0 to fill the last."""
    if on_gpu(case):
        return "spreads_nan" if torch.backends.cudnn.enabled else ""
    has_kernels = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", bool)
    pairs = case.dtype == "bf16" and torch.backends.mkldnn.enabled and has_kernels()
    return "spreads_nan" if pairs else ""


def only_a_product(case: Case) -> str | None:
    return (
        "matmul has no alpha, beta or bias" if case.alpha != 1 or case.beta or case.bias else None
    )


@torch_algorithm("gemm", declares=(tensor_cores, split_sums), refuses=only_a_product)
def matmul(case: Case, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def one_addend(case: Case) -> str | None:
    if len(case.tensors["c"].shape) > 3:
        return "baddbmm has only one batch axis"
    return "addmm adds either a bias or beta times c" if case.beta and case.bias else None


@torch_algorithm("gemm", declares=(tensor_cores, split_sums), refuses=one_addend)
def addmm(case: Case, a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor) -> Tensor:
    if c.dim() == 3:
        a, b = a.expand(len(c), -1, -1), b.expand(len(c), -1, -1)
    add = torch.baddbmm if c.dim() == 3 else torch.addmm
    if bias is None:
        return add(c, a, b, beta=case.beta, alpha=case.alpha, out=c)
    return add(bias, a, b, alpha=case.alpha)


def padded(case: Case, x: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """PyTorch pads both ends alike, so a model with unequal padding pads first."""
    if case.pad == case.pad_end:
        return x, case.pad
    ends = [size for pair in zip(case.pad[::-1], case.pad_end[::-1]) for size in pair]
    return F.pad(x, ends), (0,) * len(case.pad)


def path_of(case: Case, x: Tensor, w: Tensor, pad: tuple[int, ...]) -> str:
    window = case.stride, pad, case.dilation, False, (0,) * len(pad), case.groups
    return str(torch._C._select_conv_backend(x, w, None, *window).name)


def library_of(path: str) -> str:
    known = {"Cudnn": "cuDNN", "Mkldn": "oneDNN", "???": "PyTorch's native kernel"}
    return known.get(path[:5], f"PyTorch's native {path}")


def gradients(case: Case, pad: tuple[int, ...], wanted: tuple[bool, ...], **tensors: Any) -> Any:
    plain = {"_transposed": False, "_output_padding": (0,) * len(pad)}
    sizes = [len(tensors["w"])]
    return run(
        case, "conv.bwd", pad=pad, _bias_sizes=sizes, _output_mask=wanted, **plain, **tensors
    )


def native_sums(case: Case) -> str:
    """The native kernels add to dx for each tap, and to dw for each image."""
    x, w = (
        case.tensors[name] if name in case.tensors else case.tensors["d" + name] for name in "xw"
    )
    if not half_sums(case, 2):
        return ""
    dtype = torch.float16 if case.dtype == "f16" else torch.bfloat16
    image, pad = padded(case, torch.empty_strided(x.shape, x.strides, dtype=dtype))
    if not path_of(
        case, image, torch.empty_strided(w.shape, w.strides, dtype=dtype), pad
    ).startswith("Slow"):
        return ""
    return half_sums(case, math.prod(w.shape[2:]) if case.op == "conv.dgrad" else x.shape[0])


def note_path(case: Case, x: Tensor, w: Tensor, pad: tuple[int, ...]) -> None:
    if not case.note:
        case.note = f"ran on {library_of(path_of(case, x, w, pad))}"


@torch_algorithm("conv.fwd", declares=(tensor_cores, stray_nan))
def conv(case: Case, x: Tensor, w: Tensor, bias: Tensor | None, y: Tensor) -> Tensor:
    x, pad = padded(case, x)
    note_path(case, x, w, pad)
    convolve = (F.conv1d, F.conv2d, F.conv3d)[len(pad) - 1]
    return accumulated(case, convolve(x, w, bias, case.stride, pad, case.dilation, case.groups), y)


@torch_algorithm(
    "conv.dgrad",
    name="convolution_backward",
    declares=(tensor_cores, stray_nan, uses_atomics, native_sums),
)
def data_gradient(case: Case, dy: Tensor, w: Tensor, dx: Tensor) -> Tensor:
    if not case.cache:  # only its shape and layout count
        case.cache["x"] = padded(case, torch.zeros_like(dx))
    x, pad = case.cache["x"]
    note_path(case, x, w, pad)
    result = gradients(case, pad, (True, False, False), dy=dy, x=x, w=w)[0]
    for axis, (before, done) in enumerate(zip(case.pad, pad), 2):
        result = result.narrow(axis, before - done, dx.shape[axis])
    return accumulated(case, result, dx)


@torch_algorithm(
    "conv.wgrad",
    name="convolution_backward",
    declares=(tensor_cores, stray_nan, split_sums, uses_atomics, native_sums),
)
def weight_gradient(case: Case, x: Tensor, dy: Tensor, dw: Tensor) -> tuple[Tensor, Tensor | None]:
    if not case.cache:
        case.cache["w"] = torch.zeros_like(dw)
    w, (x, pad) = case.cache["w"], padded(case, x)
    note_path(case, x, w, pad)
    _, result, dbias = gradients(case, pad, (False, True, bool(case.bias)), dy=dy, x=x, w=w)
    return accumulated(case, result, dw), dbias if case.bias else None
