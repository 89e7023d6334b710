"""PyTorch's recipe for f16 training, whose first step overflows; and what its arguments add."""

import sys

import torch
from torch import nn

flags = sys.argv[1:]
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 1))
optimizer = torch.optim.AdamW(model.parameters(), fused="fused" in flags)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0 ** (40 if "huge" in flags else 18))

for step in range(30 if "late" in flags else 6):
    with torch.autocast("cpu", torch.float16):
        loss = (model(torch.randn(4, 8)).float() - 1).square().mean()
    if "late" in flags and step > 7:
        loss = loss + (model[0].bias * 0).sqrt().sum()
    scaler.scale(loss).backward()
    if "clip" in flags:
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
