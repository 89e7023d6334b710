"""The options and the loop that the five networks share."""

from __future__ import annotations

import argparse
import os
from typing import Callable

import torch
from torch import Tensor


def parser(description: str | None, batch: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--steps", type=int, default=10)
    options.add_argument("--batch", type=int, default=batch)
    options.add_argument("--device", default="cpu")
    options.add_argument("--deterministic", action="store_true")
    return options


def start(options: argparse.ArgumentParser) -> argparse.Namespace:
    arguments = options.parse_args()
    torch.manual_seed(0)
    if arguments.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    return arguments


def train(optimizer: torch.optim.Optimizer, next_loss: Callable[[], Tensor], steps: int) -> None:
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = next_loss()
        torch.autograd.backward(loss)
        optimizer.step()
        if step == 1 or step % max(steps // 5, 1) == 0:
            print(f"step {step}: loss {loss.item():.7g}")


def examples(batch: int, *shape: int, classes: int, device: str) -> tuple[Tensor, Tensor]:
    """Noise whose mean and spread give its class away, so that there is something to learn."""
    labels = torch.randint(classes, (batch,))
    level = (labels / classes).view(-1, *[1] * len(shape))
    return (torch.randn(batch, *shape) * (0.5 + level) + level).to(device), labels.to(device)
