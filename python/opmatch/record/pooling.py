"""Reading the pools. PyTorch has already made one spatial axis two."""

from __future__ import annotations

from ..tensor import Unsupported
from .reading import Made, per_axis, reads
from .seen import Seen


def with_batch(seen: Seen, made: Made) -> int:
    """Gives every tensor the batch axis that PyTorch lets it lack. Returns the spatial axes."""
    planes = made.call.planes or 0
    for tensors in seen.inputs, seen.outputs:
        tensors.update({name: it[None] for name, it in tensors.items() if it.dim() == planes + 1})
    return planes


@reads("maxpool.fwd", "maxpool.bwd", "avgpool.fwd", "avgpool.bwd")
def pool(seen: Seen, made: Made) -> list[Seen]:
    if made.arguments.get("divisor_override") is not None:
        raise Unsupported("with divisor_override")
    planes, tensors = with_batch(seen, made), seen.tensors()
    x, y = (tensors[name if name in tensors else "d" + name] for name in "xy")
    if "adaptive" in made.call.function:
        if any(before % after for before, after in zip(x.shape[2:], y.shape[2:])):
            raise Unsupported("with uneven windows")
        seen.keys["kernel"] = [before // after for before, after in zip(x.shape[2:], y.shape[2:])]
        if made.call.function == "_adaptive_avg_pool3d" and x.is_cpu and x.element_size() == 2:
            seen.declares.append(f"half_partials={x.numel() // y.numel()}")  # as it sums
    seen.keys["stride"] = seen.keys.get("stride") or seen.keys["kernel"]
    per_axis(seen, planes, "kernel", "stride", "pad", "dilation")
    if seen.op == "maxpool.fwd":
        seen.keys["indices"] = 1
    elif seen.op == "maxpool.bwd":  # which PyTorch does not keep y for
        indices = seen.inputs["indices"]
        maxima = x.flatten(2).gather(2, indices.flatten(2)).view(indices.shape)
        seen.inputs["y"] = x.new_empty_strided(indices.shape, indices.stride()).copy_(maxima)
    return [seen]


@reads("maxunpool.fwd")
def unpool(seen: Seen, made: Made) -> list[Seen]:
    with_batch(seen, made)
    return [seen]


@reads("gather")
def gather(seen: Seen, made: Made) -> list[Seen]:
    """Unpooling's gradient is a gather from a view of flattened planes."""
    if not made.node.startswith("MaxUnpool") or seen.inputs["x"].dim() != 3:
        return [seen]
    dy, indices = (
        it if it._base is None or it._base.numel() != it.numel() else it._base
        for it in (seen.inputs["x"], seen.inputs["indices"])
    )
    if dy.dim() != indices.dim() or dy.shape[:2] != indices.shape[:2]:
        dy, indices = seen.inputs["x"], seen.inputs["indices"]
    dx = seen.outputs["y"].view(indices.shape)
    return [Seen("maxunpool.bwd", {}, {"dy": dy, "indices": indices}, {"dx": dx})]
