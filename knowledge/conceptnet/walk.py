"""The part of ConceptNet that connects a set of terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowledge.common.errors import InputError, log, unknown_name
from knowledge.conceptnet.index import ConceptNet
from knowledge.parts import Concept, Edge, is_negative

# These tell how a word is formed or used, not what the thing is like.
_ABOUT_WORDS = ("DerivedFrom", "Etymologically", "ExternalURL", "FormOf", "dbpedia/")


@dataclass(frozen=True, kw_only=True)
class Walk:
    """How far to look around each class.

    Args:
        hops: Steps from a class's term.
        relations: The relations to follow. Default: all but negative and word-form ones.
        neighbours: The strongest assertions to follow from a class's term. Each later hop follows
            a quarter as many as the one before.
        hub_degree: A term with more assertions than this is not walked through.
        max_nodes: The walk keeps the most often reached terms, up to this many.
    """

    hops: int = 2
    relations: Sequence[str] | None = None
    neighbours: int = 64
    hub_degree: int = 2000
    max_nodes: int = 50_000

    def __post_init__(self) -> None:
        for name in ("hops", "neighbours", "hub_degree", "max_nodes"):
            if getattr(self, name) < 1:
                raise InputError(f"`{name}` must be at least 1.")

    def around(self, net: ConceptNet, terms: Sequence[int]) -> tuple[list[Concept], list[Edge]]:
        """The terms within reach, less dead ends that connect nothing, and their assertions."""
        seeds = np.unique(np.array(terms, np.int64))
        term, entry = self.entries(net, seeds)
        other, forward = net.neighbour[entry].astype(np.int64), net.outgoing[entry]
        start, end = np.where(forward, term, other), np.where(forward, other, term)
        _, once = np.unique(np.stack([start, end, net.relation[entry]]), axis=1, return_index=True)
        once = once[_without_dead_ends(start[once], end[once], seeds, len(net.degree))]
        start, end, entry = start[once], end[once], entry[once]

        uris = {number: net.uri(number) for number in np.unique(np.r_[seeds, start, end]).tolist()}
        concepts = [Concept(uri, uri.rsplit("/", 1)[1].replace("_", " ")) for uri in uris.values()]
        # ConceptNet's weights count evidence without bound; 1 becomes 0.5, and 2 becomes 0.75.
        weights = np.round(1 - 0.5 ** net.weight[entry].astype(float), 4).clip(1e-4).tolist()
        columns = (start.tolist(), end.tolist(), net.relation[entry].tolist(), weights)
        return concepts, [
            Edge(uris[a], uris[b], net.relations[relation], weight, "conceptnet")
            for a, b, relation, weight in zip(*columns, strict=True)
        ]

    def entries(self, net: ConceptNet, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The index entries that the walk follows, and the term that each is read from."""
        allowed, reached = self._allowed(net), np.zeros(len(net.degree), bool)
        onward = np.array([not is_negative(name) for name in net.relations])
        reached[seeds] = True
        frontier, followed = seeds, []
        for hop in range(self.hops):
            sizes = net.degree[frontier]
            term = np.repeat(frontier, sizes)
            entry = np.repeat(net.ptr[frontier] - np.cumsum(sizes) + sizes, sizes) + np.arange(
                len(term)
            )
            usable = allowed[net.relation[entry]]
            term, entry = term[usable], entry[usable]
            other = net.neighbour[entry]
            rank = np.arange(len(term)) - np.searchsorted(term, term)
            strong = (rank < max(1, self.neighbours // 4**hop)) & onward[net.relation[entry]]
            if hop == 0:  # an assertion between two classes matters however weak it is
                strong |= reached[other]
            new, visits = np.unique(other[strong & ~reached[other]], return_counts=True)
            if len(new) > (room := max(0, self.max_nodes - int(reached.sum()))):
                log.warning("The ConceptNet walk was cut to `max_nodes=%d`.", self.max_nodes)
                new = np.sort(new[np.argsort(-visits, kind="stable")[:room]])
            reached[new] = True
            followed.append(np.stack([term, entry])[:, strong & reached[other]])
            if not len(frontier := new[net.degree[new] <= self.hub_degree]):
                break
        term, entry = np.concatenate(followed, 1)
        return term, entry

    def _allowed(self, net: ConceptNet) -> np.ndarray:
        if self.relations is None:
            return np.array(
                [not (is_negative(r) or r.startswith(_ABOUT_WORDS)) for r in net.relations]
            )
        spelling = {name.lower(): name for name in net.relations}
        wanted = {
            name: name.strip().removeprefix("/r/").replace("_", "").lower()
            for name in self.relations
        }
        for name, key in wanted.items():
            if key not in spelling:
                raise unknown_name("ConceptNet relation", name, net.relations)
        return np.isin(net.relations, [spelling[key] for key in wanted.values()])


def _without_dead_ends(
    start: np.ndarray, end: np.ndarray, seeds: np.ndarray, terms: int
) -> np.ndarray:
    """Which edges remain once terms with a single neighbour are removed, again and again."""
    pairs, pair_of = np.unique(
        np.minimum(start, end) * terms + np.maximum(start, end), return_inverse=True
    )
    ends, alive = np.stack(np.divmod(pairs, terms)), np.ones(len(pairs), bool)
    while True:
        neighbours = np.bincount(ends[:, alive].ravel(), minlength=terms)
        neighbours[seeds] = 2
        if not (dead := alive & (neighbours[ends].min(0) < 2)).any():
            return alive[pair_of]
        alive &= ~dead
