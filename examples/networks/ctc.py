"""A speech recogniser of 28 characters, trained by CTC on utterances of unequal length."""

from __future__ import annotations

import torch
import training
from torch import Tensor, nn

FRAMES, CHARACTERS, BANDS = [124, 92, 131, 118], [40, 28, 37, 33], 40


class Recogniser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            *(nn.Conv1d(BANDS, 256, 5, padding=2), nn.BatchNorm1d(256), nn.ReLU()),
            *(nn.Conv1d(256, 256, 5, padding=2, groups=4), nn.GELU()),
        )
        self.head = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 28), nn.LogSoftmax(2))

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.head(self.front(x).permute(2, 0, 1)))


options = training.parser(__doc__, batch=4)
options.add_argument("--padded", action="store_true", help="give every item the longest's length")
arguments = training.start(options)
model, criterion = Recogniser().to(arguments.device), nn.CTCLoss()
frames = [max(FRAMES) if arguments.padded else FRAMES[i % 4] for i in range(arguments.batch)]
characters = [CHARACTERS[i % 4] for i in range(arguments.batch)]
sounds = torch.randn(arguments.batch, BANDS, max(FRAMES)).to(arguments.device)
# cuDNN is considered only for int32 labels, end to end, on the host.
labels = torch.randint(1, 28, (sum(characters),), dtype=torch.int32)


def next_loss() -> Tensor:
    return torch.as_tensor(criterion(model(sounds), labels, frames, characters))


training.train(torch.optim.AdamW(model.parameters()), next_loss, arguments.steps)
