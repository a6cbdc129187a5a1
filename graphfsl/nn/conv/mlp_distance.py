"""Learned scores of node pairs, and the adjacency that Garcia and Bruna make of them."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor

from graphfsl.nn.features import Features
from graphfsl.nn.functional import Graph, Nodes, as_topology, score_pairs, softmax
from graphfsl.nn.pair_network import PairNetwork


class PairScore(MessagePassing):
    r"""A symmetric learned score for each edge.

    .. math::
        s_{ij} = \mathrm{MLP}(|x_i - x_j|) + b_{ij}

    Args:
        in_channels: The width of node features.
        widths: The MLP's hidden widths.
        dropout: Applied after the MLP's first stage.
        bias: Whether the MLP's hidden linear maps have one.
        squared: Square the differences.

    Shapes:
        x [nodes, in_channels] and an optional edge_bias [E] give [E], in the order of
        `edge_index` (by rows for a sparse matrix).
    """

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int] = (192, 192, 96, 96),
        dropout: float = 0.0,
        bias: bool = True,
        squared: bool = False,
    ) -> None:
        super().__init__(aggr=None)
        self.network, self.squared = PairNetwork(in_channels, widths, dropout, bias), squared
        self.gain = 1.0

    def start_at_zero(self, gain: float = 1.0) -> None:
        """Make the MLP a correction to the bias, which grows `gain` times as fast as usual."""
        self.gain = gain
        for weight in self.network.score.parameters():
            nn.init.zeros_(weight)

    def reset_parameters(self) -> None:
        self.network.reset_parameters()

    def forward(
        self, x: Features | Nodes, edge_index: Graph, edge_bias: OptTensor = None
    ) -> Tensor:
        score = score_pairs(x, as_topology(edge_index, x), self.compare, self.network)
        return self.gain * score if edge_bias is None else edge_bias.add(score, alpha=self.gain)

    def compare(self, x: Tensor, pairs: Tensor) -> Tensor:
        # edge_updater_type: (x: Tensor)
        return self.edge_updater(pairs, x=x)

    def edge_update(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        difference = x_i.sub_(x_j)  # x_i is a fresh copy, so it can be overwritten
        return difference.square_() if self.squared else difference.abs_()


class MLPDistance(PairScore):
    r"""Edge weights from a learned distance (https://arxiv.org/abs/1711.04043).

    .. math::
        A_{ij} = \mathrm{softmax}_{j \in N(i)} (\mathrm{MLP}(|x_i - x_j|) + b_{ij})

    The arguments and shapes are those of `PairScore`.
    """

    def forward(
        self, x: Features | Nodes, edge_index: Graph, edge_bias: OptTensor = None
    ) -> Tensor:
        topology = as_topology(edge_index, x)
        return softmax(super().forward(x, topology, edge_bias), topology)
