"""The layers between an episode's instances and its categories, and among its categories."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch_geometric.nn.inits import zeros
from torch_geometric.typing import OptTensor, PairTensor

from graphfsl.kernels import products, squared_distances, widen
from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.functional import Graph, Nodes, as_topology, edge_weights, row_share


class InstanceToCategory(NeighbourSum):
    r"""Each category's prototype: the weighted mean of its instances.

    .. math::
        p_c = \sum_{i \in N(c)} w_{ci} x_i / \sum_{i \in N(c)} w_{ci}

    Shapes:
        x, a pair of [instances, channels] and [categories, any], and an optional edge_weight [E]
        give [categories, channels], with zeros for a category without edges.
    """

    def forward(self, x: Nodes, edge_index: Graph, edge_weight: OptTensor = None) -> Tensor:
        topology = as_topology(edge_index, x)
        weight = edge_weights(edge_weight, topology).to(widen(x[0][:0]).dtype)
        return super().forward(x, topology, row_share(weight, topology))


class CategoryToInstance(NeighbourSum):
    r"""Scores each instance's candidate classes, and sends it their prototypes.

    .. math::
        s_{ic} = -\|x_i - p_c\|^2 \text{ or } x_i \cdot p_c, \qquad
        x'_i = \sum_{c \in N(i)} w_{ic} p_c

    Shapes:
        x is a pair of [categories, channels] and [instances, channels]. With edge_weight [E] it
        gives [instances, channels], and `score` gives [E].
    """

    def __init__(self, metric: Literal["euclidean", "dot"] = "euclidean") -> None:
        super().__init__()
        self.metric = metric

    def score(self, x: PairTensor, edge_index: Graph | None = None) -> Tensor:
        """With no edges, all pairs of two [episodes, rows, channels], as [episodes, i, c]."""
        if edge_index is not None:
            return self.edge_updater(as_topology(edge_index, x).edge_index, x=x)
        prototypes, instances = x
        if self.metric == "dot":
            return products(instances, prototypes)
        origin = prototypes[:, :1]  # far from it, the expanded square would cancel its own digits
        return squared_distances(instances - origin, prototypes - origin).neg_()

    def edge_update(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return (x_i * x_j if self.metric == "dot" else -(x_i - x_j).square()).sum(1)


class CategoryConv(NeighbourSum):
    r"""What related categories say about each category, by the weights of their edges.

    .. math::
        x'_c = \sum_{d \in N(c)} w_{cd} x_d, \qquad
        w_{cd} = \mathrm{softmax}(\theta) \cdot e_{cd} \text{ if there are sources}

    Args:
        sources: If not 0, it learns how much each column of `edge_attr` counts.

    Shapes:
        x [categories, channels], and edge_weight [E] or edge_attr [E, sources], give
        [categories, channels].
    """

    def __init__(self, sources: int = 0) -> None:
        super().__init__()
        self.source_logits = nn.Parameter(torch.zeros(sources)) if sources else None

    def reset_parameters(self) -> None:
        zeros(self.source_logits)

    def forward(
        self,
        x: Nodes,
        edge_index: Graph,
        edge_weight: OptTensor = None,
        edge_attr: OptTensor = None,
    ) -> Tensor:
        if self.source_logits is not None and edge_attr is not None:
            edge_weight = edge_attr @ self.source_logits.softmax(0)
        return super().forward(x, edge_index, edge_weight)
