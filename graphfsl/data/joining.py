"""Several data sets as one."""

import os
from collections.abc import Callable, Sequence

import numpy as np

from graphfsl.data.dataset import NO_LABEL, Dataset
from graphfsl.data.image_table import refuse_alike_labels, tidy_label
from knowledge.common.errors import InputError


def join(parts: Sequence[Dataset], adapt: Callable[[Dataset], Dataset]) -> Dataset:
    """The parts' rows, each brought into one form by `adapt`. A repeated photo counts once."""
    if len(parts) == 1:
        return adapt(parts[0])
    name = " and ".join(part.name for part in parts)
    labels = np.concatenate(
        [np.array(list(map(tidy_label, part.classes)))[part.y] for part in parts]
    )
    refuse_alike_labels(labels.tolist(), name)
    rows = distinct_rows(parts)
    classes, y = np.unique(labels[rows], return_inverse=True)
    adapted = [adapt(part) for part in parts]
    if len(shapes := {part.x.shape[1:] for part in adapted}) > 1:
        raise InputError(f"{name} hold examples of different shapes: {sorted(shapes)}.")
    hierarchy = sorted({pair for part in parts for pair in part.hierarchy})
    x = np.concatenate([part.x for part in adapted])[rows]
    return Dataset(x, y, classes.tolist(), hierarchy=hierarchy, name=name)


def distinct_rows(parts: Sequence[Dataset]) -> list[int]:
    """Among all the parts' rows, the first of each photo that has a label, or else its first."""
    kept: dict[object, tuple[int, str]] = {}
    rows = ((part, row) for part in parts for row in range(len(part)))
    for number, (part, row) in enumerate(rows):
        photo = os.path.realpath(str(part.files[row])) if part.files else number
        label = tidy_label(part.classes[part.y[row]])
        earlier = kept.setdefault(photo, (number, label))[1]
        if earlier == NO_LABEL:
            kept[photo] = (number, label)
        elif label not in (NO_LABEL, earlier):
            raise InputError(f"{photo} is labelled both {earlier} and {label}. Correct one.")
    return sorted(number for number, _ in kept.values())
