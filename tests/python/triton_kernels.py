"""Four kernels in Triton, each with its PyTorch reference, and a bug that `bug=True` plants."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, y, length, BLOCK: tl.constexpr, BUG: tl.constexpr):
    """Online, a block at a time. The bug takes the maximum of the first block alone."""
    x += tl.program_id(0) * length
    y += tl.program_id(0) * length
    peak, total = tl.full((), -3e38, tl.float32), tl.zeros((), tl.float32)
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        logits = tl.load(x + at, at < length, float("-inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(logits, 0))
        if BUG:
            higher = tl.where(start == 0, higher, peak)
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(logits - higher), 0)
        peak = higher
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        logits = tl.load(x + at, at < length).to(tl.float32)
        tl.store(y + at, tl.exp(logits - peak) / total, at < length)


def softmax(x, bug=False):
    y = torch.empty_like(x)
    softmax_kernel[(len(x),)](x, y, x.shape[1], 64, bug)
    return y


@triton.jit
def matmul_kernel(a, b, c, m, n, k, BLOCK: tl.constexpr, BUG: tl.constexpr):
    """The bug leaves the terms past the end of `a` unmasked, and trusts the zeros of `b`."""
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        terms = start + tl.arange(0, BLOCK)
        inside = rows * k + terms[None, :] < m * k if BUG else (rows < m) & (terms[None, :] < k)
        left = tl.load(a + rows * k + terms[None, :], inside, 0)
        right = tl.load(b + terms[:, None] * n + columns, (terms[:, None] < k) & (columns < n), 0)
        sums += tl.dot(left, right, input_precision="ieee")
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


def matmul(a, b, bug=False):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    matmul_kernel[triton.cdiv(m, 32), triton.cdiv(n, 32)](a, b, c, m, n, k, 32, bug)
    return c


@triton.jit
def swiglu_kernel(gate, up, dy, y, dup, count, BLOCK: tl.constexpr, BUG: tl.constexpr):
    """With `dy` it is the backward pass. The bug is a sigmoid that overflows."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    g, u = tl.load(gate + at, inside).to(tl.float32), tl.load(up + at, inside).to(tl.float32)
    sigmoid = tl.exp(g) / (1 + tl.exp(g)) if BUG else 1 / (1 + tl.exp(-g))
    if dy is None:
        tl.store(y + at, g * sigmoid * u, inside)
    else:
        slope = tl.load(dy + at, inside).to(tl.float32)
        tl.store(y + at, slope * u * sigmoid * (1 + g * (1 - sigmoid)), inside)
        tl.store(dup + at, slope * g * sigmoid, inside)


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def launch(gate, up, dy, bug):
        y, dup = torch.empty_like(gate), torch.empty_like(up)
        swiglu_kernel[(triton.cdiv(y.numel(), 256),)](gate, up, dy, y, dup, y.numel(), 256, bug)
        return y, dup

    @staticmethod
    def forward(context, gate, up, bug):
        context.save_for_backward(gate, up)
        context.bug = bug
        return SwiGLU.launch(gate, up, None, bug)[0]

    @staticmethod
    def backward(context, dy):
        return *SwiGLU.launch(*context.saved_tensors, dy.contiguous(), context.bug), None


def swiglu(gate, up, bug=False):
    return SwiGLU.apply(gate, up, bug)


@triton.jit
def flash_kernel(
    q, k, v, o, length, scale, D: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr
):
    """Causal. The bug does not rescale the sums unless the maximum has risen by much."""
    head = tl.program_id(1) * length * D
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    depth = tl.arange(0, D)[None, :]
    queries = tl.load(q + head + rows[:, None] * D + depth, rows[:, None] < length, 0)
    peak, total = tl.full((BLOCK,), -3e38, tl.float32), tl.zeros((BLOCK,), tl.float32)
    sums = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        at, inside = head + keys[:, None] * D + depth, keys[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + at, inside, 0)), input_precision="ieee")
        scores = tl.where(keys[None, :] <= rows[:, None], scores * scale, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, shrinks = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = total * shrinks + tl.sum(weights, 1)
        if BUG:
            shrinks = tl.where(shrinks > 0.99, 1, shrinks)
        values = tl.load(v + at, inside, 0)
        sums *= shrinks[:, None]
        sums += tl.dot(weights.to(values.dtype), values, input_precision="ieee")
        peak = higher
    tl.store(o + head + rows[:, None] * D + depth, sums / total[:, None], rows[:, None] < length)


def flash_attention(q, k, v, bug=False):
    batch, heads, length, depth = q.shape
    o = torch.empty_like(q)
    grid = triton.cdiv(length, 32), batch * heads
    flash_kernel[grid](q, k, v, o, length, depth**-0.5, depth, 32, bug)
    return o


def causal_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


# Each kernel, with its reference and the shapes of its examples.
KERNELS = {
    "softmax": (softmax, lambda x: x.softmax(-1), [(4, 150)]),
    "matmul": (matmul, torch.matmul, [(40, 70), (70, 24)]),
    "swiglu": (swiglu, lambda gate, up: F.silu(gate) * up, [(6, 50)] * 2),
    "flash": (flash_attention, causal_attention, [(1, 2, 70, 16)] * 3),
}
