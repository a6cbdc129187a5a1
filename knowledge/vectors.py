"""A vector per class, from word vectors or from a karateclub estimator."""

import gzip
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from knowledge.common.errors import InputError, reading, some, unknown_name
from knowledge.common.extras import require
from knowledge.graph import CategoryGraph
from knowledge.names import Words, parse_name, refuse_bare_ids, singulars, squash

if TYPE_CHECKING:
    import networkx as nx


def word_vectors(path: str | Path, names: Sequence[str], language: str = "en") -> np.ndarray:
    """[classes, d] from a GloVe, word2vec or Numberbatch text file, which may be gzipped.

    A name gets the vector of its whole phrase, or else the mean of those of its words that the
    file has, of which the last must be one. A name with no vector is an error.
    """
    refuse_bare_ids(names)
    phrases = [next(iter(parse_name(name).phrases), (name,)) for name in names]
    pieces = {piece for phrase in phrases for piece in (phrase, *((word,) for word in phrase))}
    found = _scan(Path(path), {key for piece in pieces for key in _keys(piece)}, language)

    def vector(words: Words) -> np.ndarray | None:
        return next((found[key] for key in _keys(words) if key in found), None)

    rows, missing = [], []
    for name, phrase in zip(names, phrases, strict=True):
        if (row := vector(phrase)) is None and vector(phrase[-1:]) is not None:
            row = np.mean([v for word in phrase if (v := vector((word,))) is not None], 0)
        if row is None or not row.any():
            missing.append(name)
        else:
            rows.append(row)
    if missing:
        raise InputError(
            f"{path} has no vector for {some(map(repr, missing))}. Rename those classes."
        )
    return np.stack(rows)


def _keys(words: Words) -> list[str]:
    forms = [words, tuple(map(squash, words)), *singulars(words)]
    return [joint.join(form) for form in forms for joint in ("_", "-", "")]


def _scan(path: Path, wanted: set[str], language: str) -> dict[str, np.ndarray]:
    """Only the wanted lines are parsed. A lower-case entry wins over one with capitals."""
    found, opener = {}, gzip.open if path.suffix.lower() == ".gz" else open
    with (
        reading(path, "Each line must hold a word and then its numbers, as UTF-8 text."),
        opener(path, "rt", encoding="utf-8-sig") as lines,
    ):
        for number, line in enumerate(lines, 1):
            token, *numbers = line.split(None, 1) or [""]
            word = token.removeprefix(f"/c/{language}/")
            key = word.lower()
            if key in wanted and (key not in found or word == key):
                values = "".join(numbers).split()
                # Skip word2vec's header, and GloVe's few tokens with a space in them.
                if (
                    not values
                    or (number == 1 and len(values) == 1)
                    or values[0].strip("-.")[:1] not in list("0123456789")
                ):
                    continue
                found[key] = np.array(values, np.float32)
                if (
                    len(found[key]) != len(next(iter(found.values())))
                    or not np.isfinite(found[key]).all()
                ):
                    raise ValueError(f"line {number} has NaN or a different count of numbers")
    return found


def estimator_vectors(
    graph: CategoryGraph,
    estimator: Any,
    names: Sequence[str] | None = None,
    *,
    features: Any = None,
    radius: int = 2,
) -> np.ndarray:
    """[classes, d] from any estimator with karateclub's `fit` and `get_embedding`.

    A node estimator embeds the whole graph. One whose `fit` takes `graphs` embeds each class's
    neighbourhood of `radius` steps. Each gets its own copy, numbered from 0 as karateclub needs.

    Args:
        features: For attributed estimators, a matrix with a row for each of `graph.nodes`.
    """
    import networkx as nx

    network, places = nx.empty_graph(len(graph.nodes)), graph.positions(names)
    for edge in sorted(graph.similarity_edges(), key=lambda edge: edge.weight):
        network.add_edge(graph.nodes[edge.source], graph.nodes[edge.target], weight=edge.weight)
    if "graphs" in inspect.signature(estimator.fit).parameters:
        estimator.fit([_neighbourhood(network, place, radius) for place in places])
        return np.asarray(estimator.get_embedding())
    estimator.fit(network, *([] if features is None else [features]))
    return np.asarray(estimator.get_embedding())[places]


def with_karateclub(graph: CategoryGraph, name: str) -> CategoryGraph:
    """With the vectors of the karateclub estimator of this name as one more source."""
    kinds = {
        key.lower(): kind
        for key, kind in vars(require("karateclub")).items()
        if hasattr(kind, "get_embedding") and len(inspect.signature(kind.fit).parameters) == 2
    }
    if (kind := kinds.get(name.lower())) is None:
        raise unknown_name("karateclub estimator that needs only a graph", name, kinds)
    with reading(f"vectors from {name}", "Try another estimator, or a larger graph."):
        vectors = estimator_vectors(graph, kind())
    return graph.with_vectors(name.lower(), vectors)


def _neighbourhood(network: "nx.Graph", centre: int, radius: int) -> "nx.Graph":
    import networkx as nx

    return nx.convert_node_labels_to_integers(nx.ego_graph(network, centre, radius))
