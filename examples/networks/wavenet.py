"""A WaveNet that classifies EEG, with dilations from 1 to 2,048."""

from __future__ import annotations

import torch
import torch.nn.functional as F
import training
from torch import Tensor, nn


class Layer(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.filter = nn.Conv1d(channels, channels, 3, padding=dilation, dilation=dilation)
        self.gate = nn.Conv1d(channels, channels, 3, padding=dilation, dilation=dilation)
        self.mix = nn.Conv1d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.mix(self.filter(x).tanh() * self.gate(x).sigmoid()))


class WaveNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.Sequential()
        for before, channels, depth in (1, 8, 12), (8, 16, 8), (16, 32, 4), (32, 64, 1):
            layers = [Layer(channels, 2**i) for i in range(depth)]
            self.blocks.append(nn.Sequential(nn.Conv1d(before, channels, 1), *layers))
        self.head = nn.Linear(64, 6)

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.head(self.blocks(x).mean(2)))


options = training.parser(__doc__, batch=2)
options.add_argument("--length", type=int, default=2000)
arguments = training.start(options)
model = WaveNet().to(arguments.device)


def next_loss() -> Tensor:
    x, labels = training.examples(
        arguments.batch, 1, arguments.length, classes=6, device=arguments.device
    )
    return F.cross_entropy(model(x), labels)


training.train(torch.optim.Adam(model.parameters()), next_loss, arguments.steps)
