"""A small training run, with the faults that its arguments name."""

import contextlib
import multiprocessing
import os
import sys

import torch
import torch.nn.functional as F
from torch import nn

faults = sys.argv[1:]
torch.manual_seed(0)

if "tf32" in faults:
    torch.set_float32_matmul_precision("high")
if "kernel" in faults:
    library = torch.library.Library("aten", "IMPL")
    library.impl("tanh_backward", lambda dy, y: dy * (1 - y * y) * 1.001, "CPU")


class Root(nn.Module):
    def forward(self, x):
        return (x.abs() + 1 - 3 * ("nan" in faults and step == 7)).sqrt()


layers = {
    "first": nn.Linear(8, 8),
    'o"dd $x\n{a,b}': nn.Tanh(),
    "root": Root(),
    "last": nn.Linear(8, 3),
}
model = nn.Sequential()
for name, layer in layers.items():
    model.add_module(name, layer)
optimizer = torch.optim.Adam(model.parameters())
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)


def closure():
    optimizer.zero_grad()
    if "skip" in faults and step == 2:
        raise MemoryError
    x = torch.randn(2 if step == 5 else 4, 8)
    if "data" in faults and step == 6:
        x.numpy()[0, 0] = float("nan")
    loss = F.cross_entropy(model(x), torch.ones(len(x), dtype=torch.long))
    if "shuffle" in faults and step == 3:
        x.numpy()[:] = x.numpy()[::-1].copy()
    if "numpy" in faults and step == 8:
        x.numpy()[0] += 1
    loss.backward()
    return loss


def train():
    global step
    for step in range(1, 11):
        with contextlib.suppress(MemoryError):
            optimizer.step(closure)
        schedule.step()
        if "abort" in faults and step == 4:
            os._exit(3)


step = 0
if "child" in faults:
    model(torch.randn(7, 8))
    child = multiprocessing.get_context("fork").Process(target=train)
    child.start()
    child.join()
else:
    train()
