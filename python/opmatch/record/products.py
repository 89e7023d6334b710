"""Reading matrix products, convolutions and attention."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from ..pytorch.products import library_of
from ..tensor import Unsupported
from .habits import works_in_bf16
from .reading import Made, per_axis, reads
from .seen import Seen


def refuse_bf16_inside(seen: Seen) -> None:
    y = next(iter(seen.outputs.values()))
    if y.dtype == torch.float32 and y.is_cpu and works_in_bf16(seen.op):
        raise Unsupported("which the settings let work in bf16")


@reads("gemm")
def product(seen: Seen, made: Made) -> list[Seen]:
    refuse_bf16_inside(seen)
    c = seen.outputs["c"]
    if not seen.keys.get("beta"):
        return [seen]
    addend = made.arguments["self"]
    if seen.keys["beta"] == 1 and addend.shape == c.shape[-1:]:
        seen.keys.update(beta=0, bias=1)
        seen.inputs["bias"] = addend
    else:
        seen.inputs["c"] = addend if addend is c else torch.empty_like(c).copy_(addend)
    return [seen]


def passes(made: Made, seen: Seen, *parts: Seen) -> list[Seen]:
    """Gives the parts their keys, and says which library PyTorch chooses for the convolution."""
    refuse_bf16_inside(seen)
    given = made.arguments
    w = given["weight"]
    per_axis(seen, w.dim() - 2, "stride", "pad", "dilation")
    keys = {**seen.keys, "pad_end": seen.keys["pad"]}
    if given["transposed"] and any(a >= b for a, b in zip(given["output_padding"], keys["stride"])):
        raise Unsupported("with output_padding past its stride")
    names = "stride padding dilation transposed output_padding groups".split()
    path = torch._C._select_conv_backend(given["input"], w, None, *map(given.get, names)).name
    # cuDNN may take a Winograd or FFT kernel for these, and PyTorch cannot say whether it did.
    dense = max(keys["stride"] + keys["dilation"]) == 1 and math.prod(w.shape[2:]) > 1
    for part in parts:
        part.keys, part.ran_on = {**keys, **part.keys}, library_of(path)
        part.declares += ["transform=16"] * (dense and path.startswith("Cudnn"))
    return list(parts)


@reads("conv.fwd")
def convolution(seen: Seen, made: Made) -> list[Seen]:
    x, w, bias = seen.inputs["x"], seen.inputs["w"], seen.inputs.get("bias")
    y = seen.outputs["y"]
    if not made.arguments["transposed"]:
        return passes(made, seen, replace(seen, keys={"bias": bias is not None}))
    part = Seen("conv.dgrad", {}, {"dy": x, "w": w}, {"dx": y})

    def with_bias() -> Seen:
        """The op has none, but can add to what its output held."""
        old = torch.empty_like(y).copy_(made.arguments["bias"].view(-1, *[1] * (y.dim() - 2)))
        return replace(part, keys={**part.keys, "beta": 1}, inputs={**part.inputs, "dx": old})

    part.judged = None if bias is None else with_bias
    return passes(made, seen, part)


@reads("conv.bwd")
def convolution_gradients(seen: Seen, made: Made) -> list[Seen]:
    x, w, dy = (seen.inputs[name] for name in ("x", "w", "dy"))
    wanted = made.arguments["output_mask"]
    dx, dw, dbias = (
        seen.outputs[name] if on else None for name, on in zip(("dx", "dw", "dbias"), wanted)
    )
    turned = made.arguments["transposed"]
    parts = []
    if dx is not None and turned:
        parts.append(Seen("conv.fwd", {}, {"x": dy, "w": w}, {"y": dx}))
    elif dx is not None:
        parts.append(Seen("conv.dgrad", {}, {"dy": dy, "w": w}, {"dx": dx}))
    if dw is not None:
        inputs = {"x": dy, "dy": x} if turned else {"x": x, "dy": dy}
        parts.append(Seen("conv.wgrad", {}, inputs, {"dw": dw}))
        if dbias is not None and not turned:
            parts[-1].keys["bias"], parts[-1].outputs["dbias"], dbias = 1, dbias, None
    parts = passes(made, seen, *parts)
    if dbias is not None:
        axes = [0, *range(2, dy.dim())]
        y = dbias.view(1, -1, *[1] * (dy.dim() - 2))
        parts.append(Seen("reduce", {"fn": "sum", "axes": axes}, {"x": dy}, {"y": y}))
    return parts


@reads("attention.fwd", "attention.bwd")
def attention(seen: Seen, made: Made) -> list[Seen]:
    refuse_bf16_inside(seen)
    q, kernel = seen.inputs["q"], made.call.function
    if q.dim() != 4 or seen.outputs.pop("dmask", None) is not None:
        raise Unsupported("")
    if "mask" in seen.inputs:
        mask = seen.inputs["mask"]
        mask = mask[(None,) * (4 - mask.dim())]
        seen.inputs["mask"] = mask[tuple(slice(None if step else 1) for step in mask.stride())]
    # Unlike sdpa itself, this kernel lines a causal mask up with the last key.
    if "flash" in kernel and q.is_cuda and seen.keys["causal"]:
        seen.keys["align"] = "end"
    seen.ran_on = "cuDNN" if "cudnn" in kernel else ""
    lse = {**seen.inputs, **seen.outputs}.get("lse")
    seen.outputs.pop("lse", None)
    if lse is None or not lse.numel():
        return [seen]
    rows = {"lse": lse.flatten(2)[..., : q.shape[2]]}  # a GPU's kernels pad it, or add an axis
    if seen.op == "attention.bwd":
        seen.inputs.update(rows)
    else:  # the model did not ask for it, so a suite's backends need not give it
        whole = replace(seen, keys={**seen.keys, "lse": 1}, outputs={**seen.outputs, **rows})
        seen.judged = lambda: whole
    return [seen]
