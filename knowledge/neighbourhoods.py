"""The concepts and base classes around some classes, and the typed edges that join them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from knowledge.descriptions import descriptions, is_described
from knowledge.graph import CategoryGraph
from knowledge.relatedness import profiles

_FORWARD = (
    *("RelatedTo", "IsA", "PartOf", "LinkedTo", "HasA", "MadeOf", "UsedFor", "CapableOf"),
    *("AtLocation", "HasProperty", "SimilarTo", "Synonym"),
)
RELATIONS = (*_FORWARD, *(f"rev_{name}" for name in _FORWARD))
"""What each `edge_type` stands for, in every graph. Any other relation counts as RelatedTo."""


def inverse(edge_type: Any) -> Any:
    return (edge_type + len(_FORWARD)) % len(RELATIONS)


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Links from the graph's n nodes, and from the classes as nodes n and up, to those nodes.

    Args:
        places: Each class's own node in the graph.
        links: Rows of source, target and edge type. A pair is linked once, in one direction.
        vector: For each of the graph's nodes, that of the classes that reach it.
        base_id: Its place among the base classes, or -1.
    """

    places: np.ndarray
    links: np.ndarray
    weight: np.ndarray
    vector: np.ndarray
    base_id: np.ndarray
    hops: int

    @staticmethod
    def from_graph(
        graph: CategoryGraph,
        places: Sequence[int],
        base_places: np.ndarray,
        nearest_base: tuple[np.ndarray, np.ndarray, np.ndarray],
        hops: int,
    ) -> "Neighbourhoods":
        """`nearest_base` holds classes, the nodes of their base classes, and the weights."""
        count, edges = len(graph.nodes), graph.similarity_edges()
        base_id = np.full(count, -1)
        base_id[base_places[base_places >= 0]] = np.flatnonzero(base_places >= 0)
        is_class = np.arange(count) < len(graph.names)
        is_concept = ~is_class | (base_id >= 0)
        number = {place: count + row for row, place in enumerate(places)}
        types = {name: edge_type for edge_type, name in enumerate(_FORWARD)}

        found = {
            (count + a, b): (a + count, b, 0, w) for a, b, w in zip(*nearest_base, strict=True)
        }
        for edge in sorted(edges, key=lambda edge: edge.weight):  # the strongest comes last
            a, b = graph.nodes[edge.source], graph.nodes[edge.target]
            if a == b or (is_class[a] and is_class[b]):  # relatedness stands for these
                continue
            kind = types.get(edge.relation.removeprefix("/r/"), 0)
            if is_concept[a] and is_concept[b]:
                found[min(a, b), max(a, b)] = (a, b, kind, edge.weight)
            for own, other, way in ((a, b, kind), (b, a, inverse(kind))):
                if own in number:
                    found[number[own], other] = (number[own], other, way, edge.weight)
        table = np.array(list(found.values())).reshape(-1, 4)

        vector = np.ones((count, 1), np.float32)
        if is_described(graph):
            own_vectors = descriptions(graph, graph.names)
            vector = profiles(graph, edges).T @ own_vectors
            vector[is_class] = own_vectors
            vector /= np.maximum(np.linalg.norm(vector, axis=1, keepdims=True), 1e-30)
        links, weight = table[:, :3].astype(np.int64), table[:, 3].astype(np.float32)
        return Neighbourhoods(np.array(places), links, weight, vector, base_id, hops)

    @cached_property
    def _numbered(self) -> sparse.csr_array:
        """Each link's row in `links`, counted from 1."""
        count, ends = len(self.vector), (self.links[:, 0], self.links[:, 1])
        numbers = np.arange(1, len(self.links) + 1)
        return sparse.csr_array((numbers, ends), shape=(count + len(self.places), count))

    @cached_property
    def _reach(self) -> sparse.csr_array:
        """Whether a node is within `hops` of a class, [classes, nodes]."""
        linked, count = self._numbered.astype(bool), len(self.vector)
        reach, step = linked[count:], linked[:count] + linked[:count].T
        for _ in range(self.hops - 1):
            reach = reach + reach @ step
        return reach

    def of(self, chosen: np.ndarray, episode: np.ndarray) -> tuple[np.ndarray, dict, dict, dict]:
        """Each concept's episode, its fields, and the edges from categories and from concepts.

        An episode's own class is never one of its concepts, even if it is a base class.
        """
        count, (row, node) = len(self.vector), self._reach[chosen].nonzero()
        keys = np.setdiff1d(episode[row] * count + node, episode * count + self.places[chosen])
        owner, node = np.divmod(keys, count)

        def edges(sources: np.ndarray, their_episode: np.ndarray) -> dict[str, np.ndarray]:
            found = self._numbered[sources].tocoo()
            wanted = their_episode[found.row] * count + found.col
            kept = np.isin(wanted, keys)
            link = found.data[kept] - 1
            return {
                "edge_index": np.stack([found.row[kept], np.searchsorted(keys, wanted[kept])]),
                "edge_attr": self.weight[link, None],
                "edge_weight": self.weight[link],
                "edge_type": self.links[link, 2],
            }

        fields = {"x": self.vector[node], "node_id": node, "base_id": self.base_id[node]}
        return owner, fields, edges(count + chosen, episode), edges(node, owner)
