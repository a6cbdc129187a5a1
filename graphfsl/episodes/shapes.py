"""The sizes of episodes, which say where each of their rows lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Shape:
    """One episode's sizes, as Python ints so that reading them never waits for a device."""

    ways: int
    labelled: int
    unlabelled: int
    queries: int
    concepts: int = 0

    @property
    def supports(self) -> int:
        return self.labelled + self.unlabelled

    @property
    def instances(self) -> int:
        return self.supports + self.queries


Shapes = tuple[Shape, ...]


class Part(NamedTuple):
    """The instance `rows` of all supports and some queries of a batch's `episode`."""

    episode: int
    shape: Shape
    rows: np.ndarray


def split_queries(shapes: Shapes, most: int = 1) -> Iterator[Part]:
    """Each group of `most` queries with its own copy of the supports, in the queries' order."""
    firsts = accumulate((shape.instances for shape in shapes), initial=0)
    for episode, (shape, first) in enumerate(zip(shapes, firsts, strict=False)):
        rows, whole = first + np.arange(shape.instances), replace(shape, queries=most)
        for start in range(shape.supports, shape.instances, most):
            queries = rows[start : start + most]
            sizes = whole if len(queries) == most else replace(shape, queries=len(queries))
            yield Part(episode, sizes, np.concatenate([rows[: shape.supports], queries]))


def pointers(shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    """Where each episode's nodes of each type begin, and where the last end."""
    starts = np.cumsum([(0, 0, 0), *((s.instances, s.ways, s.concepts) for s in shapes)], 0)
    return dict(zip(("instance", "category", "concept"), starts.T.copy(), strict=True))


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes, each member's group and its rank in that group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def pad(values: Tensor, counts: Sequence[int], fill: float = 0) -> Tensor:
    """Consecutive groups of `counts` rows as [groups, max(counts), ...]."""
    if min(counts) == max(counts):
        return values.unflatten(0, (len(counts), counts[0]))
    return torch.nn.utils.rnn.pad_sequence(list(values.split(list(counts))), True, fill)


def unpad(values: Tensor, counts: Sequence[int]) -> Tensor:
    """The inverse of `pad`."""
    if min(counts) == max(counts):
        return values.flatten(0, 1)
    return torch.cat([group[:count] for group, count in zip(values, counts, strict=True)])
