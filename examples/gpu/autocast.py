"""Trains in mixed precision. Try: opmatch record -o run -- python autocast.py cuda"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

device = torch.device(sys.argv[1])
torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(8, 16, 3, padding=1),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(2),
    nn.TransformerEncoderLayer(64, 2, 128, dropout=0, batch_first=True),
    nn.Flatten(),
    nn.Linear(16 * 64, 10),
).to(device)
optimizer = torch.optim.AdamW(model.parameters())

for dtype in torch.bfloat16, torch.float16:
    x, labels = torch.randn(4, 8, 16, 16, device=device), torch.arange(4, device=device)
    with torch.autocast(device.type, dtype):
        loss = F.cross_entropy(model(x), labels)
    torch.autograd.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    print(f"{dtype}: loss {loss.item():.4g}")
