"""Active learning: which unlabelled support each query's graph asks the oracle about."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphfsl.episodes import Topology
from graphfsl.kernels import widen
from graphfsl.nn import linear, softmax
from graphfsl.nn.features import Features, joined

Rule = Literal["nearest", "attention", "random"]


class LabelRequest(nn.Module):
    """Chooses one edge into each query. Its source is the support whose label is requested.

    Args:
        in_channels: The width of node features.
        rule: `nearest` takes the support closest to the query under learned channel weights, as
            the authors' 2021 code does. `attention` scores each support alone, as their paper
            does. `random` is the control: it chooses uniformly among the same candidates.
    """

    def __init__(self, in_channels: int, rule: Rule) -> None:
        super().__init__()
        self.rule = rule
        if rule == "nearest":
            self.channel_weight = nn.Parameter(torch.ones(in_channels))
        elif rule == "attention":
            self.project = nn.Linear(in_channels, in_channels, bias=False)
            self.score = nn.Sequential(
                nn.BatchNorm1d(in_channels), nn.LeakyReLU(), nn.Linear(in_channels, 1)
            )

    def forward(
        self, x: Features, readout: Topology, candidate: Tensor, uniform: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The chosen nodes, and for each a gate that equals 1 and carries the choice's gradient.

        Args:
            readout: The edges into queries.
            candidate: Whether each edge's source is an unlabelled support [E].
            uniform: A random number per edge [E], which the caller can key by row.
        """
        source, query = readout.edge_index
        score = torch.zeros_like(uniform)
        if self.rule == "nearest":
            nodes = joined(x, readout).detach()
            score = -((nodes[source] - nodes[query]).square() * self.channel_weight).sum(1)
        elif self.rule == "attention":
            score = widen(self.score(linear(x, self.project.weight, readout)))[source, 0]
        if self.training or self.rule == "random":
            score = score - (-uniform.log()).log()  # the Gumbel-max trick: a draw from softmax
        score = score.masked_fill(~candidate, -1e9)
        best = scatter(score.detach(), readout.target, 0, readout.num_receivers, "max")
        edges = torch.arange(len(score), device=score.device)
        winners = edges.masked_fill(~candidate | (score != best[readout.target]), -1)
        chosen = scatter(winners, readout.target, 0, readout.num_receivers, "max")
        chosen = chosen[chosen >= 0]
        chance = softmax(score, readout)[chosen]
        return source[chosen], 1 + chance - chance.detach()
