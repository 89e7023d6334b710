"""A convolutional autoencoder that learns Fashion-MNIST, by Zalando Research, with RMSprop."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import training
from torch import Tensor, nn


def stage(before: int, after: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(inplace=True)
    )


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder1, self.encoder2, self.decoder1 = stage(1, 16), stage(16, 32), stage(32, 16)
        self.decoder2 = nn.Sequential(nn.Conv2d(16, 1, 3, padding=1), nn.Sigmoid())
        self.pool1, self.pool2 = (nn.MaxPool2d(2, return_indices=True) for _ in range(2))
        self.unpool1, self.unpool2 = nn.MaxUnpool2d(2), nn.MaxUnpool2d(2)

    def forward(self, x: Tensor) -> Tensor:
        x, outer = self.pool1(self.encoder1(x))
        x, inner = self.pool2(self.encoder2(x))
        x = self.decoder1(self.unpool1(x, inner))
        return torch.as_tensor(self.decoder2(self.unpool2(x, outer)))


class PortedRMSprop(torch.optim.RMSprop):
    """As some other frameworks have it: the epsilon is under the root."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for p in group["params"]:
                v = self.state[p].setdefault("square_avg", torch.zeros_like(p))
                v.mul_(group["alpha"]).addcmul_(p.grad, p.grad, value=1 - group["alpha"])
                p.addcdiv_(p.grad, (v + group["eps"]).sqrt(), value=-group["lr"])


options = training.parser(__doc__, batch=64)
options.add_argument(
    "--images",
    type=Path,
    default="/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz",
    help="by default where Debian's dataset-fashion-mnist has them",
)
options.add_argument("--ported", action="store_true", help="use another framework's RMSprop")
arguments = training.start(options)
if not arguments.images.exists():
    options.error(f"there is no {arguments.images}: install dataset-fashion-mnist, or use --images")
pixels = bytearray(gzip.decompress(arguments.images.read_bytes()))
images = torch.frombuffer(pixels, dtype=torch.uint8, offset=16).view(-1, 1, 28, 28)
model = Autoencoder().to(arguments.device)


def next_loss() -> Tensor:
    x = images[torch.randint(len(images), (arguments.batch,))].to(arguments.device) / 255
    return F.binary_cross_entropy(model(x), x)


optimizer = (PortedRMSprop if arguments.ported else torch.optim.RMSprop)(model.parameters(), 0.001)
training.train(optimizer, next_loss, arguments.steps)
