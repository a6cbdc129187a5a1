"""The learned adjacency of Garcia and Bruna."""

from collections.abc import Sequence

from torch import Tensor
from torch_geometric.nn import MessagePassing

from graphfsl.nn.features import Features
from graphfsl.nn.pair_network import PairNetwork
from graphfsl.nn.primitives import Graph, as_topology, score_pairs, softmax


class MLPDistance(MessagePassing):
    r"""Edge weights from a learned distance (https://arxiv.org/abs/1711.04043).

    .. math::
        A_{ij} = \mathrm{softmax}_{j \in N(i)} (\mathrm{MLP}(|x_i - x_j|) + b_{ij})

    Args:
        in_channels: The width of node features.
        widths: The MLP's hidden widths.
        dropout: Applied after the MLP's first stage.

    Shapes:
        x [nodes, in_channels] and an optional edge_bias [E] give weights [E], in the order of
        `edge_index` (of `coo()` for a `SparseTensor`).
    """

    def __init__(
        self, in_channels: int, widths: Sequence[int] = (192, 192, 96, 96), dropout: float = 0.0
    ) -> None:
        super().__init__(aggr=None)
        self.network = PairNetwork(in_channels, widths, dropout)

    def reset_parameters(self) -> None:
        self.network.reset_parameters()

    def forward(self, x: Features, edge_index: Graph, edge_bias: Tensor | None = None) -> Tensor:
        topology = as_topology(edge_index, x)
        score = score_pairs(x, topology, self.compare, self.network)
        return softmax(score if edge_bias is None else score + edge_bias, topology)

    def compare(self, x: Tensor, pairs: Tensor) -> Tensor:
        # edge_updater_type: (x: Tensor)
        return self.edge_updater(pairs, x=x)

    def edge_update(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return x_i.sub_(x_j).abs_()  # x_i is a fresh copy, so it can be overwritten
