"""The aggregation layer of TGG (https://arxiv.org/abs/1908.11503)."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import aggr
from torch_geometric.typing import OptTensor

from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.functional import Graph, Nodes, as_topology, edge_weights, ends, softmax

Aggregator = Literal["attention", "mean", "pool", "lstm"]


class MultiHeadSAGEConv(NeighbourSum):
    r"""GraphSAGE with an instance-level and a class-level attention head.

    .. math::
        x'_v = W_0 x_v + \tfrac12 \sum_u (\alpha^I_{vu} W_I x_u + \alpha^C_{vu} W_C x_u)

    :math:`\alpha^I` is a softmax of :math:`\mathrm{LeakyReLU}(a \cdot \tanh [W_I x_v; W_I x_u])`,
    and :math:`\alpha^C` one of the edges' class-graph weights. The other aggregators are
    GraphSAGE's own; `lstm` needs edges sorted by target, and reads them in that order.

    Shapes:
        x [nodes, in_channels] and edge_weight [E] give [nodes, out_channels].
    """

    def __init__(
        self, in_channels: int, out_channels: int, aggregator: Aggregator = "attention"
    ) -> None:
        super().__init__()
        self.aggregator, heads = aggregator, 2 if aggregator == "attention" else 1
        self.own = nn.Linear(in_channels, out_channels)
        self.sent = nn.Linear(in_channels, heads * out_channels, bias=aggregator == "pool")
        if aggregator == "attention":
            self.attention = nn.Linear(out_channels, 2, bias=False)
        elif aggregator != "mean":
            self.reduce = (
                aggr.MaxAggregation()
                if aggregator == "pool"
                else aggr.LSTMAggregation(out_channels, out_channels)
            )
            self.after = nn.Linear(out_channels, out_channels, bias=False)

    def forward(self, x: Nodes, edge_index: Graph, edge_weight: OptTensor = None) -> Tensor:
        topology = as_topology(edge_index, x)
        (senders, own), weight = ends(x, topology), edge_weights(edge_weight, topology)
        source, target, sent = topology.edge_index[0], topology.target, self.sent(senders)
        if self.aggregator == "mean":
            even = softmax(torch.zeros_like(weight), topology)
            return self.own(own) + self.neighbour_sum(sent, topology, even)
        if self.aggregator != "attention":
            messages = (sent.relu() if self.aggregator == "pool" else sent).index_select(0, source)
            reduced = self.reduce(messages.float(), target, dim_size=len(own))
            return self.own(own) + self.after(reduced)
        as_source = as_target = self.attention(sent.chunk(2, 1)[0].tanh())
        if own is not senders:
            as_target = self.attention(self.sent(own).chunk(2, 1)[0].tanh())
        scores = (F.leaky_relu(as_target[target, 0] + as_source[source, 1], 0.2), weight)
        first, second = (
            self.neighbour_sum(head, topology, softmax(score, topology))
            for head, score in zip(sent.chunk(2, 1), scores, strict=True)
        )
        return self.own(own) + (first + second) / 2
