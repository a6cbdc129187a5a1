"""How related two classes are, according to each source."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from knowledge.hierarchy import is_trusted
from knowledge.parts import LINKED_TO, Edge
from knowledge.typed_graph import TypedGraph

_SECOND_STEP = 0.5


def between(
    graph: TypedGraph, rows: Sequence[int], columns: Sequence[int], origins: Sequence[str]
) -> np.ndarray:
    """Per source, the larger of a direct edge's weight and the cosine of the classes' profiles."""
    total, count = np.zeros((len(rows), len(columns)), np.float32), len(graph.names)
    for origin in origins:
        edges = graph.similarity_edges(origin)
        profile = profiles(graph, edges)
        direct = _matrix(graph, edges)[:count, :count]
        direct = direct.maximum(direct.T)[rows][:, columns]
        total += direct.maximum(profile[rows] @ profile[columns].T).toarray()
    total = np.minimum(total / max(1, len(origins)), 1)
    total[np.equal.outer(rows, columns)] = 1
    return total


def profiles(graph: TypedGraph, edges: Sequence[Edge]) -> sparse.csr_array:
    """How strongly each class reaches each node, with rarely reached nodes counting most.

    A class reaches all its ancestors in a hierarchy, and along other edges whatever is one or two
    steps from its terms. Rows have unit length.
    """
    count, nodes = len(graph.names), len(graph.nodes)
    reach = step = sparse.eye_array(count, nodes, dtype=np.float32, format="csr")
    upward = _matrix(graph, [e for e in edges if is_trusted(e) or e.relation == LINKED_TO])
    for _ in range(nodes):
        if not (step := (step @ upward).minimum(1)).nnz:
            break
        reach = reach.maximum(step)

    # Edges between two classes count directly instead.
    loose = [e for e in edges if not is_trusted(e) and e.relation != LINKED_TO]
    across = _matrix(
        graph, [e for e in loose if e.source in graph.concepts or e.target in graph.concepts]
    )
    across = across.maximum(across.T)
    first = reach @ across
    spread = sparse.diags_array(1 / np.maximum(1, across.sum(1)))
    reach = reach + first + _SECOND_STEP * (first @ spread @ across)

    # A node that all classes reach alike tells nothing; this is its inverse document frequency.
    strongest = np.maximum(reach.max(0).toarray().ravel(), 1e-12)
    rarity = np.log((count + 1) / np.maximum(reach.sum(0) / strongest, 1))
    reach = reach @ sparse.diags_array(np.sqrt(rarity))
    length = np.sqrt(reach.multiply(reach).sum(1))
    return (sparse.diags_array(1 / np.maximum(length, 1e-12)) @ reach).tocsr().astype(np.float32)


def isolated(graph: TypedGraph) -> list[str]:
    edges = graph.similarity_edges()
    part = connected_components(_matrix(graph, edges), directed=False)[1][: len(graph.names)]
    return [graph.names[i] for i in np.flatnonzero(np.bincount(part)[part] == 1)]


def embed(related: np.ndarray, dimensions: int) -> np.ndarray:
    values, vectors = np.linalg.eigh(related)
    values, vectors = values[::-1][:dimensions], vectors[:, ::-1][:, :dimensions]
    signs = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(len(values))])
    return vectors * signs * np.sqrt(np.maximum(values, 0))


def _matrix(graph: TypedGraph, edges: Sequence[Edge]) -> sparse.csr_array:
    """Node-by-node weights, with the strongest of any parallel edges."""
    place, size = graph.nodes, len(graph.nodes)
    key = np.array([place[edge.source] * size + place[edge.target] for edge in edges], np.int64)
    weight = np.array([edge.weight for edge in edges], np.float32)
    order = np.argsort(-weight)
    key, first = np.unique(key[order], return_index=True)
    return sparse.csr_array((weight[order][first], np.divmod(key, size)), shape=(size, size))
