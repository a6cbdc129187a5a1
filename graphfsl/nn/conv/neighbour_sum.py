"""The weighted sum that the other layers aggregate with."""

from functools import partialmethod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.inits import reset
from torch_geometric.typing import OptPairTensor, OptTensor
from torch_geometric.utils import spmm

from graphfsl.episodes import Topology
from graphfsl.kernels import full_precision, widen
from graphfsl.nn.functional import Graph, Nodes, as_topology, edge_weights


class NeighbourSum(MessagePassing):
    r"""The weighted sum of each node's neighbours.

    .. math::
        x'_i = \sum_{j \in N(i)} w_{ij} x_j

    Shapes:
        x [nodes, channels] and edge_weight [E] give [receivers, channels]. A dense matrix
        [..., receivers, nodes] of weights may stand for all edges, with x [..., nodes, channels].
    """

    def __init__(self) -> None:
        super().__init__(aggr="sum")

    def __init_subclass__(cls) -> None:
        # PyG would spend a tenth of a second compiling these for each class that inherits them.
        cls.propagate = partialmethod(MessagePassing.propagate)
        cls.edge_updater = partialmethod(MessagePassing.edge_updater)

    def reset_parameters(self) -> None:
        for part in self.children():
            reset(part)

    def forward(self, x: Nodes, edge_index: Graph, edge_weight: OptTensor = None) -> Tensor:
        source = x[0] if isinstance(x, tuple) else x
        matrix: Any = edge_index
        if getattr(matrix, "layout", None) == torch.strided and matrix.is_floating_point():
            return matrix @ source
        topology = as_topology(edge_index, x)
        return self.neighbour_sum(source, topology, edge_weights(edge_weight, topology))

    def neighbour_sum(self, x: Tensor, topology: Topology, edge_weight: Tensor) -> Tensor:
        x, graph = widen(x), topology.adj_t
        weight = (self._masked(edge_weight, topology) if self.explain else edge_weight).to(x.dtype)
        if graph is not None and not isinstance(graph, Tensor):
            graph = graph.set_value(weight, layout="coo")
        elif topology.block or topology.grouped:
            return self.message_and_aggregate(topology, (x, None), weight)
        else:
            graph = torch.stack([topology.edge_index[0], topology.target])
        size = (len(x), topology.num_receivers)
        # propagate_type: (x: OptPairTensor, edge_weight: Tensor)
        return self.propagate(graph, x=(x, None), edge_weight=weight, size=size)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight[:, None] * x_j

    def message_and_aggregate(self, adj_t: Any, x: OptPairTensor, edge_weight: Tensor) -> Tensor:
        """A sparse product, or for complete blocks a batched dense one."""
        if not isinstance(adj_t, Topology):
            return spmm(adj_t, x[0])
        if adj_t.block:
            matrix = x[0].new_zeros(adj_t.num_receivers * adj_t.block)
            matrix = matrix.index_copy_(0, adj_t.block_slots, edge_weight)
            blocks = x[0].unflatten(0, (-1, adj_t.block))
            with full_precision(blocks):
                return (matrix.view(len(blocks), -1, adj_t.block) @ blocks).flatten(0, 1)
        # A CSR product that, unlike torch.sparse.mm, has a sparse gradient for its weights.
        source, starts = adj_t.edge_index[0], adj_t.ptr[:-1]
        return F.embedding_bag(
            source, x[0].contiguous(), starts, mode="sum", per_sample_weights=edge_weight
        )

    def _masked(self, edge_weight: Tensor, topology: Topology) -> Tensor:
        """An explainer gives all layers one mask. It applies to the edges that it was made for."""
        mask = self._edge_mask.sigmoid() if self._apply_sigmoid else self._edge_mask
        if len(mask) == sum(size * (size - 1) for size in topology.sizes):
            return edge_weight * mask[topology.complete_ids]
        return edge_weight * mask if len(mask) == len(edge_weight) else edge_weight

    def explain_message(self, inputs: Tensor) -> Tensor:
        return inputs  # the weights hold the mask, so that fused kernels see it too
