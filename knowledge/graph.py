"""A category graph, and what can be asked of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from knowledge import hierarchy, paths, relatedness, storage
from knowledge.attributes import ATTRIBUTE_NEIGHBOURS, Attributes
from knowledge.common.errors import InputError, reading, unknown_name
from knowledge.names import NameIndex, is_bare_id
from knowledge.parts import LINKED_TO, Category, Concept, Edge, is_negative
from knowledge.taxonomy import Taxonomy
from knowledge.typed_graph import TypedGraph

if TYPE_CHECKING:
    import networkx as nx


class CategoryGraph(TypedGraph):
    """What is known about how classes relate. Methods return new graphs, and change none."""

    def __init__(
        self,
        classes: Iterable[Category | str],
        concepts: Iterable[Concept] = (),
        edges: Iterable[Edge] = (),
        vectors: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        super().__init__(classes, concepts, edges, vectors)
        hierarchy.refuse_cycles(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CategoryGraph) and all(
            mine == theirs
            for mine, theirs in (
                (self.classes, other.classes),
                (self.concepts, other.concepts),
                (set(self.edges), set(other.edges)),
                tuple({k: v.tobytes() for k, v in g.vectors.items()} for g in (self, other)),
            )
        )

    def __repr__(self) -> str:
        sizes = (len(self.classes), len(self.concepts), len(self.edges))
        return "CategoryGraph({:,} classes, {:,} concepts, {:,} edges)".format(*sizes)

    def wording(self) -> list[str]:
        """The class names, with a synset's words in place of a bare ImageNet id."""
        synsets = (f"wordnet:{category.wordnet}" for category in self.classes)
        return [
            self.label(synset) if is_bare_id(name) and synset in self.concepts else name
            for name, synset in zip(self.names, synsets, strict=True)
        ]

    def _position(self, name: str) -> int:
        if (place := NameIndex(self.names).find(name)) is None:
            raise unknown_name("class", name, self.names)
        return place

    @property
    def unmatched(self) -> list[str]:
        """The classes that were looked up and found in neither WordNet nor ConceptNet."""
        return [category.name for category in self.classes if category.unmatched]

    @cached_property
    def isolated(self) -> list[str]:
        """The classes with no path to any other class."""
        return relatedness.isolated(self)

    def merge(self, *others: "CategoryGraph") -> "CategoryGraph":
        """The union. Classes join by name; where links differ, the earlier graph's stand.

        A source's vectors are kept if every class has one.
        """
        graphs, classes = (self, *others), dict[str, Category]()
        for category in (category for graph in graphs for category in graph.classes):
            first = classes.setdefault(category.name, category)
            missing = {
                key: value for key, value in vars(category).items() if not getattr(first, key)
            }
            merged = replace(first, **missing)
            linked = merged.wordnet or merged.conceptnet
            classes[category.name] = (
                replace(merged, unmatched=False, suggestions=()) if linked else merged
            )
        concepts = (concept for graph in graphs for concept in graph.concepts.values())
        rows: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for graph in reversed(graphs):
            for origin, matrix in graph.vectors.items():
                rows[origin].update(zip(graph.names, matrix, strict=True))
        vectors = {
            origin: np.stack([found[name] for name in classes])
            for origin, found in rows.items()
            if len(found) == len(classes) and len(set(map(len, found.values()))) == 1
        }
        edges = (edge for graph in graphs for edge in graph.edges)
        return CategoryGraph(classes.values(), concepts, edges, vectors)

    def with_vectors(
        self, origin: str, vectors: np.ndarray, neighbours: int = ATTRIBUTE_NEIGHBOURS
    ) -> "CategoryGraph":
        """With a source that is a row for each class, and joins it to its most similar ones."""
        similar = Attributes(self.names, vectors, f"The {origin} table").edges(
            self.names, neighbours
        )
        edges = [e for e in self.edges if e.origin != origin]
        edges += (edge._replace(origin=origin) for edge in similar)
        return CategoryGraph(
            self.classes, self.concepts.values(), edges, self.vectors | {origin: vectors}
        )

    def prune(self, *, min_weight: float = 0, top_k: int | None = None) -> "CategoryGraph":
        """Keep edges of at least `min_weight` that are among the `top_k` strongest at either end.

        Hierarchies and the links from classes to their terms stay whole.
        """
        if not 0 <= min_weight <= 1 or (top_k is not None and top_k < 1):
            raise InputError("`min_weight` must be from 0 to 1, and `top_k` at least 1.")
        kept = {e for e in self.edges if e.relation == LINKED_TO or hierarchy.is_trusted(e)}
        seen: dict[tuple[str, str], int] = defaultdict(int)
        for edge in sorted(set(self.edges) - kept, key=lambda e: (-e.weight, e)):
            ends = [(edge.source, edge.origin), (edge.target, edge.origin)]
            if edge.weight >= min_weight and (top_k is None or min(seen[e] for e in ends) < top_k):
                kept.add(edge)
            for end in ends:
                seen[end] += not is_negative(edge.relation)
        used = {node for edge in kept for node in edge[:2]}
        concepts = (concept for concept in self.concepts.values() if concept.id in used)
        edges = (edge for edge in self.edges if edge in kept)
        return CategoryGraph(self.classes, concepts, edges, self.vectors)

    def relatedness(
        self, names: Sequence[str] | None = None, origin: str | None = None
    ) -> np.ndarray:
        """Symmetric [classes, classes] in [0, 1], with a diagonal of 1, in the order of `names`.

        It is the mean over the graph's sources, unless `origin` picks one.
        """
        if origin is not None and origin not in self.origins:
            raise unknown_name("source", origin, self.origins)
        places = self.positions(names)
        return relatedness.between(self, places, places, [origin] if origin else self.origins)

    def embeddings(self, dimensions: int = 32, names: Sequence[str] | None = None) -> np.ndarray:
        """Vectors [classes, at most dimensions] whose dot products approximate `relatedness`."""
        return relatedness.embed(self.relatedness(), dimensions)[self.positions(names)]

    def nearest(self, name: str, count: int = 5) -> list[tuple[str, float]]:
        """The most related other classes, with their relatedness."""
        place = self._position(name)
        row = relatedness.between(self, [place], self.positions(None), self.origins)[0]
        row[place] = 0
        return [
            (self.names[i], float(row[i]))
            for i in np.argsort(-row, kind="stable")[:count]
            if row[i]
        ]

    def explain(self, first: str, second: str, count: int = 3) -> list[paths.Explanation]:
        """Why two classes are related: the strongest paths between them."""
        ends = (self.names[self._position(name)] for name in (first, second))
        return self._paths.strongest(*ends, count=count)

    @cached_property
    def _paths(self) -> paths.PathFinder:
        return paths.PathFinder(self)

    def hierarchy(self) -> "nx.DiGraph":
        """The is-a DAG, with edges from parent to child and a `level` on each node.

        Leaves are at level 0, and any other node is one above its highest child. ConceptNet's IsA
        edges are noisy, so they are used only if there is no other hierarchy.
        """
        return hierarchy.dag(self)

    @cached_property
    def taxonomy(self) -> Taxonomy:
        """The hierarchy without the nodes that group nothing new."""
        return Taxonomy.of(self)

    def summary(self) -> dict[str, Any]:
        """Its classes, their links and its size, ready for JSON."""
        return {
            "classes": [asdict(category) for category in self.classes],
            "unmatched": self.unmatched,
            "isolated": self.isolated,
            "nodes": len(self.nodes),
            "edges": len(self.edges),
        }

    def to_networkx(self) -> "nx.MultiDiGraph":
        return storage.to_networkx(self)

    @staticmethod
    def from_networkx(graph: "nx.Graph", classes: Sequence[str] | None = None) -> "CategoryGraph":
        """The classes are `classes`, or else the nodes whose `kind` is not `concept`."""
        return CategoryGraph(*storage.from_networkx(graph, classes))

    def save(self, path: str | Path) -> None:
        """Write versioned JSON, or GraphML if the name ends in `.graphml`."""
        storage.save(self, Path(path))

    @staticmethod
    def load(path: str | Path) -> "CategoryGraph":
        with reading(path, storage.REMEDY):
            parts = storage.load(Path(path))
            try:
                return CategoryGraph(*parts)
            except InputError as error:
                raise ValueError(error) from None  # so that the message names the file

    def plot(self, path: str | Path) -> None:
        """Draw the classes in related groups, as PNG, SVG or PDF."""
        from knowledge.plot import plot

        plot(self, Path(path))
