"""What a run remembers of its data, so that it can tell whether it meets the same again."""

import hashlib
from pathlib import PurePath

import numpy as np

from graphfsl.data import Dataset
from graphfsl.data.zero_shot import is_test_row
from graphfsl.pipeline import Pipeline
from graphfsl.pipeline.base_classes import choose_base
from graphfsl.pipeline.settings import DataRecord


def record_of(
    model: Pipeline, data: Dataset, base: Dataset | None, drop_small_classes: bool, split_seed: int
) -> DataRecord:
    inputs, problem = model.inputs, model.method.problem
    assert data.class_split is not None
    class_split = dict(zip(data.classes, data.class_split, strict=True))
    held_out = {name for name, split in class_split.items() if split != "train"}
    names = choose_base(data, held_out, base)
    if problem.task == "zero-shot":
        names += [data.classes[i] for i in data.class_ids("val")]
    return DataRecord(
        source=data.source,
        fingerprint=_fingerprint(data),
        rows=row_digest(data),
        test_rows=held_out_digest(data, split_seed) if problem.learns_zero_shot else None,
        encoder=inputs.name,
        image_size=inputs.image_size,
        image_fit=inputs.image_fit,
        split_seed=split_seed,
        example_shape=data.x.shape[1:],
        class_split=class_split,
        known_classes=names,
        known_source=None if base is None else base.source,
        drop_small_classes=drop_small_classes,
    )


def row_digest(data: Dataset) -> str:
    """Of the rows' classes and file names, which stay the same if images are embedded again."""
    names = [PurePath(path).name for path in data.paths or ()]
    classes = [name for name, count in zip(data.classes, data.counts, strict=True) if count]
    return hashlib.sha256(data.y.tobytes() + repr((classes, names)).encode()).hexdigest()


def held_out_digest(data: Dataset, seed: int) -> str:
    return hashlib.sha256(is_test_row(data, seed).tobytes()).hexdigest()


def _fingerprint(data: Dataset) -> str:
    digest = hashlib.sha256(repr((list(data.classes), list(data.class_split or ()))).encode())
    for values in (data.y, data.x, *((data.weak.y, data.weak.x) if data.weak else ())):
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()
