"""The formulas of products, convolutions, attention, norms and pooling."""

from __future__ import annotations

import math
from typing import Any, Sequence

import torch

from .draft import Value, reshaped, shape_of, spell
from .reductions import safe_softmax
from .step import Spelling, Step, require, spells, spells_op


def keys(step: Step, **defaults: Any) -> str:
    """Those that differ from the definition's defaults. One value stands for all axes."""
    text = ""
    for name, default in defaults.items():
        value = step.arguments[name]
        values = list(value) if isinstance(value, (list, tuple)) else [value]
        values = values[:1] if len(set(values)) == 1 else values
        text += f", {name}={spell(values)}" * (values not in ([], [default]))
    return text


def is_usual_type(step: Step) -> bool:
    """Within a built-in function, a value may be stored only in the case's type."""
    return step.result.dtype == step.draft.dtype


@spells_op("gemm")
def product(step: Step) -> str:
    text = step.fill("{a} @ {b}")
    if step.alpha not in (None, 1):
        text = f"{spell(step.alpha)} * {step.stored(text)}"
    if not step.beta:
        return text
    addend = step.self.text if step.beta == 1 else step.stored(step.fill("{beta} * {self}"))
    return f"{step.stored(text)} + {addend}"


@spells("mv", "dot", "_int_mm")
def vector_product(step: Step) -> str:
    second = step.vec or step.tensor or step.mat2
    return step.fill("sum({self} * {b})" if step.function == "dot" else "{self} @ {b}", b=second)


def scaled(factor: Value, scale: Value, grid: tuple[int, int]) -> str:
    require(scale.dtype == torch.float32, f"with scales of {scale.dtype}")
    require(scale.shape == grid or math.prod(scale.shape) == 1, "with a scale for each block")
    return f"({factor.text} * {reshaped(scale, (1, 1) if scale.shape != grid else grid).text})"


@spells("_scaled_mm")
def scaled_product(step: Step) -> str:
    """Scaling the factors first rounds the most, so the bound holds for either order."""
    require(step.scale_result is None, "with scale_result")
    rows, columns = step.result.shape
    left = scaled(step.self, step.scale_a, (rows, 1))
    text = f"{left} @ {scaled(step.mat2, step.scale_b, (1, columns))}"
    return f"{step.stored(text)} + {step.bias.text}" if step.bias else text


@spells("_weight_int8pack_mm")
def int8_weights_product(step: Step) -> str:
    return step.fill(
        "{self} @ {w}",
        w=Value(step.stored(step.fill("{mat2}.T * {scales}")), (), step.result.dtype),
    )


@spells_op("conv.fwd")
def convolution(step: Step) -> str:
    step.arguments["output_pad"] = step.output_padding
    name = "conv_transpose" if step.transposed else "conv"
    settings = keys(step, stride=1, pad=0, dilation=1, groups=1)
    settings += keys(step, output_pad=0) if step.transposed else ""
    if step.bias is None or is_usual_type(step):
        return step.fill(f"{name}({{x}}, {{w}}{', {bias}' if step.bias else ''}{settings})")
    bias = reshaped(step.bias, (*step.bias.shape, *(1 for _ in step.x.shape[2:])))
    return f"{step.stored(step.fill(f'{name}({{x}}, {{w}}{settings})'))} + {bias.text}"


@spells_op("attention.fwd")
def attention(step: Step) -> str:
    q, k, v, mask = step.q, step.k, step.v, step.mask
    require(not step.dropout_p, "with dropout, which is random")
    unaligned = step.function.endswith("flash_attention") and q.shape[2] != k.shape[2]
    require(not (step.causal and unaligned), "with a causal mask that is not square")
    if mask is None and is_usual_type(step):
        return step.fill(f"attention({{q}}, {{k}}, {{v}}{keys(step, causal=0, scale=None)})")
    heads, rows, depth = q.shape[1:]
    shared = f"[:, iota({heads}) // {heads // k.shape[1]}]" * (heads != k.shape[1])
    scale = depth**-0.5 if step.scale is None else step.scale
    text = f"{q.text} @ {k.text}{shared}.T * {spell(scale)}" + (f" + {mask.text}" if mask else "")
    text += f" + where(iota({rows})[:, none] >= iota({k.shape[2]}), 0, -inf)" * step.causal
    shape, wide = (*q.shape[:3], k.shape[2]), torch.promote_types(q.dtype, torch.float32)
    scores = step.draft.let(text, shape, wide).text
    weights = step.draft.let(safe_softmax(scores, -1), shape, q.dtype).text
    return f"{weights} @ {v.text}{shared}"


@spells_op("layernorm.fwd")
def layer_norm(step: Step) -> str:
    step.arguments["axis"] = -len(step.normalized_shape)
    return step.fill(f"layernorm({{x}}, {{scale}}, {{shift}}{keys(step, axis=-1, eps=1e-5)})")


@spells_op("rmsnorm.fwd")
def rms_norm(step: Step) -> str:
    require(len(step.normalized_shape) == 1 and step.eps is not None, "over several axes")
    return step.fill("rmsnorm({x}, {scale}, {eps})")


@spells("native_group_norm")
def group_norm(step: Step) -> Sequence[Spelling]:
    groups = reshaped(step.input, (step.N, step.group, step.C * step.HxW // step.group))
    return (
        step.fill(f"groupnorm({{input}}, {{weight}}, {{bias}}, {{group}}{keys(step, eps=1e-5)})"),
        step.fill("mean({x}, 2)[..., 0]", x=groups),
        step.fill("rsqrt(var({x}, 2) + {eps})[..., 0]", x=groups),
    )


@spells_op("batchnorm.fwd")
def batch_norm(step: Step) -> str:
    x, eps = step.x, keys(step, eps=1e-5)
    if not step.training:
        scale = step.scale or f"expand(1, {x.shape[1]})"
        shift = step.shift or f"expand(0, {x.shape[1]})"
        template = (
            f"batchnorm_infer({{x}}, {{scale}}, {{shift}}, {{running_mean}}, {{running_var}}{eps})"
        )
        return step.fill(template, scale=scale, shift=shift)
    axes = spell([0, *range(2, len(x.shape))])
    for name, now in ("running_mean", "mean({x}, {axes})"), ("running_var", "var({x}, {axes}, 1)"):
        if old := step.arguments[name]:
            template = f"(1 - {{momentum}}) * {{old}} + {{momentum}} * flatten(detach({now}))"
            text = step.fill(template, old=old, axes=axes)
            step.updates[name] = step.draft.let(text, old.shape, old.dtype)
    return step.fill(f"batchnorm({{x}}, {{scale}}, {{shift}}{eps})")


@spells_op("maxpool.fwd", "avgpool.fwd")
def pooling(step: Step) -> Value:
    name, planes = step.op.partition(".")[0], step.planes
    require(step.divisor_override is None, "with divisor_override")
    before = (1,) * (planes + 2 - len(step.x.shape))
    x, shape = reshaped(step.x, before + step.x.shape), before + shape_of(step.result)
    if step.kernel is None:
        sizes = list(zip(x.shape[2:], shape[2:]))
        require(not any(size % count for size, count in sizes), "with windows of unequal sizes")
        settings = f", {spell([size // count for size, count in sizes])}"
    else:
        own = {"dilation": 1} if name == "maxpool" else {"count_pad": 1}
        settings = keys(step, kernel=None, stride=None, pad=0, ceil=0, **own)
    return step.shaped(f"{name}({x.text}{settings})", shape)


@spells("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d")
def nearest(step: Step) -> Spelling:
    text = step.self.text
    for axis, (old, new) in list(enumerate(zip(step.self.shape, step.result.shape)))[2:]:
        require(math.gcd(old, new) == old, "by a factor that is not whole")
        text = f"take({text}, iota({new}) // {new // old}, {axis})"
    return str(text)


def distances(step: Step, old: int, new: int, scale: float | None, cubic: bool) -> str:
    """From each of the input's places to each of the output's. A cubic has two more at each end."""
    if step.align_corners:
        places = f"iota({new}) * {(old - 1) / max(new - 1, 1)!r}"
    else:
        places = f"(iota({new}) + 0.5) * {1 / scale if scale else old / new!r} - 0.5"
    if cubic:
        return f"abs({places} - (iota({old + 4}) - 2)[:, none])"
    return f"abs(clamp({places}, 0, {old - 1}) - iota({old})[:, none])"


def interpolation_weights(step: Step, axis: int, scale: float | None, cubic: bool) -> str:
    """As a continuous function of the places, so that it does not matter how those round."""
    old, new = step.self.shape[axis], step.result.shape[axis]
    if step.result.element_size() == 2:  # where a place must not be taken for a stored step
        each = torch.eye(old, device="cpu", dtype=torch.float32)[None]
        weights = torch.ops.aten.upsample_linear1d(each, [new], step.align_corners, scale)[0]
        listed = step.draft.constant(weights, "weights").text
        # Of two neighbours' weights, one is stored, and the other is what it leaves of 1.
        return step.stored(f"where({listed} > 0, 1 - {step.stored(f'1 - {listed}')}, 0)")
    scale = None if old == new and not cubic else scale  # PyTorch then copies
    away = distances(step, old, new, scale, cubic)
    if not cubic:
        return f"maximum(1 - {away}, 0)"
    d = step.draft.let(f"minimum({away}, 2)", (old + 4, new), step.result.dtype).text
    near, far = f"(1.25 * {d} - 2.25) * {d} * {d} + 1", f"((3.75 - 0.75 * {d}) * {d} - 6) * {d} + 3"
    return f"where({d} <= 1, {near}, {far})"


@spells("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d")
def interpolation(step: Step) -> str:
    """A product along each axis."""
    text, rank, cubic = step.self.text, len(step.self.shape), "cubic" in step.function
    require(not (cubic and step.result.element_size() == 2), "in a half type")
    scales = [step.scales_d, step.scales_h, step.scales_w or step.scales][5 - rank :]
    for axis, scale in reversed(list(enumerate(scales, 2))):
        if cubic:
            old = step.self.shape[axis]
            text = f"take({text}, clamp(iota({old + 4}) - 2, 0, {old - 1}), {axis})"
        weights = interpolation_weights(step, axis, scale, cubic)
        text = f"transpose(transpose({text}, {axis}, -1) @ {weights}, {axis}, -1)"
    return str(text)
