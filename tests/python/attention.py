"""PyTorch's fused attention, forward and backward, with each of its arguments and in each type."""

import itertools

import torch
import torch.nn.functional as F

torch.manual_seed(0)
optimizer = torch.optim.SGD([torch.zeros(1)])  # which never steps, so that all of this is one step
MASKS = {
    "none": lambda *_: None,
    "causal": lambda *_: None,
    "padding": lambda _, keys: torch.arange(keys) < torch.tensor([keys, 3]).view(2, 1, 1, 1),
    "empty rows": lambda rows, keys: torch.ones(rows, keys, dtype=torch.bool).tril(-2),
    "window": lambda rows, keys: torch.ones(2, 1, rows, keys, dtype=torch.bool).tril().triu(-4),
    "bias": lambda rows, keys: torch.randn(1, 4, rows, keys).expand(2, -1, -1, -1),
    "lowest": lambda rows, keys: torch.full((2, 1, rows, keys), -torch.inf).triu(-1),
}
SIZES = (19, 19, 4, None), (5, 37, 2, 0.6), (40, 600, 1, None), (33, 7, 4, 0.1)
TYPES = torch.float32, torch.bfloat16, torch.float16, torch.float64

for kind, (rows, keys, heads, scale), dtype in itertools.product(MASKS, SIZES, TYPES):
    q, k, v = (
        torch.randn(2, length, count, 16, dtype=dtype, requires_grad=True).transpose(1, 2)
        for length, count in ((rows, 4), (keys, heads), (keys, heads))
    )
    mask = MASKS[kind](rows, keys)
    if kind in ("bias", "lowest"):
        mask = mask.to(dtype).clamp(min=torch.finfo(dtype).min)
    y = F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=kind == "causal", scale=scale, enable_gqa=heads < 4
    )
    y.backward(torch.randn_like(y))
