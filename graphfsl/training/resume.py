"""What must hold before a run continues."""

from dataclasses import asdict
from pathlib import Path

from graphfsl.data import Dataset
from graphfsl.data.zero_shot import with_extra_classes
from graphfsl.models import method_options
from graphfsl.pipeline import DataLike, Run
from graphfsl.pipeline.graphs import for_hierarchy, graph_for
from graphfsl.pipeline.requests import resolve_mode
from graphfsl.pipeline.run import read_settings
from graphfsl.runtime.fabric import make_fabric
from graphfsl.training.config import TrainingConfig
from graphfsl.training.record import record_of
from knowledge.common.errors import InputError

_FIXED = ("method", "seed", "split_seed", "task", "batch", "validate_every", "augment")


def reopen(
    folder: Path, config: TrainingConfig, data: DataLike | None
) -> tuple[Run, Dataset, Dataset | None]:
    """The run with its new budget, and the data and base classes that it began with."""
    fabric = make_fabric(config.device, read_settings(folder).precision, together=True)
    run = Run.untrained(folder, fabric)
    settings, record, inputs = run.settings, run.settings.data, run.model.inputs
    zero_shot = settings.problem.learns_zero_shot
    _refuse_changes(run, config)
    budget = {"steps": config.steps, "minutes": config.minutes}
    budget = budget if config.given(*budget) and not zero_shot else {}
    settings.schedule = settings.schedule.model_copy(update=budget | config.given("patience"))

    inputs.confirm(config.encoder, config.image_size)
    dataset, base = inputs.reload(record.source, data, config.root), None
    if zero_shot:
        dataset = with_extra_classes(dataset, list(record.class_split)[len(dataset.classes) :])
    if dataset.class_split is None or (zero_shot and "val" not in dataset.class_split):
        dataset = dataset.with_split([record.class_split.get(c, "test") for c in dataset.classes])
    dataset = for_hierarchy(dataset, settings.method, run.graph, record.split_seed)
    if config.known or record.known_source:
        base = inputs.reload(record.known_source, config.known, config.root)
    now = record_of(run.model, dataset, base, record.drop_small_classes, record.split_seed)
    if any(
        getattr(now, k) != getattr(record, k) for k in ("fingerprint", "known_classes", "test_rows")
    ):
        raise InputError(
            f"{dataset.name} or `known` is not what {folder} was trained on. "
            "Give the same data, or choose another `out`."
        )
    record.source = dataset.source or record.source  # the data may have moved
    if not set(config.extra_classes) <= set(dataset.classes):
        raise InputError(f"{folder} cannot resume with other `extra_classes`. Leave them out.")
    if config.graph is not None and run.graph != graph_for(
        settings.method, config.graph, dataset, (), zero_shot=zero_shot, text=config.text
    ):
        raise InputError(f"{folder} was not trained with this `graph`. Leave it out.")
    return run, dataset, base


def _refuse_changes(run: Run, config: TrainingConfig) -> None:
    settings = run.settings
    stored = settings.model_dump() | settings.data.model_dump() | asdict(settings.problem)
    stored |= settings.schedule.model_dump() | asdict(settings.protocol)
    given = config.given(*_FIXED, "drop_small_classes") | config.protocol
    given |= config.given("steps", "minutes") if settings.problem.learns_zero_shot else {}
    given |= {} if config.precision == "auto" else config.given("precision")
    if config.transductive is not None:
        given["transductive"] = resolve_mode(settings.method, config.transductive)
    options = method_options(settings.method, {**settings.options, **config.options})
    for old, new in ((stored, given), (run.model.options, options)):
        for name, value in new.items():
            if old[name] != value:
                raise InputError(
                    f"{run.folder} was trained with {name} {old[name]}, so it cannot resume with "
                    f"{value}. Leave that option out, or choose another `out`."
                )
