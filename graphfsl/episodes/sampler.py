"""Draws whole batches of episodes with array operations."""

import copy
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto

import numpy as np
import torch
from scipy.special import gammaincinv
from torch import Tensor
from torch.utils.data import Subset

from graphfsl.data import Dataset
from graphfsl.data.keyed import keyed_bits, keyed_integers, keyed_subsets, keyed_uniform
from graphfsl.episodes.assembly import assemble, collect
from graphfsl.episodes.episode import Episode
from graphfsl.episodes.protocol import Protocol
from graphfsl.episodes.shapes import Shape, Shapes, expand
from knowledge.common.errors import InputError, log, some
from knowledge.descriptions import described, is_described
from knowledge.graph import CategoryGraph
from knowledge.relations import TOP_K, Relations

DIRICHLET_CONCENTRATION = 2.0


class _Draw(IntEnum):
    WAYS = auto()
    CLASSES = auto()
    SHOTS = auto()
    QUERIES = auto()
    SPREAD = auto()
    EXAMPLES = auto()
    ORDER = auto()


class EpisodeSampler:
    """An endless numbered sequence of episodes.

    Episode `i` depends on the data, split, protocol, seed and `i` alone: not on the batch that it
    is drawn in, nor on what was drawn before.

    Args:
        data: The examples.
        protocol: The sizes of episodes.
        split: The classes to draw from: `train`, `val`, `test` or `all`.
        seed: Selects the sequence.
        drop_small_classes: Leave out classes with too few examples, instead of refusing them.
        graph: Gives each class its vector, and edges from the related classes of its episode.
        known: Base classes, outside the episodes, that `graph` also relates them to.
        top_k: How many classes of its episode, and how many base classes, a class is joined to.
            0 joins it to all that are related.
        hops: If not 0, episodes have `concept` nodes: all within this many edges of their classes.
        transform: Applied to each batch or single episode, such as `Complete()`.
    """

    def __init__(
        self,
        data: Dataset,
        protocol: Protocol | None = None,
        *,
        split: str = "all",
        seed: int = 0,
        drop_small_classes: bool = False,
        graph: CategoryGraph | None = None,
        known: Sequence[str] = (),
        top_k: int = TOP_K,
        hops: int = 0,
        transform: Callable[[Episode], Episode] | None = None,
    ) -> None:
        self.data, self.protocol, self.seed = data, protocol or Protocol(), seed
        self.gather: Callable[[Tensor], Tensor] = self._examples
        self.transform = transform
        self.class_ids = self._usable_classes(split, drop_small_classes)
        self.classes, self.relations = [data.classes[i] for i in self.class_ids], None
        if graph is not None:
            graph = graph if is_described(graph) else described(graph)
            self.relations = Relations.from_graph(graph, self.classes, known, top_k, hops)
        self._rows_by_class = np.argsort(data.y, kind="stable")
        self._class_start = np.cumsum(data.counts) - data.counts

    def _usable_classes(self, split: str, drop_small: bool) -> np.ndarray:
        data, protocol = self.data, self.protocol
        class_ids, needed = data.class_ids(split), protocol.shots + protocol.queries
        if data.class_split is None and split != "all":
            raise InputError(f"{data.name} has no {split} split. Use `split='all'`.")
        where = data.name if split == "all" else f"the {split} split of {data.name}"
        if len(small := class_ids[data.counts[class_ids] < needed]):
            listed = some(f"{data.classes[i]!r} has {data.counts[i]}" for i in small)
            if not drop_small:
                raise InputError(
                    f"Each class in {where} needs {needed} examples ({protocol.shots} shots + "
                    f"{protocol.queries} queries), but {listed}. Lower `shots` or `queries`, "
                    "or pass `drop_small_classes=True`."
                )
            log.warning("Dropped classes with under %d examples from %s: %s", needed, where, listed)
            class_ids = np.setdiff1d(class_ids, small)
        if len(class_ids) < protocol.ways:
            raise InputError(
                f"{protocol.ways}-way episodes need {protocol.ways} classes, but {where} has "
                f"{len(class_ids)} usable ones. Lower `ways` or use more classes."
            )
        return class_ids

    def encoded_by(self, gather: Callable[[Tensor], Tensor]) -> "EpisodeSampler":
        """The same episodes with `gather(rows)` as their `x`, and on its device."""
        sampler = copy.copy(self)
        sampler.gather = gather
        return sampler

    def largest(self, count: int) -> Shapes:
        """The shapes of the largest batch of `count` episodes that can be drawn."""
        ways, labelled = self.protocol.ways, self.protocol.labelled_shots
        unlabelled = (self.protocol.shots - labelled) * self.protocol.has_unlabelled
        shape = Shape(ways, ways * labelled, ways * unlabelled, ways * self.protocol.queries)
        return (shape,) * count

    def __getitem__(self, number: int) -> Episode:
        return self._transformed(self._draw(1, number).get_example(0))

    def first(self, count: int) -> Subset[Episode]:
        """The first `count` episodes as a data set for a `DataLoader`. None is drawn yet."""
        return Subset(self, range(count))  # type: ignore[arg-type]

    def batches(self, episodes: int, batch: int) -> Iterator[Episode]:
        """The first `episodes` episodes, `batch` at a time."""
        for start in range(0, episodes, batch):
            yield self.sample(min(batch, episodes - start), start=start)

    def sample(self, count: int, *, start: int = 0) -> Episode:
        """Episodes `start` to `start + count - 1` as one batch."""
        return self._transformed(self._draw(count, start))

    def _transformed(self, episode: Episode) -> Episode:
        return self.transform(episode) if self.transform else episode

    def _draw(self, count: int, start: int) -> Episode:
        protocol = self.protocol
        key = keyed_bits(self.seed, np.arange(start, start + count))

        # Per category node.
        ways = keyed_integers(protocol.min_ways or protocol.ways, protocol.ways, key, _Draw.WAYS)
        chosen = keyed_subsets(len(self.class_ids), ways, keyed_bits(key, _Draw.CLASSES))
        class_id, (episode, column) = self.class_ids[chosen], expand(ways)
        class_key, size = keyed_bits(key[episode], 0, column), self.data.counts[class_id]
        fewest_shots = protocol.min_shots or protocol.shots
        shots = keyed_integers(fewest_shots, protocol.shots, class_key, _Draw.SHOTS)
        labelled = np.maximum(1, np.round(protocol.labelled * shots)).astype(np.int64)
        fewest_queries = protocol.min_queries or protocol.queries
        queries = keyed_integers(fewest_queries, protocol.queries, key, _Draw.QUERIES)[episode]
        if protocol.imbalanced:
            draw = gammaincinv(DIRICHLET_CONCENTRATION, keyed_uniform(class_key, _Draw.SPREAD))
            queries = _apportion(queries, draw, size - shots, episode)

        # Per instance node. Those with no label are shuffled, so that order gives none away.
        picks = keyed_subsets(size, shots + queries, keyed_bits(class_key, _Draw.EXAMPLES))
        category, rank = expand(shots + queries)
        row = self._rows_by_class[self._class_start[class_id[category]] + picks]
        is_labelled, is_query = rank < labelled[category], rank >= shots[category]
        kind = np.where(is_labelled, column[category], protocol.ways + is_query)
        shuffle = keyed_bits(class_key[category], _Draw.ORDER, rank)
        within = np.where(is_labelled, row.astype(shuffle.dtype), shuffle)
        order = np.lexsort((within, kind, episode[category]))
        if protocol.labelled_only:
            order, shots = order[(is_labelled | is_query)[order]], labelled
        category, row, shown = category[order], row[order], np.flatnonzero(is_labelled[order])

        totals = np.add.reduceat([labelled, shots - labelled, queries], ways.cumsum() - ways, 1)
        shapes = [Shape(*sizes) for sizes in zip(ways.tolist(), *totals.tolist(), strict=True)]
        x = self.gather(torch.from_numpy(row))
        instances = {"x": x, "y": column[category], "row": row, "is_query": is_query[order]}
        edge_index = np.stack([shown, category[shown]])
        stores = collect(shapes, instances, edge_index, class_id, self.relations, chosen)
        return assemble(Episode, *stores)

    def _examples(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.data.x[rows.numpy()])


def _apportion(
    even: np.ndarray, weight: np.ndarray, capacity: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """Spread each group's total of `even` by weight, with largest remainders.

    What a member has no capacity for is spread again over the others.
    """
    counts, rank = np.zeros_like(even), expand(np.bincount(group))[1]
    while (left := np.bincount(group, even - counts)).any():
        weight = np.where(counts < capacity, weight, 0)
        exact = left[group] * weight / np.maximum(np.bincount(group, weight), 1e-300)[group]
        share = np.floor(exact).astype(np.int64)
        spare = left - np.bincount(group, share)
        share[np.lexsort((share - exact, group))] += rank < spare[group]
        counts = np.minimum(counts + share, capacity)
    return counts
