"""Reading products of eight and four bits, and conversions to and from their codes."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from ..pytorch.files import DTYPES, FLOAT8
from ..pytorch.nibbles import from_kernels_layout
from ..tensor import Unsupported
from .reading import Made, reads
from .seen import Seen

MOST_AXES = 4  # of quantize and dequantize


def scaled_mm(seen: Seen, made: Made) -> Seen:
    a, b, c = seen.inputs["a"], seen.inputs["b"], seen.outputs["c"]
    if a.dtype not in FLOAT8 or b.dtype not in FLOAT8 or c.dtype not in DTYPES:
        raise Unsupported("on other types")
    for name, grid in (("a_scale", (len(c), 1)), ("b_scale", (1, c.shape[1]))):
        scale = seen.inputs[name]
        if scale.dtype != torch.float32 or (scale.numel() > 1 and scale.shape != grid):
            raise Unsupported("with a scale for each block")
        seen.inputs[name] = scale if scale.numel() > 1 else scale.view(1, 1)
    if "bias" in seen.inputs:
        seen.keys["bias"], seen.inputs["bias"] = 1, seen.inputs["bias"].reshape(-1)
    if a.is_cuda and made.arguments["use_fast_accum"]:
        seen.declares.append(f"short_sums={len(b)}")
    return seen.state_types()


def int8_weights(seen: Seen, _: Made) -> Seen:
    seen.inputs.update(b=seen.inputs["b"].T, b_scale=seen.inputs["b_scale"][None])
    return seen.state_types()


def int4_weights(seen: Seen, made: Made) -> Seen:
    """Its weights are (code - 8) * scale + offset. Unpacking them waits until they are judged."""
    a, packed, columns = seen.inputs["a"], seen.inputs["b"], seen.outputs["c"].shape[1]
    scales, offsets = made.arguments["qScaleAndZeros"].unbind(-1)
    if len(scales) * made.arguments["qGroupSize"] != a.shape[1] or scales.shape[1] != columns:
        raise Unsupported("on padded weights")

    def with_weights(codes: Tensor, zeros: Tensor) -> Seen:
        inputs = {"a": a, "b": codes.T, "b_scale": scales.contiguous(), "b_zero": zeros}
        return replace(seen, inputs=inputs, is_prepacked=True).state_types(b="u4")

    def unpacked() -> Seen:
        if (scales == 0).any():
            raise Unsupported("with a scale of 0")
        zeros = (8 - offsets.double() / scales.double()).contiguous()
        return with_weights(from_kernels_layout(packed, columns, a.shape[1]), zeros)

    # The suite needs only their shapes and types, and memory that is never touched costs nothing.
    codes = torch.empty(columns, a.shape[1], dtype=torch.uint8, device="cpu")
    listed = with_weights(codes, torch.empty(scales.shape, dtype=torch.float32, device="cpu"))
    return replace(listed, judged=unpacked)


@reads("gemm.small")
def product(seen: Seen, made: Made) -> list[Seen]:
    """Each function has an algorithm of its name in the torch backend."""
    seen.op, seen.algorithm = "gemm", made.call.function[1:].replace("_for_cpu", "")
    readers = {
        "scaled_mm": scaled_mm,
        "int_mm": lambda seen, _: seen.state_types(),
        "weight_int8pack_mm": int8_weights,
        "weight_int4pack_mm": int4_weights,
    }
    return [readers[seen.algorithm](seen, made)]


@reads("quantize", "dequantize")
def conversion(seen: Seen, made: Made) -> list[Seen]:
    given, x, y = made.arguments, seen.inputs["x"], seen.outputs["y"]
    codes = y if seen.op == "quantize" else x
    if codes.dtype not in (torch.int8, torch.uint8) or x.dim() > MOST_AXES:
        raise Unsupported("on other types, or more axes")
    limits = torch.iinfo(codes.dtype)
    if codes is y and (given["quant_min"], given["quant_max"]) != (limits.min, limits.max):
        raise Unsupported("with a range of its own")
    grid = [1] * max(x.dim(), 1)
    if "axis" in given:
        grid[given["axis"]] = -1
    for ours, theirs, dtype in (
        ("scale", "scale", torch.float32),
        ("zero", "zero_point", torch.int32),
    ):
        value = given[theirs if theirs in given else theirs + "s"]
        if isinstance(value, Tensor) and value.is_floating_point():
            seen.inputs[ours] = value.reshape(grid)
        elif value is not None:
            seen.inputs[ours] = torch.as_tensor(value, dtype=dtype).reshape(grid)
    seen.keys["zero"], seen.algorithm = "zero" in seen.inputs, "decomposed"
    return [seen.state_types()]
