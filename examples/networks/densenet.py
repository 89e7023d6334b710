"""DenseNet-BC on 32x32 images. With --layers 16 it is DenseNet-BC-100."""

from __future__ import annotations

import torch
import torch.nn.functional as F
import training
from torch import Tensor, nn

GROWTH = 12


class Layer(nn.Module):
    def __init__(self, channels: int, shared: Tensor | None) -> None:
        super().__init__()
        self.shared = shared
        self.norm1 = nn.BatchNorm2d(channels)
        self.conv1 = nn.Conv2d(channels, 4 * GROWTH, 1, bias=False)
        self.norm2 = nn.BatchNorm2d(4 * GROWTH)
        self.conv2 = nn.Conv2d(4 * GROWTH, GROWTH, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.conv1(F.relu(self.norm1(x)))
        if self.shared is not None:
            # The fault: every layer keeps this in one buffer, and none puts it back for backward.
            narrow.data = self.shared[: narrow.numel()].view_as(narrow).copy_(narrow.data)
        return torch.cat([x, self.conv2(F.relu(self.norm2(narrow)))], 1)


def densenet(layers: int, shared: Tensor | None) -> nn.Module:
    channels = 2 * GROWTH
    model = nn.Sequential()
    model.add_module("stem", nn.Conv2d(3, channels, 3, padding=1, bias=False))
    for number in 1, 2, 3:
        block = [Layer(channels + i * GROWTH, shared) for i in range(layers)]
        model.add_module(f"block{number}", nn.Sequential(*block))
        channels += layers * GROWTH
        end = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU())
        if number < 3:
            end.append(nn.Conv2d(channels, channels := channels // 2, 1, bias=False))
        end.append(nn.AvgPool2d(2 if number < 3 else 8))
        model.add_module(f"end{number}", end)
    model.add_module("head", nn.Sequential(nn.Flatten(), nn.Linear(channels, 10)))
    return model


options = training.parser(__doc__, batch=8)
options.add_argument("--layers", type=int, default=3, help="in each block")
options.add_argument("--share-memory", action="store_true", help="in a way that spoils gradients")
arguments = training.start(options)
buffer = torch.empty(arguments.batch * 4 * GROWTH * 32 * 32, device=arguments.device)
model = densenet(arguments.layers, buffer if arguments.share_memory else None).to(arguments.device)


def next_loss() -> Tensor:
    x, labels = training.examples(arguments.batch, 3, 32, 32, classes=10, device=arguments.device)
    return F.cross_entropy(model(x), labels)


optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-4, nesterov=True)
training.train(optimizer, next_loss, arguments.steps)
