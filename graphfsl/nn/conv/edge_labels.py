"""The two halves of an EGNN layer (https://arxiv.org/abs/1905.01436).

An edge's label is the pair (same, different). The two sum to 1, so only `same` is stored.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.typing import OptTensor

from graphfsl.episodes import Topology
from graphfsl.nn.conv.mlp_distance import PairScore
from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.functional import Graph, Nodes, as_topology, edge_weights, ends, reweigh, row_share
from graphfsl.nn.pair_network import node_network

FLOOR = 1e-6


class EdgeLabelConv(NeighbourSum):
    r"""Updates a node from its likely classmates and from the others.

    .. math::
        x'_i = \mathrm{MLP} [x_i ; \sum_j \tilde e^+_{ij} x_j ; \sum_j \tilde e^-_{ij} x_j]

    where each kind of :math:`\tilde e` sums to 1 over a node's neighbours.

    Shapes:
        x [nodes, in_channels] and edge_weight [E], the `same` labels, give [nodes, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.network = node_network(3 * in_channels, 2 * out_channels, out_channels)

    def forward(self, x: Nodes, edge_index: Graph, edge_weight: OptTensor = None) -> Tensor:
        topology = as_topology(edge_index, x)
        (sent, own), same = ends(x, topology), edge_weights(edge_weight, topology)
        means = (
            self.neighbour_sum(sent, topology, row_share(e, topology)) for e in (same, 1 - same)
        )
        return self.network(torch.cat([own, *means], 1))


class EdgeLabelUpdate(NeighbourSum):
    r"""Updates edge labels by a learned similarity.

    .. math::
        \bar e^+_{ij} \propto \sigma(s_{ij}) e^+_{ij}, \quad
        \bar e^-_{ij} \propto \sigma(-s_{ij}) e^-_{ij}, \qquad
        e'^+_{ij} = \bar e^+_{ij} / (\bar e^+_{ij} + \bar e^-_{ij})

    where :math:`s` is a `PairScore`, and each node keeps its total of either kind.

    Shapes:
        x [nodes, in_channels], edge_weight [E] and an optional score bias [E] give [E].
    """

    def __init__(
        self, in_channels: int, widths: Sequence[int] = (192, 192, 96, 96), dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.score = PairScore(in_channels, widths, dropout, bias=False)

    def forward(
        self,
        x: Nodes,
        edge_index: Graph,
        edge_weight: OptTensor = None,
        edge_bias: OptTensor = None,
    ) -> Tensor:
        topology = as_topology(edge_index, x)
        score, same = self.score(x, topology, edge_bias), edge_weights(edge_weight, topology)
        return self.edge_update(score, same, topology)

    def edge_update(self, score: Tensor, same: Tensor, topology: Topology) -> Tensor:
        alike = reweigh(same, score.sigmoid(), topology)
        unlike = reweigh(1 - same, (-score).sigmoid(), topology)
        return (alike + FLOOR) / (alike + unlike + 2 * FLOOR)
