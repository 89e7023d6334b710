"""The library's ops as models write them in PyTorch, from nothing but their names and keys."""

import opmatch
import torch
import torch.nn.functional as F

ACTIVATIONS = {
    **{
        name: getattr(F, name) for name in ("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu")
    },
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "identity": lambda x: x,
}


def rope(case, x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def rope_interleaved(case, x, cos, sin):
    return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * sin


def wide(x):
    return x if x.dtype == torch.float64 else x.float()


def add_rmsnorm(case, x, residual, scale):
    total = x + residual
    normal = wide(total) * torch.rsqrt(wide(total).pow(2).mean(-1, keepdim=True) + case.eps)
    return scale * normal.to(x.dtype), total


def conv_bias_act(case, x, w, bias):
    return ACTIVATIONS[case.fn](
        F.conv2d(x, w, bias, case.stride, case.pad, case.dilation, case.groups)
    )


MODELS = {
    "swiglu": lambda case, gate, up: F.silu(gate) * up,
    "geglu": lambda case, gate, up: ACTIVATIONS[case.fn](gate) * up,
    "rope": rope,
    "rope_interleaved": rope_interleaved,
    "add_rmsnorm": add_rmsnorm,
    "groupnorm": lambda case, x, *affine: F.group_norm(x, case.groups, *affine, case.eps),
    "embedding": lambda case, w, indices: F.embedding(indices, w),
    "mse": lambda case, x, target: F.mse_loss(x, target),
    "conv_bias_act": conv_bias_act,
    "linear_bias_act": lambda case, *operands: ACTIVATIONS[case.fn](F.linear(*operands)),
}


@opmatch.algorithm(*MODELS, arrays=torch.from_dlpack)
def model(case, **tensors):
    return MODELS[case.op](
        case, *(it for name, it in tensors.items() if not case.tensors[name].is_output)
    )


@opmatch.algorithm(*(f"{op}.bwd" for op in MODELS), arrays=torch.from_dlpack)
def autograd(case, **tensors):
    given = {name: it for name, it in tensors.items() if not case.tensors[name].is_output}
    inputs = [
        it.detach().requires_grad_(it.is_floating_point())
        for name, it in given.items()
        if name[0] != "d"
    ]
    ys = MODELS[case.op.removesuffix(".bwd")](case, *inputs)
    ys = ys if isinstance(ys, tuple) else (ys,)
    seeds = [dy.reshape(y.shape) for y, dy in zip(ys, list(given.values())[len(inputs) :])]
    return [
        it.clone()
        for it in torch.autograd.grad(ys, [it for it in inputs if it.requires_grad], seeds)
    ]
