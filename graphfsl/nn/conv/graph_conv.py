"""The graph convolution of Garcia and Bruna."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.typing import OptTensor

from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.features import Features, SplitFeatures, linear
from graphfsl.nn.functional import Graph, Nodes, as_topology


class GraphConv(NeighbourSum):
    r"""A linear map of a node and its weighted neighbours (https://arxiv.org/abs/1711.04043).

    .. math::
        x'_i = W [x_i ; \sum_{j \in N(i)} A_{ij} x_j] + b

    The map is applied before the sum, so messages are only `out_channels` wide.

    Shapes:
        x [nodes, in_channels] and edge_weight [E] give [receivers, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(2 * in_channels, out_channels)

    def forward(
        self, x: Features | Nodes, edge_index: Graph, edge_weight: OptTensor = None
    ) -> Tensor:
        topology, halves = as_topology(edge_index, x), self.lin.weight.chunk(2, 1)
        if isinstance(x, Tensor | SplitFeatures):
            own, sent = linear(x, torch.cat(halves), topology).chunk(2, 1)
            own = topology.at_receivers(own)
        else:
            own, sent = F.linear(x[1], halves[0]), F.linear(x[0], halves[1])
        return own + super().forward(sent, topology, edge_weight) + self.lin.bias
