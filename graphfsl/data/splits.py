"""Which classes, and which rows, are for training, validation and testing."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphfsl.data.dataset import SPLITS, Dataset
from graphfsl.data.keyed import keyed_bits
from knowledge.common.errors import InputError, log, some


def from_row_splits(
    row_classes: Sequence[str], row_split: Sequence[str], classes: Sequence[str], where: object
) -> dict[str, Any]:
    """A `Dataset`'s `class_split` if no class is in two splits, and otherwise its `test`."""
    splits = defaultdict(set)
    for name, split in zip(row_classes, row_split, strict=True):
        splits[name].add(split)
    if shared := [name for name, found in splits.items() if len(found) > 1]:
        log.warning("Merged the splits of %s, which share classes: %s", where, some(shared))
        return {"test": np.array(row_split) == "test"}
    return {"class_split": [splits[name].pop() for name in classes]}


def random_class_split(data: Dataset, ways: int, seed: int) -> list[str]:
    """About 64/16/20% of the classes. No part is smaller than `ways`; validation may be empty."""
    count = len(data.classes)
    if count < 2 * ways:
        fewer = f" To train anyway, pass `ways={count // 2}`." if count >= 4 else ""
        raise InputError(
            f"{data.name} has {count} classes and no split. Training {ways}-way needs {ways} "
            f"classes to train on and {ways} others to test on. Telling these classes apart needs "
            f"no training.{fewer}\nRun: {_prediction(data)}"
        )
    test = max(ways, round(0.2 * count))
    val = max(ways, round(0.16 * count))
    if count - test - val < ways:
        val = 0
    parts = np.repeat(SPLITS, [count - val - test, val, test])
    return parts[keyed_bits(seed, np.arange(count)).argsort()].tolist()


def _prediction(data: Dataset) -> str:
    """With the data's own training and test folders, if it has a folder for each."""
    queries, support = "NEW_PHOTOS", data.name
    if data.test is not None and data.files and data.test.any() and not data.test.all():
        tested, trained = (
            Path(os.path.commonpath(np.array(data.paths)[rows].tolist()))
            for rows in (data.test, ~data.test)
        )
        if tested.is_dir() and not trained.is_relative_to(tested):
            queries = str(tested)
            support = support if tested.is_relative_to(trained) else str(trained)
    return f"`FewShotClassifier().fit({support!r}).predict({queries!r})`"


def hold_out(y: np.ndarray, share: float, *keys: int) -> np.ndarray:
    """True for about `share` of each class's rows: at least one, but never its only one."""
    counts, order = np.bincount(y), np.lexsort((keyed_bits(*keys, np.arange(len(y))), y))
    wanted = np.minimum(np.maximum(1, np.round(share * counts)), counts - 1)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(y)) - (counts.cumsum() - counts)[y[order]]
    return rank < wanted[y]


def with_class_split(data: Dataset, ways: int, seed: int) -> Dataset:
    if data.class_split is None:
        data = data.with_split(random_class_split(data, ways, seed))
        counts = (len(data.class_ids(split)) for split in SPLITS)
        message = "The data has no split. Using %d classes to train, %d to validate, %d to test."
        log.info(message, *counts)
    return data
