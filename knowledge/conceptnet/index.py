"""One language of ConceptNet as sorted arrays, built once and cached."""

import os
from array import array
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from knowledge.common.cache import cache_path, warn_of_unwritable_cache
from knowledge.common.errors import InputError, log, reading
from knowledge.common.files import WriteError, replacing
from knowledge.conceptnet.readers import REMEDY, read_assertions, relation_name

_INDEX_VERSION = 1


class ConceptNet:
    """Terms, numbered in sorted order, and the assertions at each, strongest first.

    A term's senses are merged, and an assertion that then repeats keeps its highest weight.
    Entries `ptr[t]` to `ptr[t + 1]` of `neighbour`, `relation`, `weight` and `outgoing` are the
    assertions that start or end at term `t`.
    """

    def __init__(self, path: str | Path, language: str = "en") -> None:
        path, self.language = Path(path), language
        with reading(path, REMEDY):
            stat = path.stat()
        key = (_INDEX_VERSION, str(path.resolve()), stat.st_size, stat.st_mtime_ns, language)
        arrays = _index(path, language, cache_path("conceptnet", key, ".npz"))
        self._text, self._offsets = arrays["text"].tobytes(), arrays["offsets"]
        self.relations: list[str] = arrays["relations"].tolist()
        self.ptr, self.neighbour = arrays["ptr"], arrays["neighbour"]
        self.relation, self.weight = arrays["relation"], arrays["weight"]
        self.outgoing = arrays["outgoing"]
        self.degree = np.diff(self.ptr)

    def term(self, number: int) -> str:
        return self._text[self._offsets[number] : self._offsets[number + 1]].decode()

    def uri(self, number: int) -> str:
        return f"/c/{self.language}/{self.term(number)}"

    def find(self, term: str) -> int | None:
        number = bisect_left(range(len(self.degree)), term, key=self.term)
        return number if number < len(self.degree) and self.term(number) == term else None

    @cached_property
    def common_terms(self) -> list[str]:
        """The best-connected terms, to suggest spellings from."""
        return [self.term(number) for number in np.argsort(-self.degree, kind="stable")[:100_000]]


def _index(path: Path, language: str, cached: Path) -> dict[str, np.ndarray]:
    if os.access(cached, os.R_OK):
        with reading(cached, "Delete that cache file."), np.load(cached) as stored:
            return dict(stored)
    log.info("Indexing %s. This is done once.", path)
    arrays = _build(path, language)
    try:
        with replacing(cached) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
    except WriteError:
        warn_of_unwritable_cache()
    return arrays


def _build(path: Path, language: str) -> dict[str, np.ndarray]:
    term_id: dict[bytes, int] = defaultdict(count().__next__)
    relation_id: dict[bytes, int] = defaultdict(count().__next__)
    kinds, starts, ends, weights = array("i"), array("i"), array("i"), array("f")
    for block in filter(None, read_assertions(path, language)):
        kind, start, end, weight = zip(*block, strict=True)
        kinds.extend(map(relation_id.__getitem__, kind))
        starts.extend(map(term_id.__getitem__, start))
        ends.extend(map(term_id.__getitem__, end))
        with reading(path, REMEDY):
            weights.extend(map(float, weight))
    if not kinds:
        raise InputError(
            f"{path} has no assertions in the language {language!r}. Check `language`."
        )

    # Renumber in sorted order, so that the index does not depend on the order of the rows.
    terms = sorted(term_id)
    rank = np.argsort(np.fromiter(map(term_id.__getitem__, terms), np.int32)).astype(np.int32)
    with reading(path, REMEDY):
        b" ".join(terms).decode()
        names = [relation_name(name.decode()) for name in relation_id]
    relations, relation_rank = np.unique(names, return_inverse=True)
    arrays = _adjacency(
        rank[np.asarray(starts)],
        rank[np.asarray(ends)],
        relation_rank.astype(np.uint16)[np.asarray(kinds)],
        np.asarray(weights),
        len(terms),
    )
    offsets = np.cumsum([0, *map(len, terms)])
    text = np.frombuffer(b"".join(terms), np.uint8)
    return arrays | {"text": text, "offsets": offsets, "relations": relations}


def _adjacency(
    start: np.ndarray, end: np.ndarray, relation: np.ndarray, weight: np.ndarray, terms: int
) -> dict[str, np.ndarray]:
    key = (start.astype(np.int64) * terms + end) * (int(relation.max()) + 1) + relation
    order = np.lexsort((-weight, key))
    first = np.diff(key[order], prepend=-1) != 0
    kept = order[first & (start != end)[order] & (weight > 0)[order]]
    term, neighbour = np.r_[start[kept], end[kept]], np.r_[end[kept], start[kept]]
    relation, weight = np.tile(relation[kept], 2), np.tile(weight[kept], 2)
    degree = np.bincount(term, minlength=terms).astype(np.int32)
    # Most weights tie at 1. Better-connected neighbours are likelier to join two classes.
    order = np.lexsort((-degree[neighbour], -weight, term))
    return {
        "ptr": np.r_[0, np.cumsum(degree)],
        "neighbour": neighbour[order],
        "relation": relation[order],
        "weight": weight[order],
        "outgoing": order < len(kept),
    }
