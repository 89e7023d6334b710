"""Runs a definition's text as Python on PyTorch's functions. It never looks at the graph."""

import ast
import re

import opmatch
import torch
import torch.nn.functional as F

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}


def reduction(function):
    return lambda x, axis=None: function(
        x, tuple(range(x.dim())) if axis is None else axis, keepdim=True
    )


def spatial(name, x):
    if name == "avg_pool" and x.dim() == 5 and min(x.shape[2:]) < 3:
        raise opmatch.Unsupported("PyTorch needs a window within the image")
    return getattr(F, f"{name}{x.dim() - 2}d")


def normalised_by_batch(x, scale, shift):
    if x.numel() == x.shape[1]:
        raise opmatch.Unsupported("PyTorch needs two values in a channel")
    return F.batch_norm(x, None, None, scale, shift, training=True)


def number(x, like):
    return x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=like.dtype)


FUNCTIONS = {
    **{
        name: getattr(torch, name)
        for name in "abs exp log log1p expm1 sqrt rsqrt tanh sigmoid erf".split()
    },
    **{
        name: getattr(torch, name)
        for name in "sin cos relu floor clamp maximum minimum cumsum".split()
    },
    **{
        name: getattr(torch, name)
        for name in "softmax log_softmax cat stack reshape transpose".split()
    },
    **{name: getattr(F, name) for name in "gelu silu leaky_relu mish hardswish elu linear".split()},
    "softplus": lambda x: F.softplus(x, threshold=40),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "where": lambda test, a, b: torch.where(test, a, number(b, a)),
    "sum": reduction(torch.sum),
    "mean": reduction(torch.mean),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "logsumexp": reduction(torch.logsumexp),
    "var": lambda x, axis: x.var(axis, correction=0, keepdim=True),
    "layernorm": lambda x, scale, shift: F.layer_norm(x, x.shape[-1:], scale, shift),
    "rmsnorm": lambda x, scale: F.rms_norm(x, x.shape[-1:], scale, 1e-6),
    "groupnorm": lambda x, scale, shift, groups: torch.group_norm(x, groups, scale, shift),
    "batchnorm": normalised_by_batch,
    "topk": lambda x, k: x.topk(k).values,
    "conv": lambda x, w, stride=1, pad=0, dilation=1: spatial("conv", x)(
        x, w, None, stride, pad, dilation
    ),
    "conv_transpose": lambda x, w, stride: spatial("conv_transpose", x)(x, w, None, stride),
    "maxpool": lambda x, kernel, stride=None, pad=0, ceil=0: spatial("max_pool", x)(
        x, kernel, stride, pad, ceil_mode=bool(ceil)
    ),
    "avgpool": lambda x, kernel, stride=None, pad=0, ceil=0, count_pad=1: spatial("avg_pool", x)(
        x, kernel, stride or kernel, pad, bool(ceil), bool(count_pad)
    ),
    "attention": lambda q, k, v, causal=0: F.scaled_dot_product_attention(
        q, k, v, is_causal=bool(causal), enable_gqa=True
    ),
    "flatten": torch.flatten,
    "flip": lambda x, axis: x.flip(axis),
    "pad": lambda x, before, after: F.pad(x, (before, after)),
    "iota": torch.arange,
    "size": lambda x, axis: x.shape[axis],
    "gather": torch.take_along_dim,
    "take": lambda x, indices, axis: x.index_select(axis, indices),
    "scatter_add": lambda base, indices, x, axis: (
        base
        + torch.zeros(*x.shape[:-1], base.shape[-1], dtype=x.dtype).scatter_add(axis, indices, x)
    ),
}

# PyTorch makes these of several steps, each of which it stores.
SEVERAL_STEPS = re.compile(
    r"logsumexp|softmax|scatter_add|conv_transpose|iota|norm|var|erf|avgpool|\+ 0.1"
)


def is_one_step(source, backward):
    if backward and "conv" in source:  # the native kernels add up a gradient in its own type
        return False
    steps = (ast.BinOp, ast.Call, ast.Compare)
    return sum(
        isinstance(node, steps) for node in ast.walk(ast.parse(source))
    ) == 1 and not SEVERAL_STEPS.search(source)


def forward(case, values):
    """A line of one step runs in the case's type, and a longer one in f32."""
    head, *lines, _ = case.definition.split("; ")
    stored, wide = TYPES[case.dtype], TYPES["f64" if case.dtype == "f64" else "f32"]
    for line in lines:
        target, source = line.replace(".t", ".mT").replace("none", "None").split(" = ", 1)
        name, _, stated = target.partition(": ")
        used = {each: values[each] for each in re.findall(r"\b[vp]\d+", source)}
        floats = {each: value for each, value in used.items() if value.is_floating_point()}
        if (
            stated
            or not is_one_step(source, case.op.endswith(".bwd"))
            or any(it.dtype != stored for it in floats.values())
        ):
            used.update((each, value.to(wide)) for each, value in floats.items())
        values[name] = eval(source, {**FUNCTIONS, **used}).to(wide if stated else stored)
    return [values[name] for name in head.partition(" -> ")[2].split(", ")]


@opmatch.algorithm(opmatch.DEFINED, arrays=torch.from_dlpack)
def as_written(case, **tensors):
    outputs = [name for name, tensor in case.tensors.items() if tensor.is_output]
    given = {
        name: it.detach() for name, it in tensors.items() if name not in outputs and name[0] != "d"
    }
    if not case.op.endswith(".bwd"):
        return [y.to(tensors[name].dtype).clone() for name, y in zip(outputs, forward(case, given))]
    leaves = [given[name[1:]].requires_grad_() for name in outputs]
    seeds = [it for name, it in tensors.items() if name not in outputs and name[0] == "d"]
    ys = forward(case, given)
    found = torch.autograd.grad(
        ys, leaves, [dy.reshape(y.shape).to(y.dtype) for y, dy in zip(ys, seeds)], allow_unused=True
    )
    return [torch.zeros_like(leaf) if it is None else it.clone() for leaf, it in zip(leaves, found)]
