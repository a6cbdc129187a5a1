"""Class scores from the labels of a node's neighbours."""

import torch
from torch import Tensor

from graphfsl.episodes import Topology
from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.functional import Graph, Nodes
from graphfsl.nn.shots import extra_shots

_FLOOR = 1e-12


class LabelVote(NeighbourSum):
    r"""Each class's log share of the neighbours' labels, per shot.

    .. math::
        s_{ic} = \log (\sum_{j \in N(i)} A_{ij} p_{jc} / n_c)

    Shapes:
        belief [nodes, ways], edge_weight [E] and shots [receivers, ways] give [receivers, ways].
    """

    def forward(  # type: ignore[override]
        self, belief: Nodes, edge_index: Graph, edge_weight: Tensor | None, shots: Tensor
    ) -> Tensor:
        total = super().forward(belief, edge_index, edge_weight)
        return (total / shots.clamp(min=1) + _FLOOR).log().masked_fill(shots == 0, -torch.inf)

    def size_advantage(
        self, labels: Tensor, topology: Topology, edge_weight: Tensor, shots: Tensor
    ) -> Tensor:
        """What a class's score owes to having more shots than the smallest class.

        A log of a mean exceeds the mean of the logs by a gap that grows as 1 - 1 / shots, because
        more examples give more chances of a close one. Every support must be a neighbour, and
        its row of `labels` may be scaled to make it count less.
        """
        weights = (edge_weight, (edge_weight + _FLOOR).log(), torch.ones_like(edge_weight))
        votes, logs, count = (self.neighbour_sum(labels, topology, weight) for weight in weights)
        gap = (votes / count.clamp(min=1) + _FLOOR).log() - logs / count.clamp(min=1)
        return gap * extra_shots(shots)
