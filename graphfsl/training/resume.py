"""What must hold before a run continues."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphfsl.data import Dataset
from graphfsl.data.zero_shot import with_extra_classes
from graphfsl.models import method_options
from graphfsl.training.graphs import for_hierarchy
from graphfsl.training.inputs import DataLike, Inputs
from graphfsl.training.record import record_of
from graphfsl.training.run import Run
from knowledge.common.errors import InputError


def refuse_changes(run: Run, given: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    settings = run.settings
    stored = settings.model_dump() | settings.schedule.model_dump() | asdict(settings.protocol)
    stored |= {name: getattr(settings.problem, name) for name in ("seed", "transductive", "task")}
    stored |= settings.data.model_dump(include={"drop_small_classes", "split_seed"})
    before = method_options(settings.method, settings.options)
    after = method_options(settings.method, {**settings.options, **options})
    changes = [(name, stored.get(name), value) for name, value in given.items()]
    for name, old, new in [*changes, *((name, before[name], after[name]) for name in options)]:
        if old != new:
            raise InputError(
                f"{run.folder} was trained with {name} {old}, so it cannot resume with {new}. "
                "Leave that option out, or choose another --out."
            )


def same_data(
    run: Run, inputs: Inputs, data: DataLike | None, root: str | Path | None, known: DataLike | None
) -> tuple[Dataset, Dataset | None]:
    """The data and known classes that the run began with."""
    record, problem = run.settings.data, run.settings.problem
    dataset = inputs.reload(record.source, data, root)
    if problem.classes:
        extra = list(record.class_split)[len(dataset.classes) :]
        dataset = with_extra_classes(dataset, extra)
    if dataset.class_split is None or (problem.classes and "val" not in dataset.class_split):
        dataset = dataset.with_split([record.class_split.get(c, "test") for c in dataset.classes])
    dataset = for_hierarchy(dataset, run.settings.method, run.graph, record.split_seed)
    others = (
        inputs.reload(record.known_source, known, root) if known or record.known_source else None
    )
    now = record_of(dataset, others, inputs, record.drop_small_classes, problem, record.split_seed)
    if any(
        getattr(now, k) != getattr(record, k) for k in ("fingerprint", "known_classes", "test_rows")
    ):
        raise InputError(
            f"{dataset.name} or --known is not what {run.folder} was trained on. "
            "Give the same data, or choose another --out."
        )
    record.source = dataset.source or record.source  # the data may have moved
    return dataset, others
