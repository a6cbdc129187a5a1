"""One vector per class, from all that a graph knows about it."""

from collections.abc import Collection, Sequence

import numpy as np

from knowledge import relatedness
from knowledge.common.errors import InputError, some
from knowledge.graph import CategoryGraph
from knowledge.names import NameIndex

STRUCTURE = "structure"
_DIMENSIONS = 256
_RIDGE = 0.05


def described(
    graph: CategoryGraph, like: CategoryGraph | None = None, anchors: Collection[str] = ()
) -> CategoryGraph:
    """The graph with one more set of vectors, which embeds the sources that have only edges.

    Args:
        like: A described graph, whose sources and coordinates the result must share.
        anchors: The classes that keep their place in those coordinates.
    """
    vectors = {name: rows for name, rows in graph.vectors.items() if name != STRUCTURE}
    origins = [origin for origin in graph.origins if origin not in vectors]
    if like is not None:
        wanted = {name: rows.shape[1] for name, rows in like.vectors.items() if name != STRUCTURE}
        lacking = [n for n in wanted if n not in vectors or vectors[n].shape[1] != wanted[n]]
        origins = [origin for origin in like.origins if origin not in wanted]
        if lacking := lacking + [origin for origin in origins if origin not in graph.origins]:
            raise InputError(
                f"The run describes classes by {some(lacking)}, which this `graph` lacks or has "
                "in another width. Build it from the same sources as the run's graph."
            )
        vectors = {name: vectors[name] for name in wanted}
    if like is not None and origins and (graph.names, graph.edges) == (like.names, like.edges):
        vectors[STRUCTURE] = like.vectors[STRUCTURE]
    elif origins:
        everything = graph.positions(None)
        related = relatedness.between(graph, everything, everything, origins)
        connected = (np.count_nonzero(related, axis=1) > 1)[:, None]
        placed = (
            relatedness.embed(related, _DIMENSIONS)
            if like is None
            else _place(graph, related, like, set(anchors))
        )
        vectors[STRUCTURE] = placed * connected
    return CategoryGraph(graph.classes, graph.concepts.values(), graph.edges, vectors)


def _place(
    graph: CategoryGraph, related: np.ndarray, like: CategoryGraph, fixed: set[str]
) -> np.ndarray:
    """The `fixed` classes keep their vectors, and the rest are placed among them."""
    index = NameIndex(like.names)
    found = [(own, index.find(name)) for own, name in enumerate(graph.names)]
    shared = np.array(
        [pair for pair in found if pair[1] is not None and like.names[pair[1]] in fixed]
    )
    if len(shared) < 2:
        raise InputError(
            "This `graph` must also hold the run's training classes, to place new ones among them. "
            "Build it with `known`."
        )
    own, anchors = shared[:, 0], like.vectors[STRUCTURE][shared[:, 1]]
    gram = anchors @ anchors.T + _RIDGE * np.eye(len(anchors))
    placed = related[:, own] @ np.linalg.solve(gram, anchors)
    placed[own] = anchors
    return placed


def is_described(graph: CategoryGraph) -> bool:
    """Whether the graph has vectors, and no source that they leave out."""
    return STRUCTURE in graph.vectors or (
        bool(graph.vectors) and set(graph.origins) <= set(graph.vectors)
    )


def descriptions(graph: CategoryGraph, names: Sequence[str]) -> np.ndarray:
    """Unit vectors [names, width] in which each of the graph's sets of vectors counts equally."""
    places = graph.positions(names)
    return _unit(np.concatenate([_unit(rows[places]) for rows in graph.vectors.values()], 1))


def source_widths(graph: CategoryGraph) -> tuple[int, ...]:
    """The columns that each set of vectors takes in `descriptions`."""
    return tuple(rows.shape[1] for rows in graph.vectors.values())


def refuse_undescribed(graph: CategoryGraph, names: Sequence[str]) -> None:
    """Classes with a vector of zeros could not be told apart."""
    rows = descriptions(graph, names) if graph.vectors else np.zeros((len(names), 1))
    if blank := [name for name, row in zip(names, rows, strict=True) if not row.any()]:
        raise InputError(
            f"Nothing describes {some(map(repr, blank))}: the graph relates them to no class and "
            "their vectors are zero. Link them, or build the graph with `graphfsl.with_text`."
        )


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
