"""The baseline: the GNN head as research code writes it, over all ordered pairs in float32."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def _stages(*widths: int) -> list[nn.Module]:
    return [
        layer
        for a, b in pairwise(widths)
        for layer in (nn.Linear(a, b), nn.BatchNorm1d(b), nn.LeakyReLU(inplace=True))
    ]


class DenseGNN(nn.Module):
    def __init__(self, channels: int, ways: int) -> None:
        super().__init__()
        *hidden, last = inputs = [channels + ways + 48 * depth for depth in range(3)]
        self.scorers = nn.ModuleList(
            nn.Sequential(*_stages(width, 192, 192, 96, 96), nn.Linear(96, 1)) for width in inputs
        )
        self.updates = nn.ModuleList(nn.Sequential(*_stages(2 * width, 48)) for width in hidden)
        self.updates.append(nn.Linear(2 * last, ways))

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        """Nodes [graphs, n, channels + ways] to logits. `present` is False for padding."""
        graphs, n, _ = x.shape
        barred = torch.eye(n, dtype=torch.bool, device=x.device)
        if present is not None:
            barred = barred | ~present[:, None]
        for scorer, update in zip(self.scorers, self.updates, strict=True):
            score = scorer((x.unsqueeze(2) - x.unsqueeze(1)).abs().view(graphs * n * n, -1))
            adjacency = score.view(graphs, n, n).masked_fill(barred, -torch.inf).softmax(2)
            new = update(torch.cat([x, adjacency @ x], 2).view(graphs * n, -1)).view(graphs, n, -1)
            x = torch.cat([x, new], 2)
        return new

    def per_query(self, support: Tensor, query: Tensor) -> Tensor:
        """Each query's logits, from a graph of its own. Inputs are [episodes, nodes, width]."""
        copies = support.repeat_interleave(query.shape[1], 0)
        return self(torch.cat([copies, query.flatten(0, 1).unsqueeze(1)], 1))[:, -1]
