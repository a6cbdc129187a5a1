"""Weak supervision: examples labelled with a coarse class, and benchmarks that have some."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphfsl.data.dataset import SPLITS, Dataset
from graphfsl.data.keyed import keyed_uniform
from knowledge.common.errors import InputError, log, some
from knowledge.graph import CategoryGraph

_FEWEST_WEAK = 10
_LEAF_EXAMPLES = 20


def weak_benchmark(
    data: Dataset,
    graph: CategoryGraph,
    *,
    mix: float = 0.0,
    decay: float = 0.6,
    splits: Collection[str] = SPLITS,
    seed: int = 0,
) -> Dataset:
    """Move some of each class's examples to `weak`, each labelled with one of its ancestors.

    A class offers what it has beyond 20 examples, but from a fifth to a half of them. Going up,
    a coarse class at level j takes a share `decay ** j` of the offers left beneath it, and at
    least 10 if it can. Each split is treated on its own, and no example is used twice.

    Args:
        mix: The share of training classes that leave the data and give all their examples to
            their ancestors. 0 builds a Pure benchmark, and more a Mix one.
        splits: Those whose classes give examples. Data with no split counts as `test`.
    """
    if not (0 <= mix < 1 and 0 < decay <= 1):
        raise InputError("`mix` must be from 0 to below 1, and `decay` above 0 and up to 1.")
    if data.weak is not None:
        raise InputError(f"{data.name} already has weak examples. Use it as it is.")
    taxonomy, split = graph.taxonomy, np.array(data.class_split or ["test"] * len(data.classes))
    ancestors = taxonomy.ancestors[graph.positions(data.classes)]
    training = np.flatnonzero(split == "train")
    if mix and not len(training):
        raise InputError(f"`mix` gives up training classes, and {data.name} has no split.")
    extra = training[keyed_uniform(seed, 0, training).argsort()[: round(mix * len(training))]]

    offer = np.clip(data.counts - _LEAF_EXAMPLES, data.counts // 5, data.counts // 2)
    offer[extra] = data.counts[extra]
    order = np.lexsort((keyed_uniform(seed, 1, np.arange(len(data))), data.y))
    rank = np.arange(len(data)) - (data.counts.cumsum() - data.counts)[data.y[order]]
    offered, label = order[rank < offer[data.y[order]]], np.full(len(data), -1)
    for part in splits:
        rows = offered[split[data.y[offered]] == part]
        for node in taxonomy.level.argsort(kind="stable").tolist():
            left = rows[(label[rows] < 0) & ancestors[data.y[rows], node]]
            count = max(_FEWEST_WEAK, round(decay ** taxonomy.level[node] * len(left)))
            label[left[keyed_uniform(seed, 2, node, left).argsort()[:count]]] = node

    if not len(rows := np.flatnonzero(label >= 0)):
        raise InputError(
            f"No weak examples can be made of {data.name}: that needs a parent above two classes, "
            "and five examples in a class. Build the `graph` with `wordnet` or `edges`."
        )
    used, y = np.unique(label[rows], return_inverse=True)
    weak = data.relabelled(rows, y, [taxonomy.coarse[node] for node in used])
    weak = replace(weak, row_split=split[data.y[rows]].tolist())
    return replace(data.subset((label < 0) & ~np.isin(data.y, extra)), weak=weak)


def with_weak_examples(
    data: Dataset, graph: CategoryGraph, splits: Collection[str], seed: int
) -> Dataset:
    """The data with its own coarse labels as `weak`, or else with some taken from `splits`."""
    is_inner = ~graph.taxonomy.is_leaf[graph.positions(data.classes)]
    if is_inner.any():
        if data.weak is not None:
            names = some(np.array(data.classes)[is_inner])
            raise InputError(
                f"The graph makes {names} parents of other classes. Move them to weak."
            )
        rows = np.flatnonzero(is_inner[data.y])
        weak = data.relabelled(rows, data.y[rows], data.classes).subset(np.ones(len(rows), bool))
        return replace(data.subset(~is_inner[data.y]), weak=weak)
    if data.weak is not None or not set(splits) & set(data.class_split or ["test"]):
        return data
    built = weak_benchmark(data, graph, splits=splits, seed=seed)
    log.info(
        "The data has no coarse labels, so %d examples of its %s classes become weak ones.",
        len(data) - len(built),
        " and ".join(splits),
    )
    return built


class Weak(NamedTuple):
    """Some `rows` of weak `data`, and the coarse class of each in a graph's taxonomy."""

    data: Dataset
    rows: np.ndarray
    coarse: np.ndarray


def weak_rows(data: Dataset, graph: CategoryGraph | None, splits: Collection[str]) -> list[Weak]:
    """The weak examples, if there are any, that cannot show a class outside `splits`.

    If it is not recorded which split a row came from, it may show any class beneath its label.
    """
    if data.weak is None or graph is None:
        return []
    coarse = graph.taxonomy.positions(data.weak.classes)[data.weak.y]
    if data.weak.row_split is not None:
        usable = np.isin(data.weak.row_split, list(splits))
    else:
        barred = ~np.isin(data.class_split or ["test"] * len(data.classes), list(splits))
        beneath = graph.taxonomy.ancestors[graph.positions(data.classes)][barred].any(0)
        usable = ~np.append(beneath, True)[coarse]
    rows = np.flatnonzero(usable & (coarse >= 0))
    return [Weak(data.weak, rows, coarse[rows])]
