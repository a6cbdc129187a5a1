"""The content of a category graph, which the algorithms on it read."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from knowledge.attributes import Attributes
from knowledge.common.errors import InputError, some
from knowledge.names import NameIndex
from knowledge.parts import Category, Concept, Edge, is_negative


class TypedGraph:
    """Classes and concepts, joined by typed, weighted edges.

    A class's node id is its name. An edge that repeats keeps its highest weight. `vectors` holds
    a matrix [classes, width] for each source that describes the classes by numbers.
    """

    def __init__(
        self,
        classes: Iterable[Category | str],
        concepts: Iterable[Concept] = (),
        edges: Iterable[Edge] = (),
        vectors: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.classes = tuple(Category(c) if isinstance(c, str) else c for c in classes)
        self.names = [category.name for category in self.classes]
        self.concepts = {concept.id: concept for concept in concepts}
        self.nodes = {node: i for i, node in enumerate([*self.names, *self.concepts])}
        if len(self.nodes) != len(self.names) + len(self.concepts):
            twice = [name for i, name in enumerate(self.names) if self.nodes[name] != i]
            raise InputError(f"These names stand for two nodes: {some(twice)}. Rename the classes.")
        strongest: dict[tuple[str, ...], Edge] = {}
        for edge in edges:
            source, target, relation, weight, origin = edge
            if source not in self.nodes or target not in self.nodes or not 0 < weight <= 1:
                raise InputError(f"{edge} needs both ends in the graph and a weight in (0, 1].")
            key = (source, target, relation, origin)
            if key not in strongest or weight > strongest[key].weight:
                strongest[key] = edge
        self.edges = tuple(strongest.values())
        self.vectors = {
            origin: Attributes(
                self.names, np.asarray(rows, np.float32), f"The {origin} table"
            ).values
            for origin, rows in sorted((vectors or {}).items())
        }

    def label(self, node: str) -> str:
        return self.concepts[node].label if node in self.concepts else node

    @cached_property
    def origins(self) -> list[str]:
        """The sources that its edges came from."""
        return sorted({edge.origin for edge in self.edges})

    def similarity_edges(self, origin: str | None = None) -> list[Edge]:
        """The edges that count as similarity, from one source or from all."""
        return [e for e in self.edges if origin in (None, e.origin) and not is_negative(e.relation)]

    def positions(self, names: Sequence[str] | None) -> list[int]:
        """Where each name is in `classes`. A missing class is an error."""
        if names is None:
            return list(range(len(self.names)))
        return NameIndex(self.names).join(names, "The category graph")
