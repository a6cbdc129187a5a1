"""A batch of episodes as nodes with soft labels, for methods that predict edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.episodes import Episode, Shapes, Topology, complete, nearest_neighbours, per_query
from graphfsl.episodes.construction import with_labelled
from graphfsl.episodes.pairs import pair_products
from graphfsl.kernels import groups
from graphfsl.nn.shots import equal_weights, fewest_shots


@dataclass(frozen=True, eq=False)
class LabelledGraph:
    """The nodes are in an episode's own order, which begins with the labelled ones.

    Args:
        x: Features [nodes, channels].
        labels: What a method may read [nodes, ways]: rows sum to 1, or are zero.
        truth: What a loss may read: `labels`, and the queries' classes if the episode has them.
        node_weight: How much each node counts in votes and means, [nodes].
        shots: The real labelled examples of each class, [episodes, ways].
        neighbours: If not 0, a node aggregates from this many nearest and from the labelled ones.
        copied_from: The shapes before `per_query`.
    """

    x: Tensor
    labels: Tensor
    truth: Tensor
    node_weight: Tensor
    shots: Tensor
    shapes: Shapes
    neighbours: int = 0
    copied_from: Shapes = ()

    @staticmethod
    def of(episode: Episode, x: Tensor, neighbours: int = 0) -> "LabelledGraph":
        """With `x` in place of the episode's own features."""
        labels = truth = episode.labels.to(x.dtype)
        if "y" in (store := episode["instance"]):
            truth = F.one_hot(store.y.clamp(min=0), episode.ways) * episode.taught[:, None]
        shots, owner = episode.shots.to(x.dtype), episode.episode_of("instance")
        weight = torch.where(labels.any(1), (equal_weights(shots)[owner] * labels).sum(1), 1)
        return LabelledGraph(x, labels, truth.to(x), weight, shots, episode.shapes, neighbours)

    def joined_by(
        self, x: Tensor, labels: Tensor, counts: Sequence[int], node_weight: Tensor | float = 1.0
    ) -> "LabelledGraph":
        """With `counts[e]` more labelled nodes after the labelled ones of each episode `e`."""
        owner = groups(counts, self.x.device)
        place = torch.cat([3 * self.owner + 2 * ~self.is_labelled, 3 * owner + 1])
        shapes = zip(self.shapes, counts, strict=True)
        rows = {"x": x, "labels": labels, "truth": labels}
        rows["node_weight"] = node_weight * x.new_ones(len(x))
        joined: dict[str, Any] = {k: torch.cat([getattr(self, k), v]) for k, v in rows.items()}
        wider = tuple(replace(shape, labelled=shape.labelled + n) for shape, n in shapes)
        return replace(self, **joined)._select(place.argsort(stable=True), shapes=wider)

    def per_query(self) -> "LabelledGraph":
        """An episode for each query, with its own copy of the supports."""
        shapes = tuple(replace(s, queries=1) for s in self.shapes for _ in range(s.queries))
        origin = per_query(self.shapes, self.x.device).origin
        assert origin is not None
        shots = self.shots[groups([shape.queries for shape in self.shapes], origin.device)]
        return self._select(origin, shapes=shapes, shots=shots, copied_from=self.shapes)

    def _select(self, nodes: Tensor, **changes: Any) -> "LabelledGraph":
        by_node = ("x", "labels", "truth", "node_weight")
        changes |= {key: getattr(self, key).index_select(0, nodes) for key in by_node}
        return replace(self, **changes)

    @cached_property
    def topology(self) -> Topology:
        if self.copied_from:
            return per_query(self.copied_from, self.x.device)
        if not self.neighbours:
            return complete(self.shapes, self.x.device)
        return with_labelled(nearest_neighbours(self.x, self.shapes, self.neighbours), self.shapes)

    @cached_property
    def owner(self) -> Tensor:
        """Each node's episode."""
        return groups([shape.instances for shape in self.shapes], self.x.device)

    @cached_property
    def is_labelled(self) -> Tensor:
        return self.labels.any(1)

    @cached_property
    def is_given(self) -> Tensor:
        """Whether both ends of each edge have labels, [E]."""
        source, target = (self.is_labelled.index_select(0, e) for e in self.topology.edge_index)
        return source & target

    @cached_property
    def source_weight(self) -> Tensor:
        """The weight of each edge's source, or 0 between two labelled nodes, [E]."""
        return self.node_weight.index_select(0, self.topology.edge_index[0]) * ~self.is_given

    @cached_property
    def evenness(self) -> Tensor:
        """1 for a node whose episode has equal shots or many unlabelled nodes, else less."""
        counted = torch.stack([~self.is_labelled, self.node_weight], 1)
        unlabelled, total_weight = self.episode_sum(counted).T
        equal = fewest_shots(self.shots)[:, 0] / self.shots.amax(1)
        return equal.lerp(torch.ones_like(equal), (unlabelled - 1) / total_weight)[self.owner, None]

    @property
    def votes(self) -> Tensor:
        return self.labels * self.node_weight[:, None]

    def episode_sum(self, values: Tensor) -> Tensor:
        """Rows [nodes, c] summed over each episode, [episodes, c]."""
        return values.new_zeros(len(self.shapes), values.shape[1]).index_add_(0, self.owner, values)

    def initial_edges(self, unknown: float) -> Tensor:
        """The chance that two labels agree, or `unknown` if either end has none, [E]."""
        return torch.where(self.is_given, pair_products(self.labels, self.topology), unknown)

    def edge_loss(self, same: Tensor) -> Tensor:
        """Binary cross-entropy on the edges of queries, with both outcomes weighed equally."""
        topology, known = self.topology, self.truth.sum(1)
        source, target = topology.edge_index
        counts = known[source] * known[target] * ~self.is_given
        agree = pair_products(self.truth, topology)
        terms = ((counts * agree, same), (counts * (1 - agree), 1 - same))
        losses = [(w * p.clamp(min=1e-12).log()).sum() / w.sum().clamp(min=1e-12) for w, p in terms]
        return -torch.stack(losses).sum()
