"""To and from codes: by the ops of an exported model, and by the casts of eager code."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch import Tensor

from ..case import Case
from ..catalogue import TYPES
from .common import cast_saturates, torch_algorithm, widened
from .nibbles import codes_in, pairs_of

RANGES = {"i8": (-128, 127), "u8": (0, 255), "i4": (-8, 7), "u4": (0, 15)}


def codes_of(case: Case) -> str:
    return case.tensors["y" if case.op == "quantize" else "x"].dtype


def in_blocks(x: Tensor, grid: Tensor) -> Tensor:
    """Each axis becomes two: the blocks, and the places in a block."""
    return x.reshape(
        [it for size, count in zip(x.shape, grid.shape) for it in (count, size // count)]
    )


def beyond_casts(case: Case) -> str | None:
    if codes_of(case) == "e2m1":
        return f"PyTorch has no casts for {'y' if case.op == 'quantize' else 'x'}.dtype=e2m1"
    if case.keys.get("scales") == "computed" and TYPES[case.tensors["scale"].dtype].is_small:
        return f"PyTorch has no rule for a computed scale.dtype={case.tensors['scale'].dtype}"
    if not case.keys.get("saturate", 1) and codes_of(case) == "e4m3" and cast_saturates():
        return "this PyTorch's cast to e4m3 cannot do saturate=0"
    return None


@torch_algorithm("quantize", name="cast", refuses=beyond_casts, since=(2, 1), any_types=True)
def quantize(case: Case, x: Tensor, scale: Tensor, zero: Tensor | None, y: Tensor) -> Any:
    described, results = case.tensors["y"], {}
    limits: Any = RANGES.get(described.dtype) or (
        torch.finfo(y.dtype).min,
        torch.finfo(y.dtype).max,
    )
    blocks = in_blocks(widened(x), scale)
    if case.scales == "computed":
        peaks = blocks.abs().amax(list(range(1, blocks.dim(), 2)))
        least = max(torch.finfo(scale.dtype).tiny, 1e-30)
        scale = results["scale"] = (peaks / limits[1]).clamp_min(least).to(scale.dtype)
    codes = blocks / in_blocks(widened(scale), scale)
    if described.dtype not in RANGES:
        codes = codes.clamp(*limits) if case.saturate else codes
        return {**results, "y": codes.reshape(x.shape).to(y.dtype)}
    if zero is not None:
        codes = codes + in_blocks(codes_in(zero, case.tensors["zero"]), scale)
    codes = codes.round().clamp(*limits).to(torch.int8 if limits[0] else torch.uint8)
    return {**results, "y": pairs_of(codes.reshape(x.shape), described)}


@torch_algorithm("dequantize", name="cast", refuses=beyond_casts, since=(2, 1), any_types=True)
def dequantize(case: Case, x: Tensor, scale: Tensor, zero: Tensor | None, y: Tensor) -> Tensor:
    wide = torch.promote_types(y.dtype, torch.float32)
    blocks = in_blocks(codes_in(x, case.tensors["x"]).to(wide), scale)
    if zero is not None:
        blocks = blocks - in_blocks(codes_in(zero, case.tensors["zero"]).to(wide), scale)
    return (blocks * in_blocks(scale.to(wide), scale)).reshape(y.shape).to(y.dtype)


def beyond_decomposed(case: Case) -> str | None:
    x, y, scale = (case.tensors[name] for name in ("x", "y", "scale"))
    if codes_of(case) not in ("i8", "u8") or "f64" in (x.dtype, y.dtype):
        return "it converts only between i8 or u8 and f32, f16 or bf16"
    if scale.is_output or scale.dtype != "f32":
        return "it needs scales=given and scale.dtype=f32"
    if "zero" in case.tensors and case.tensors["zero"].dtype != "i32":
        return "it needs zero.dtype=i32"
    if [it for it in zip(scale.shape, x.shape) if it[0] > 1] not in (
        [],
        *([(n, n)] for n in x.shape),
    ):
        return "it needs one scale, or one for each place along one axis"
    return None


@torch_algorithm("quantize", "dequantize", refuses=beyond_decomposed, since=(2, 5), any_types=True)
def decomposed(case: Case, x: Tensor, scale: Tensor, zero: Tensor | None, y: Tensor) -> Any:
    importlib.import_module("torch.ao.quantization.fx._decomposed")  # which defines these ops
    ops: Any = torch.ops.quantized_decomposed
    scales = scale.flatten()
    zeros = torch.zeros_like(scales, dtype=torch.int32) if zero is None else zero.flatten()
    codes = (*RANGES[codes_of(case)], y.dtype if case.op == "quantize" else x.dtype)
    wide = {} if case.op == "quantize" else {"out_dtype": torch.float32}
    if len(scales) == 1:
        result = getattr(ops, f"{case.op}_per_tensor").tensor(x, scales, zeros, *codes, **wide)
    else:
        axis = scale.shape.index(len(scales))
        result = getattr(ops, f"{case.op}_per_channel")(x, scales, zeros, axis, *codes, **wide)
    return result.to(y.dtype)
