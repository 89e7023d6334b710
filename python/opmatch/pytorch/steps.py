"""The PyTorch call for each kind of node in a defined op's graph.

Each takes the node's operands, and its keys by name. A function that is missing here is run as the
simpler steps that it is the same as.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..graph import Node


def sliced(x: Tensor, axis: int, start: int, count: int, step: int) -> Tensor:
    if step < 0:
        x, start, step = x.flip(axis), x.shape[axis] - 1 - start, -step
    return x[(slice(None),) * axis + (slice(start, start + count * step, step),)]


def scatter(x: Tensor, indices: Tensor, axis: int, count: int) -> Tensor:
    x = x.expand(tuple(map(max, x.shape, indices.shape)))
    zeros = x.new_zeros((*x.shape[:axis], count, *x.shape[axis + 1 :]))
    return zeros.scatter_add(axis, (indices % count).expand(x.shape), x)


def conv(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, pad: Any, pad_end: Any = None, **keys: Any
) -> Tensor:
    axes = x.dim() - 2
    if pad_end is not None and pad_end != pad:
        before, after = (
            (each,) * axes if isinstance(each, int) else each for each in (pad, pad_end)
        )
        x, pad = F.pad(x, [size for pair in zip(before[::-1], after[::-1]) for size in pair]), 0
    return (F.conv1d, F.conv2d, F.conv3d)[axes - 1](x, w, bias, padding=pad, **keys)


def conv_transpose(x: Tensor, *weights: Tensor, pad: Any, output_pad: Any, **keys: Any) -> Any:
    call: Any = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[x.dim() - 3]
    return call(x, *weights, padding=pad, output_padding=output_pad, **keys)


def maxpool(x: Tensor, kernel: Any, pad: Any, dilation: Any, ceil: int, stride: Any = None) -> Any:
    call: Any = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[x.dim() - 3]
    return call(x, kernel, stride, pad, dilation, bool(ceil))


def avgpool(x: Tensor, kernel: Any, pad: Any, ceil: int, count_pad: int, stride: Any = None) -> Any:
    call: Any = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[x.dim() - 3]
    return call(x, kernel, kernel if stride is None else stride, pad, bool(ceil), bool(count_pad))


def attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float | None = None, *, causal: int
) -> Tensor:
    more: dict[str, Any] = {} if scale is None else {"scale": scale}
    if q.shape[1] != k.shape[1]:
        k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=bool(causal), **more)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x[(slice(None),) * (axis % x.dim()) + (indices,)]


def as_integers(compare: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: compare(a, b).long()


# These keep their operand's type, whatever it is.
MOVES: dict[str, Callable[..., Tensor]] = {
    "reshape": lambda x, shape: x.reshape(shape),
    "expand": lambda x, shape: x.expand(shape),
    "permute": lambda x, axes: x.permute(axes),
    "slice": sliced,
    "neg": torch.neg,
    "detach": torch.detach,
    "peak": torch.detach,
}

UNARY = "abs exp expm1 log log1p sqrt rsqrt tanh erf sigmoid sin cos floor round trunc relu square"

STEPS: dict[str, Callable[..., Tensor]] = {
    **{
        name: getattr(torch, name)
        for name in f"{UNARY} add sub mul div pow maximum minimum".split()
    },
    **{name: as_integers(getattr(torch, name)) for name in ("lt", "le", "eq", "ne")},
    **{name: getattr(F, name) for name in ("silu", "gelu", "mish", "hardswish", "hardsigmoid")},
    "floordiv": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "where": lambda test, a, b: torch.where(test != 0, a, b),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softplus": lambda x: F.softplus(x, threshold=40),  # its usual 20 is too low for f64
    "leaky_relu": lambda x, slope: F.leaky_relu(x, slope),
    "join": lambda a, b, axis: torch.cat([a, b], axis),
    "gather": lambda x, indices, axis: torch.take_along_dim(x, indices % x.shape[axis], axis),
    "take": take,
    "scatter": scatter,
    "sum": lambda x, axis: x.sum(axis, keepdim=True),
    "mean": lambda x, axis=None: x.mean(axis, keepdim=True),
    "max": lambda x, axis: x.amax(axis, keepdim=True),
    "cumsum": lambda x, axis: x.cumsum(axis),
    "largest": lambda x, k, axis: x.topk(k, axis).values,
    "argtopk": lambda x, k, axis: x.topk(k, axis).indices,
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "layernorm": lambda x, w=None, b=None, *, axis, eps: F.layer_norm(x, x.shape[axis:], w, b, eps),
    "groupnorm": lambda x, w=None, b=None, *, groups, eps: F.group_norm(x, groups, w, b, eps),
    "product": torch.matmul,
    "linear": F.linear,
    "conv": conv,
    "conv_transpose": conv_transpose,
    "maxpool": maxpool,
    "avgpool": avgpool,
    "attention": attention,
}

# On half types these compute in f32 and round once, as a named value may be rounded.
ROUND_ONCE = {
    *f"{UNARY} add sub mul div maximum minimum silu gelu gelu_tanh leaky_relu join gather".split(),
    *"take sum mean max softmax layernorm product linear conv maxpool attention".split(),
}

# Their gradients on half types do too.
GRADIENTS_ROUND_ONCE = set("add sub mul relu silu gelu gelu_tanh softmax product linear".split())

# The operand that these take as a plain number, if it is a constant.
NUMBERS = {"mul": 1, "div": 1, "pow": 1, "attention": 3}


def rounds_once(node: Node, backward: bool) -> bool:
    """Along any axis but the last, softmax stores its exponentials."""
    if node.op == "softmax" and node.keys["axis"] not in (-1, len(node.shape) - 1):
        return False
    return node.op in (GRADIENTS_ROUND_ONCE if backward else ROUND_ONCE)


def fits(node: Node) -> bool:
    """Whether PyTorch's own function takes these operands; ours broadcast more."""
    shapes = [each.shape for each in node.operands if each]
    x, keys = shapes[0] if shapes else (), node.keys
    if node.op == "layernorm":
        return all(shape == x[keys["axis"] :] for shape in shapes[1:])
    if node.op == "groupnorm":  # it refuses a group of one value
        return all(shape == x[1:2] for shape in shapes[1:]) and x[1] > keys["groups"]
    if node.op in ("conv", "conv_transpose", "linear"):
        channels = node.shape[-1:] if node.op == "linear" else node.shape[1:2]
        return (
            len(shapes[1]) != 1
            and all(shape == channels for shape in shapes[2:])
            and (node.op != "linear" or len(shapes[1]) == 2)
        )
    if node.op == "attention":
        scale = node.operands[3:]
        return shapes[1][:3] == shapes[2][:3] and all(it and it.op == "constant" for it in scale)
    if node.op == "avgpool":  # in three dimensions it refuses a window that needs the padding
        return len(x) < 5
    if node.op == "hardsigmoid":  # its gradient has 1/6 as an f32
        return node.dtype != "f64"
    return node.op != "mean" or keys.get("axis") != ()
