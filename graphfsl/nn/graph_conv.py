"""The graph convolution of Garcia and Bruna."""

import torch
from torch import Tensor, nn

from graphfsl.nn.features import Features, linear
from graphfsl.nn.primitives import Graph, NeighbourSum, as_topology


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

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()

    def forward(self, x: Features, edge_index: Graph, edge_weight: Tensor) -> Tensor:
        topology = as_topology(edge_index, x)
        own, sent = linear(x, torch.cat(self.lin.weight.chunk(2, 1)), topology).chunk(2, 1)
        received = self.neighbour_sum(sent, topology, edge_weight)
        return topology.at_receivers(own) + received + self.lin.bias
