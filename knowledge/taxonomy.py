"""A hierarchy in the even form that level-wise training needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowledge import hierarchy
from knowledge.names import NameIndex
from knowledge.typed_graph import TypedGraph


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """The coarse classes: nodes above two or more leaves, one for each distinct set of leaves.

    Args:
        coarse: Their node ids, in no particular order.
        level: One more than a coarse class's highest child; leaves are at level 0.
        above: Whether the column is an ancestor of the row, [coarse, coarse].
        ancestors: The same for the graph's classes, [classes, coarse].
        is_leaf: False for a class that is above another one, [classes].
        inner: For every name of an inner node, its coarse class, or -1 if it has a single leaf.
    """

    coarse: list[str]
    level: np.ndarray
    above: np.ndarray
    ancestors: np.ndarray
    is_leaf: np.ndarray
    inner: dict[str, int]

    @staticmethod
    def of(graph: TypedGraph) -> "Taxonomy":
        import networkx as nx

        dag, classes = hierarchy.dag(graph), set(graph.names)
        upwards = list(reversed(list(nx.topological_sort(dag))))
        leaves: dict[str, frozenset[str]] = {}
        place: dict[frozenset[str], int] = {}
        coarse, inner = list[str](), dict[str, int]()
        for node in upwards:
            below = frozenset().union(*(leaves[child] for child in dag[node]))
            leaves[node] = below or frozenset(classes & {node})
            if len(below) > 1 and below not in place:
                place[below] = len(coarse)
                coarse.append(node)
            if below:
                inner[node] = place.get(below, -1)

        above, level = np.zeros((len(coarse),) * 2, bool), np.ones(len(coarse), np.int64)
        links = {(inner.get(child, -1), inner.get(parent, -1)) for parent, child in dag.edges}
        links = {(child, parent) for child, parent in links if 0 <= child != parent}
        size = {number: len(below) for below, number in place.items()}
        for child, parent in sorted(links, key=lambda link: -size[link[0]]):
            above[child] |= above[parent]
            above[child, parent] = True
        for child, parent in sorted(links, key=lambda link: size[link[0]]):
            level[parent] = max(level[parent], level[child] + 1)
        ancestors = np.zeros((len(graph.names), len(coarse)), bool)
        for below, number in place.items():
            ancestors[[graph.nodes[leaf] for leaf in below], number] = True
        # Folder names come last, so that they win over a synset with the same label.
        by_origin = sorted(inner, key=lambda node: node.startswith("group:"))
        labels = {graph.label(node): inner[node] for node in by_origin}
        is_leaf = np.array([name not in inner for name in graph.names])
        return Taxonomy(coarse, level, above, ancestors, is_leaf, labels | inner)

    def positions(self, names: Sequence[str]) -> np.ndarray:
        """The coarse class of each inner node, given by id or label. A missing one is an error."""
        known = list(self.inner)
        index = NameIndex(known)
        found = [index.join([name], "The graph's hierarchy")[0] for name in names]
        return np.array([self.inner[known[place]] for place in found], np.int64)


def clustered(vectors: np.ndarray) -> np.ndarray:
    """For classes with no hierarchy: which of Ward's clusters lie above each cluster and class."""
    from scipy.cluster.hierarchy import linkage

    count = len(vectors)
    merges = linkage(vectors.astype(float), "ward")[:, :2].astype(int).tolist()
    above = np.zeros((2 * count - 1, count - 1), bool)
    for cluster, children in reversed(list(enumerate(merges))):
        above[children] = above[count + cluster]
        above[children, cluster] = True
    return np.roll(above, count - 1, 0)
