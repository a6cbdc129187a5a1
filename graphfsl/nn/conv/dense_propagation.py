"""The layer of dense graph propagation (https://arxiv.org/abs/1805.11724)."""

import torch
from torch import Tensor, nn

from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.functional import Graph, Nodes, as_topology, ends


class DensePropagation(NeighbourSum):
    r"""Averages a node's relatives at each distance, and weighs the distances.

    .. math::
        x'_i = \sum_k \mathrm{softmax}(t)_k \; \mathrm{mean}_{j : d(i, j) = k} (W x_j + b)

    Shapes:
        x [nodes, in_channels] and each edge's distance [E] give [nodes, out_channels]. A node
        keeps its own through a self-loop of distance 0. Longer distances count as `farthest`.
    """

    def __init__(self, in_channels: int, out_channels: int, farthest: int = 4) -> None:
        super().__init__()
        self.lin = nn.Linear(in_channels, out_channels)
        self.distance_logits = nn.Parameter(torch.zeros(farthest + 1))

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()
        nn.init.zeros_(self.distance_logits)

    def forward(self, x: Nodes, edge_index: Graph, distance: Tensor) -> Tensor:  # type: ignore[override]
        topology, kinds = as_topology(edge_index, x), len(self.distance_logits)
        distance = distance.clamp(max=kinds - 1)
        group = topology.target * kinds + distance
        weight = self.distance_logits.softmax(0)[distance] / torch.bincount(group)[group]
        return self.neighbour_sum(self.lin(ends(x, topology)[0]), topology, weight)
