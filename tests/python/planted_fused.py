"""Ordinary bugs in fused kernels, which show only if several inputs change together."""

import opmatch
import torch

bug = {"arrays": torch.from_dlpack}


@opmatch.algorithm("add_rmsnorm", **bug)
def has_no_epsilon(case, x, residual, scale):
    total = x.float() + residual.float()
    y = total * total.pow(2).mean(-1, keepdim=True).rsqrt() * scale
    return y.to(x.dtype), total.to(x.dtype)


@opmatch.algorithm("mse", **bug)
def multiplies_out(case, x, target):
    return (x * x - 2 * x * target + target * target).mean()


@opmatch.algorithm("scores", **bug)
def subtracts_no_maximum(case, x, w):
    weights = (x.float() @ w.float()).exp()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)


@opmatch.algorithm("add_relu.bwd", **bug)
def passes_the_gradient_at_0(case, x, r, dy):
    return dy * (x + r >= 0), dy * (x + r >= 0)


@opmatch.algorithm("project_norm", **bug)
def has_an_unbiased_variance(case, x, w):
    h = x @ w
    return (h - h.mean(-1, keepdim=True)) * (h.var(-1, keepdim=True) + 1e-5).rsqrt()
