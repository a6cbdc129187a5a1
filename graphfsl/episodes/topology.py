"""What the builder of a graph knows about its structure, so that layers need not guess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphfsl.kernels import constant, groups
from graphfsl.kernels.devices import where_true


class Counts(NamedTuple):
    """The sizes that a builder knows, so that the host need not ask the device for them."""

    edges: int | None = None
    pairs: int | None = None
    instance_pairs: int | None = None
    into_queries: "Counts | None" = None


@dataclass(frozen=True, eq=False)
class Pairs:
    """Distinct unordered pairs `index` [2, P], and for each original pair its place `of` there."""

    index: Tensor
    of: Tensor

    @staticmethod
    def distinct(index: Tensor, bound: int, count: int | None = None) -> "Pairs":
        """`bound` exceeds every number in `index`."""
        key = torch.minimum(index[0], index[1]) + bound * torch.maximum(index[0], index[1])
        key, order = key.sort()
        is_new = key.diff(prepend=key[:1] - 1) != 0
        place = torch.empty_like(order).scatter_(0, order, is_new.cumsum(0) - 1)
        key = key.index_select(0, where_true(is_new, count))
        return Pairs(torch.stack([key % bound, key // bound]), place)


@dataclass(frozen=True, eq=False)
class Topology:
    """Edges, and optional facts about them that let the primitives choose faster kernels.

    Args:
        edge_index: Sources and targets [2, E].
        num_nodes: The number of nodes.
        symmetric: Many edges have their reverse too, so scoring unordered pairs saves work.
        grouped: The edges are sorted by target.
        degree: The edges are grouped, and every receiver has this many.
        block: The graph is complete blocks of this many consecutive nodes, without self-loops.
        origin: For graphs that share a support set, the instance that each node is a copy of.
        queries: The nodes whose class is asked for.
        sizes: The instances of each episode, if the edges are among those of `complete`.
        num_targets: For a bipartite graph, the number of nodes that the targets count.
        adj_t: The sparse matrix that the edges came from.
        receivers: If not all nodes receive messages, the ones that do, in increasing order.
            Layers then return one row per receiver.
    """

    edge_index: Tensor
    num_nodes: int
    symmetric: bool = False
    grouped: bool = False
    degree: int | None = None
    block: int | None = None
    origin: Tensor | None = None
    queries: Tensor | None = None
    receivers: Tensor | None = None
    sizes: Sequence[int] = ()
    num_targets: int | None = None
    adj_t: Any = None
    counts: Counts = Counts()  # noqa: RUF009 (immutable)

    @property
    def num_receivers(self) -> int:
        if self.receivers is not None:
            return len(self.receivers)
        return self.num_nodes if self.num_targets is None else self.num_targets

    @cached_property
    def target(self) -> Tensor:
        """Each edge's output row."""
        if self.receivers is None:
            return self.edge_index[1]
        return torch.searchsorted(self.receivers, self.edge_index[1])

    @cached_property
    def ptr(self) -> Tensor:
        """Where each receiver's edges begin and the last end, if the edges are grouped."""
        receivers = torch.arange(self.num_receivers + 1, device=self.target.device)
        return torch.searchsorted(self.target, receivers)

    @property
    def instance_edges(self) -> Tensor:
        return self.edge_index if self.origin is None else self.origin[self.edge_index]

    @property
    def complete_ids(self) -> Tensor:
        """Each edge's position among the edges of `complete`."""
        (source, target), device = self.instance_edges, self.edge_index.device
        size, owner = constant(self.sizes, device), groups(self.sizes, device)
        first, degree = (size.cumsum(0) - size)[owner], size[owner] - 1
        return (degree.cumsum(0) - degree - first)[target] + source - (source > target).long()

    @cached_property
    def pairs(self) -> Pairs:
        """The node pairs to score, and each edge's pair."""
        if self.symmetric:
            return Pairs.distinct(self.edge_index, self.num_nodes, self.counts.pairs)
        edges = torch.arange(self.edge_index.shape[1], device=self.edge_index.device)
        return Pairs(self.edge_index, edges)

    @cached_property
    def instance_pairs(self) -> Pairs:
        """The instance pairs behind `pairs`, and each node pair's instance pair."""
        assert self.origin is not None
        index = self.origin[self.pairs.index]
        return Pairs.distinct(index, self.num_nodes, self.counts.instance_pairs)

    @cached_property
    def block_slots(self) -> Tensor:
        """Each edge's place in a flat [receivers, block] matrix."""
        assert self.block is not None
        return self.target * self.block + self.edge_index[0] % self.block

    @cached_property
    def query_edges(self) -> Tensor:
        """The positions of the edges that end at a query."""
        assert self.queries is not None
        is_query = self.queries.new_zeros(self.num_nodes, dtype=torch.bool)
        wanted = is_query.index_fill_(0, self.queries, True).index_select(0, self.edge_index[1])
        return where_true(wanted, (self.counts.into_queries or Counts()).edges)

    @cached_property
    def into_queries(self) -> "Topology":
        """The edges that end at a query: all that a last layer needs."""
        return replace(
            self,
            edge_index=self.edge_index[:, self.query_edges],
            symmetric=self.symmetric and self.origin is None,
            receivers=self.queries,
            counts=self.counts.into_queries or Counts(),
        )

    def at_nodes(self, values: Tensor) -> Tensor:
        """Per-instance rows as per-node rows."""
        return values if self.origin is None else values.index_select(0, self.origin)

    def at_receivers(self, values: Tensor) -> Tensor:
        """Per-node rows as per-receiver rows."""
        return values if self.receivers is None else values.index_select(0, self.receivers)
