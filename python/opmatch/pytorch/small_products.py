"""Matrix products with a factor of eight or four bits."""

from __future__ import annotations

from typing import Any, Collection

import torch
from torch import Tensor

from ..case import Case
from .calls import aten
from .common import VERSION, is_half, on_gpu, torch_algorithm
from .nibbles import codes_in, kernels_layout

FLOATS = ("f32", "f16", "bf16")
FLOAT8 = ("e4m3", "e5m2")
GROUP_SIZES = (32, 64, 128, 256)


def beyond(case: Case, **types: Collection[str]) -> str | None:
    """The first thing in the case that is not a matrix or a bias of one of its types."""
    for name, tensor in case.tensors.items():
        if name not in types:
            return f"it takes no {name}"
        if tensor.dtype not in types[name]:
            return f"it needs {name}.dtype={' or '.join(types[name])}"
        if len(tensor.shape) > 2:
            return f"it takes no batch axis in {name}"
    return "it has no alpha or beta" if case.alpha != 1 or case.beta else None


def not_scaled_fp8(case: Case) -> str | None:
    result = case.tensors["c"]
    scales = {"a_scale": ["f32"], "b_scale": ["f32"]}
    if reason := beyond(case, a=FLOAT8, b=FLOAT8, c=FLOATS, bias=[result.dtype], **scales):
        return reason
    for name, grid in (("a_scale", (result.shape[0], 1)), ("b_scale", (1, result.shape[1]))):
        if name in case.tensors and case.tensors[name].shape not in ((1, 1), grid):
            return f"it needs {name}=1x1 or {grid[0]}x{grid[1]}"
    a, b = case.tensors["a"], case.tensors["b"]
    if on_gpu(case) and (a.strides[1] != 1 or b.strides[0] != 1 or any(it % 16 for it in b.shape)):
        return "on a GPU it needs ta=0, tb=1, and multiples of 16 for b's sizes"
    return None


def fp8_tensor_cores(case: Case) -> str:
    """Without use_fast_accum, cuBLASLt moves its short sums into f32 as it goes."""
    return "truncating,short_sums=128" if on_gpu(case) else ""


@torch_algorithm(
    "gemm", declares=(fp8_tensor_cores,), refuses=not_scaled_fp8, since=(2, 5), any_types=True
)
def scaled_mm(
    case: Case,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    bias: Tensor | None,
    c: Tensor,
) -> Any:
    if not case.cache:
        case.cache["one"] = torch.ones(1, 1, dtype=torch.float32, device=a.device)
    left, right = (case.cache["one"] if it is None else it for it in (a_scale, b_scale))
    if left.numel() > 1 or right.numel() > 1:  # it takes scales by row for both or for neither
        left, right = left.expand(len(a), 1).contiguous(), right.expand(1, b.shape[1]).contiguous()
    return aten._scaled_mm(a, b, left, right, bias, out_dtype=c.dtype)


def not_int8(case: Case) -> str | None:
    unsigned = ["u8"] * (VERSION >= (2, 14) and not on_gpu(case))
    if reason := beyond(case, a=["i8", *unsigned], b=["i8"], c=["i32"]):
        return reason
    (rows, terms), columns = case.tensors["a"].shape, case.tensors["b"].shape[1]
    if on_gpu(case) and (rows <= 16 or terms % 8 or columns % 8):
        return "on a GPU it needs more than 16 rows, and multiples of 8 for b's sizes"
    return None


@torch_algorithm("gemm", refuses=not_int8, since=(2, 5), any_types=True)
def int_mm(case: Case, a: Tensor, b: Tensor) -> Any:
    return aten._int_mm(a, b)


def not_weights(case: Case, codes: Collection[str], **more: Collection[str]) -> str | None:
    """These kernels have one type for the activations, the scales and the result."""
    own = [case.tensors["a"].dtype] if case.tensors["a"].dtype in FLOATS else FLOATS
    if reason := beyond(case, b=codes, a=own, b_scale=own, c=own, **more):
        return reason
    return None if "b_scale" in case.tensors else "it needs b_scale"


def not_int8_weights(case: Case) -> str | None:
    return not_weights(case, ["i8"]) or (
        "it needs a b_scale with one row" if case.tensors["b_scale"].shape[0] > 1 else None
    )


def by_rows(case: Case, b: Tensor) -> Tensor:
    return b.T.clone(memory_format=torch.contiguous_format)


@torch_algorithm("gemm", refuses=not_int8_weights, since=(2, 5), any_types=True, pack=by_rows)
def weight_int8pack_mm(case: Case, a: Tensor, b_scale: Tensor, packed: Tensor) -> Any:
    scales = b_scale[0].expand(len(packed)).contiguous()
    return aten._weight_int8pack_mm(a.contiguous(), packed, scales)


def not_int4_weights(case: Case) -> str | None:
    zeros = (*FLOATS, "f64", "i32", "i8", "u8", "i4", "u4")
    if reason := not_weights(case, ["i4", "u4"], b_zero=zeros):
        return reason
    (terms, columns), grid = case.tensors["b"].shape, case.tensors["b_scale"].shape
    if terms // grid[0] not in GROUP_SIZES or grid[1] != columns:
        return "it needs a b_scale for every 32, 64, 128 or 256 terms of each column"
    if "b_zero" in case.tensors and case.tensors["b_zero"].shape != grid:
        return "it needs b_zero to have the shape of b_scale"
    if on_gpu(case) and case.tensors["a"].dtype != "bf16":
        return "on a GPU it needs dtype=bf16"
    return "it needs a multiple of 16 for b's columns" if columns % 16 else None


def in_kernels_layout(case: Case, b: Tensor) -> Tensor:
    described = case.tensors["b"]
    tiles = next(it for it in (8, 4, 2) if described.shape[0] % (16 * it) == 0)
    return kernels_layout(codes_in(b, described).T + 8 * (described.dtype == "i4"), tiles)


def int4_habits(case: Case) -> str:
    return "truncating" if on_gpu(case) and is_half(case) else ""


@torch_algorithm(
    "gemm",
    declares=(int4_habits,),
    refuses=not_int4_weights,
    since=(2, 6),
    any_types=True,
    pack=in_kernels_layout,
)
def weight_int4pack_mm(
    case: Case, a: Tensor, b_scale: Tensor, b_zero: Tensor | None, packed: Tensor
) -> Any:
    """Its weights are (code - 8) * scale + offset."""
    middle = 8 if case.tensors["b"].dtype == "u4" else 0
    zero = 0 if b_zero is None else codes_in(b_zero, case.tensors["b_zero"]).double()
    offsets = ((middle - zero) * b_scale.double()).to(a.dtype)
    product = aten._weight_int4pack_mm if a.is_cuda else aten._weight_int4pack_mm_for_cpu
    both = torch.stack([b_scale, offsets], -1).contiguous()
    return product(a.contiguous(), packed, a.shape[1] // len(b_scale), both)
