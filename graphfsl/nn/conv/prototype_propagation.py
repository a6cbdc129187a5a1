"""Class prototypes on a category DAG (https://arxiv.org/abs/1905.04042)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.nn.conv.class_instance import CategoryConv
from graphfsl.nn.functional import Graph, Nodes, as_topology, ends, softmax


class PrototypePropagation(CategoryConv):
    r"""Mixes each prototype with an attention-weighted mean of its parents'.

    .. math::
        a_{yz} = \mathrm{softmax}_z \cos(W_g P_y, W_h P_z), \qquad
        P'_y = \lambda_y P_y + (1 - \lambda_y) \sum_z a_{yz} P_z

    A node without parents keeps its prototype. The two maps start equal, so untrained attention
    follows the prototypes' own cosines.

    Args:
        channels: The width of prototypes.
        hidden_channels: The width that attention compares them in.
        hops: How often the parents' mean is taken, before it is mixed in once.

    Shapes:
        x [nodes, channels], edges from parent to child, and own_share, a number or [nodes, 1],
        give [nodes, channels].
    """

    def __init__(self, channels: int, hidden_channels: int = 128, hops: int = 1) -> None:
        super().__init__()
        self.child, self.parent = (nn.Linear(channels, hidden_channels, bias=False) for _ in "gh")
        self.hops = hops
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.parent.weight.copy_(nn.init.normal_(self.child.weight))

    def forward(  # type: ignore[override]
        self, x: Nodes, edge_index: Graph, own_share: Tensor | float = 0.5
    ) -> Tensor:
        topology = as_topology(edge_index, x)
        (parents, own), parent, child = ends(x, topology), topology.edge_index[0], topology.target
        above = own
        has_parent = torch.zeros_like(own[:, :1], dtype=torch.bool).index_fill_(0, child, True)
        for _ in range(self.hops):
            keys = F.embedding(child, self.child(above)), F.embedding(parent, self.parent(parents))
            weight = softmax(F.cosine_similarity(*keys, eps=1e-4), topology)
            above = torch.where(has_parent, self.neighbour_sum(parents, topology, weight), above)
            parents = parents if isinstance(x, tuple) else above
        return own_share * own + (1 - own_share) * above
