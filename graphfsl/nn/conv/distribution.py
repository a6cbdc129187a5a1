"""The steps of a DPGN generation (https://arxiv.org/abs/2003.14247).

Self-loops are not stored: a node's own weight is what its edges leave of 1.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.typing import OptTensor

from graphfsl.episodes import Topology
from graphfsl.nn.conv.edge_labels import FLOOR
from graphfsl.nn.conv.mlp_distance import PairScore
from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.functional import (
    Graph,
    Nodes,
    as_topology,
    edge_weights,
    ends,
    reweigh,
    row_share,
    row_total,
)
from graphfsl.nn.pair_network import node_network


class EdgeBlock(NeighbourSum):
    r"""Gates edges by a learned similarity, and normalises them beside a self-loop of 1.

    .. math::
        r_{ij} \propto \sigma(s_{ij}) E_{ij}, \quad \sum_j r_{ij} = \sum_j E_{ij}, \qquad
        E'_{ij} = r_{ij} / (1 + \sum_k r_{ik})

    Shapes:
        x [nodes, in_channels], edge_weight [E] and an optional score bias [E] give [E].
    """

    def __init__(self, in_channels: int, squared: bool = True, dropout: float = 0.0) -> None:
        super().__init__()
        widths = (2 * in_channels, in_channels)
        self.score = PairScore(in_channels, widths, dropout, bias=False, squared=squared)

    def forward(
        self,
        x: Nodes,
        edge_index: Graph,
        edge_weight: OptTensor = None,
        edge_bias: OptTensor = None,
    ) -> Tensor:
        topology = as_topology(edge_index, x)
        score = self.score(x, topology, edge_bias)
        return self.edge_update(score, edge_weights(edge_weight, topology), topology)

    def edge_update(self, score: Tensor, edge_weight: Tensor, topology: Topology) -> Tensor:
        gated = reweigh(edge_weight, score.sigmoid(), topology) + FLOOR
        return gated / (1 + FLOOR + row_total(gated, topology))


class DistributionUpdate(NeighbourSum):
    r"""Updates each node's similarities to the labelled supports from the point graph's edges.

    .. math::
        d'_i = \mathrm{LeakyReLU}(W [E_{i,1..S} ; d_i] + b)

    Shapes:
        distribution [nodes, supports], edge_weight [E] and slots [nodes, supports], which is
        one-hot for a labelled support and zero for other nodes, give [nodes, supports].
    """

    def __init__(self, supports: int) -> None:
        super().__init__()
        self.lin = nn.Linear(2 * supports, supports)

    def forward(  # type: ignore[override]
        self, distribution: Tensor, edge_index: Graph, edge_weight: OptTensor, slots: Nodes
    ) -> Tensor:
        topology = as_topology(edge_index, slots)
        sent, own = ends(slots, topology)
        received = super().forward(F.pad(sent, (0, 1), value=1), topology, edge_weight)
        rows = received[:, :-1] + own * (1 - received[:, -1:])
        return F.leaky_relu(self.lin(torch.cat([rows, distribution], 1)))


class PointUpdate(NeighbourSum):
    r"""Updates a node from the weighted mean of its neighbours.

    .. math::
        x'_i = \mathrm{MLP} [x_i ; \sum_j E_{ij} x_j / \sum_j E_{ij}]

    Shapes:
        x [nodes, channels] and edge_weight [E] give [nodes, channels].
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.network = node_network(2 * channels, 2 * channels, channels)

    def forward(self, x: Nodes, edge_index: Graph, edge_weight: OptTensor = None) -> Tensor:
        topology = as_topology(edge_index, x)
        (sent, own), weight = ends(x, topology), edge_weights(edge_weight, topology)
        mean = self.neighbour_sum(sent, topology, row_share(weight, topology))
        return self.network(torch.cat([own, mean], 1))
