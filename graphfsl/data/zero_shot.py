"""Which classes and rows the zero-shot task trains, tunes and tests on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graphfsl.data.dataset import SPLITS, Dataset
from graphfsl.data.keyed import keyed_bits
from graphfsl.data.splits import hold_out, random_class_split
from knowledge.common.errors import InputError, log, some
from knowledge.names import NameIndex

_TEST_SHARE, _VALIDATION_CLASS_SHARE = 0.2, 0.25
# With fewer, the threshold that validation finds often lets no unseen example through.
_FEWEST_TRAINING, _FEWEST_VALIDATION = 6, 2


def with_zero_shot_split(data: Dataset, seed: int) -> Dataset:
    """The data with enough training and validation classes, and some unseen ones."""
    split = np.array(data.class_split or _untrained(data) or _random_split(data, seed), "U5")
    if not (split == "val").any():
        seen = np.flatnonzero(split == "train")
        count = max(_FEWEST_VALIDATION, round(_VALIDATION_CLASS_SHARE * len(seen)))
        split[seen[keyed_bits(seed, seen).argsort()[:count]]] = "val"
    counts = [int((split == part).sum()) for part in SPLITS]
    if split.tolist() != data.class_split:
        unseen = some(np.array(data.classes)[split == "test"], 10)
        log.info("Using %d classes to train, %d to validate and %d as unseen: %s.", *counts, unseen)
    if counts[0] < _FEWEST_TRAINING or counts[1] < _FEWEST_VALIDATION or not counts[2]:
        raise InputError(
            f"Zero-shot learning needs {_FEWEST_TRAINING + _FEWEST_VALIDATION} seen classes "
            f"({_FEWEST_TRAINING} to train on and {_FEWEST_VALIDATION} to validate) and an unseen "
            "one, but {} has {}, {} and {}. With fewer, it cannot tell seen from unseen. Add "
            "labelled classes, even ones that you will not ask about.".format(data.name, *counts)
        )
    data = data.with_split(split.tolist())
    left = np.bincount(data.y[~is_test_row(data, seed)], minlength=len(split))
    if len(small := np.flatnonzero((split != "test") & (left < 2))):
        listed = some(f"{data.classes[i]!r} has {left[i]}" for i in small.tolist())
        raise InputError(
            f"Each seen class of {data.name} needs 2 examples besides its test rows, but {listed}. "
            "Add examples, or remove those classes."
        )
    return data


def with_extra_classes(data: Dataset, names: Sequence[str]) -> Dataset:
    """With unseen classes that have no example. Data with no split is then all seen."""
    if not (names := list(dict.fromkeys(names))):
        return data
    index = NameIndex(data.classes)
    if present := [name for name in names if index.find(name) is not None]:
        raise InputError(f"{data.name} already has {some(present)}. Omit it from `extra_classes`.")
    split = data.class_split or _untrained(data) or ["train"] * len(data.classes)
    return replace(
        data,
        examples=lambda: data.x,
        classes=[*data.classes, *names],
        class_split=[*split, *["test"] * len(names)],
        attributes=None,
    )


def _random_split(data: Dataset, seed: int) -> list[str]:
    """With few classes, only one is unseen. Too few are left for the caller to refuse."""
    count = len(data.classes)
    if count >= _FEWEST_TRAINING + _FEWEST_VALIDATION + 2:
        return random_class_split(data, 2, seed)
    return np.where(keyed_bits(seed, np.arange(count)).argsort() == 0, "test", "train").tolist()


def _untrained(data: Dataset) -> list[str]:
    """The split in which classes with only test rows are unseen, if there are any."""
    if data.test is None:
        return []
    trained = np.bincount(data.y[~data.test], minlength=len(data.classes)) > 0
    return [] if trained.all() else np.where(trained, "train", "test").tolist()


def seen_first(data: Dataset) -> np.ndarray:
    """The training, then the validation, then the unseen classes: the order of a run's scores."""
    return np.concatenate([data.class_ids(split) for split in SPLITS])


def marks_test_rows(data: Dataset) -> bool:
    return data.test is not None and any(data.test[~np.isin(data.y, data.class_ids("test"))])


def is_test_row(data: Dataset, seed: int) -> np.ndarray:
    """True for all rows of unseen classes, and for the held-out rows of seen ones.

    Unless the data marks those, a fifth of each seen class is held out.
    """
    unseen = np.isin(data.y, data.class_ids("test"))
    held = data.test if marks_test_rows(data) else hold_out(data.y, _TEST_SHARE, seed)
    return unseen | np.asarray(held)
