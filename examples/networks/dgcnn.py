"""DGCNN, which classifies clouds of points by convolving over each point's neighbours."""

from __future__ import annotations

import torch
import torch.nn.functional as F
import training
from torch import Tensor, nn

NEIGHBOURS = 20


class EdgeConv(nn.Module):
    def __init__(self, before: int, after: int, contiguous: bool) -> None:
        super().__init__()
        self.contiguous = contiguous
        self.conv = nn.Conv2d(2 * before, after, 1, bias=False)
        self.norm = nn.BatchNorm2d(after)

    def forward(self, x: Tensor) -> Tensor:
        points = x.transpose(1, 2)
        batch, _, width = points.shape
        with torch.no_grad():
            squares = (x * x).sum(1, keepdim=True)
            nearest = (2 * (points @ x) - squares).topk(NEIGHBOURS).indices
        others = points.gather(1, nearest.view(batch, -1, 1).expand(-1, -1, width))
        own = points[:, :, None].expand(-1, -1, NEIGHBOURS, -1)
        # This permutation leaves the channels last in memory.
        edges = torch.cat([others.view(own.shape) - own, own], 3).permute(0, 3, 1, 2)
        edges = edges.contiguous() if self.contiguous else edges
        return F.leaky_relu(self.norm(self.conv(edges)), 0.2).max(3).values


class DGCNN(nn.Module):
    def __init__(self, contiguous: bool) -> None:
        super().__init__()
        widths = (3, 64), (64, 64), (64, 128), (128, 256)
        self.edges = nn.ModuleList(EdgeConv(*pair, contiguous) for pair in widths)
        self.embed = nn.Sequential(
            nn.Conv1d(512, 1024, 1, bias=False), nn.BatchNorm1d(1024), nn.LeakyReLU(0.2)
        )
        self.head = nn.Sequential(
            *(nn.Linear(2048, 512), nn.LeakyReLU(0.2)),
            *(nn.Linear(512, 256), nn.LeakyReLU(0.2)),
            nn.Linear(256, 40),
        )

    def forward(self, x: Tensor) -> Tensor:
        features = [x := layer(x) for layer in self.edges]
        x = self.embed(torch.cat(features, 1))
        pooled = torch.cat([F.adaptive_max_pool1d(x, 1), F.adaptive_avg_pool1d(x, 1)], 1)
        return torch.as_tensor(self.head(pooled.flatten(1)))


options = training.parser(__doc__, batch=2)
options.add_argument("--points", type=int, default=128)
options.add_argument("--contiguous", action="store_true", help="store the channels first")
arguments = training.start(options)
model = DGCNN(arguments.contiguous).to(arguments.device)


def next_loss() -> Tensor:
    x, labels = training.examples(
        arguments.batch, 3, arguments.points, classes=40, device=arguments.device
    )
    return F.cross_entropy(model(x), labels)


optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
training.train(optimizer, next_loss, arguments.steps)
