"""Reading activations, arithmetic, reductions, copies and scatters."""

from __future__ import annotations

import torch

from ..pytorch.files import FLOAT8
from ..tensor import Unsupported
from .reading import Made, reads
from .seen import Seen


@reads("act.fwd")
def activation(seen: Seen, made: Made) -> list[Seen]:
    seen.keys["inplace"] = seen.outputs["y"] is seen.inputs["x"]
    return [seen]


@reads("act.bwd")
def activation_gradient(seen: Seen, made: Made) -> list[Seen]:
    """PyTorch keeps only the one of x and y that the gradient is defined from."""
    kept = seen.inputs["x" if "x" in seen.inputs else "y"]
    seen.inputs.update(x=kept, y=kept)
    return [seen]


@reads("binary")
def binary(seen: Seen, made: Made) -> list[Seen]:
    y = seen.outputs["y"]
    for name in set("ab") & set(seen.keys):
        if y.dtype not in (torch.float32, torch.float64):  # kernels differ on rounding it first
            raise Unsupported("by a number" if y.is_floating_point() else "on other types")
        seen.inputs[name] = torch.tensor([seen.keys.pop(name)], dtype=torch.float64).to(y)
    if any(it.dtype != y.dtype for it in seen.inputs.values()):
        raise Unsupported("on mixed types" if y.is_floating_point() else "on other types")
    seen.keys["inplace"] = y is seen.inputs["a"]
    return [seen]


@reads("reduce")
def reduction(seen: Seen, made: Made) -> list[Seen]:
    x, y, named = seen.inputs["x"], seen.outputs["y"], seen.keys.pop("axes", [])
    if y.element_size() < x.element_size():  # PyTorch narrows the input first
        raise Unsupported("on mixed types")
    rank = max(x.dim(), 1)
    axes = sorted(axis % rank for axis in ([named] if isinstance(named, int) else named))
    seen.keys["axes"] = axes or list(range(rank))
    if y.dim() < x.dim():
        kept = [1 if axis in seen.keys["axes"] else size for axis, size in enumerate(x.shape)]
        seen.outputs["y"] = y.reshape(kept)
    return [seen]


@reads("copy")
def copy(seen: Seen, made: Made) -> list[Seen]:
    y = seen.outputs["y"]
    if made.call.function == "cat":
        axis = made.arguments["dim"]
        parts = [it for it in made.arguments["tensors"] if it.numel()]
        places = torch.split(y, [it.shape[axis] for it in parts], axis) if parts else ()
        return [Seen("copy", {}, {"x": x}, {"y": place}) for x, place in zip(parts, places)]
    x = seen.inputs.get("x")
    if x is None or x.device != y.device:
        return []
    if x.dtype == torch.float64 and y.element_size() <= 2:  # by way of f32, so it rounds twice
        raise Unsupported("from f64 to a half type")
    seen.inputs["x"] = x if x.shape == y.shape else x.expand_as(y)
    has_codes = (
        (x.dtype in FLOAT8 or y.dtype in FLOAT8) and x.is_floating_point() and y.is_floating_point()
    )
    return [seen.state_types() if has_codes else seen]


@reads("scatter_add")
def scatter(seen: Seen, made: Made) -> list[Seen]:
    """Where autograd scatters to distinct places among zeros, that is adding too."""
    selects = made.node.startswith(("MaxBackward", "MinBackward", "TopkBackward"))
    if made.call.function == "scatter" and not selects:
        raise Unsupported("")
    seen.inputs["x"] = seen.inputs["x"][tuple(map(slice, seen.inputs["indices"].shape))]
    return [seen]
