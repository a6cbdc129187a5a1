"""`evaluate`: from a run or a method's name to its accuracy."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphfsl.data import Dataset, load_dataset
from graphfsl.data.sources import BUILT_IN
from graphfsl.episodes import EpisodeSampler, Protocol
from graphfsl.models import ClosedForm, method_options
from graphfsl.models.stages import trainable
from graphfsl.training.hardware import make_fabric, precision_of
from graphfsl.training.metrics import Evaluation
from graphfsl.training.model import Model, known_class_ids, known_examples
from graphfsl.training.requests import DataLike, check_request, reload_data, resolve_mode
from graphfsl.training.run import Run
from graphfsl.training.scoring import score_episodes
from knowledge.common.errors import InputError, some

log = logging.getLogger("graphfsl")


def evaluate(
    data: DataLike | None = None,
    *,
    run: Run | str | Path | None = None,
    method: str | None = None,
    options: Mapping[str, Any] | None = None,
    encoder: str | None = None,
    split: str = "test",
    episodes: int = 1000,
    transductive: bool | None = None,
    known: DataLike | None = None,
    task: str | None = None,
    root: str | Path | None = None,
    image_size: int | None = None,
    drop_small_classes: bool | None = None,
    batch: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    **protocol: Any,
) -> Evaluation:
    """Score a trained `run`, or a `method` that needs no training, on few-shot episodes.

    Args:
        data: Default: the run's data, or else `glyphs`. Data with no split is evaluated whole.
        options: The method's constructor options.
        known: Classes that may shape centring. Default: the run's, or the data's training split.
        seed: With the data and protocol, it alone selects the episodes.
        **protocol: Fields of `Protocol`, such as `ways=20`. Default: the run's.
    """
    if (run is None) == (method is None):
        raise InputError("Give either --run (a trained run) or --method, and not both.")
    for name, value in (("episodes", episodes), ("batch", batch)):
        if value is not None and value < 1:
            raise InputError(f"--{name} must be at least 1, not {value}.")
    fabric = make_fabric(device, precision)
    trained = None
    if run is not None:
        trained = _open(run, options, transductive, encoder, image_size)
        settings, model = trained.settings, trained.model
        method, encoder, options = (
            settings.method,
            settings.encoder,
            {**settings.options, **(options or {})},
        )
        dataset = _with_recorded_split(reload_data(data, root, settings), trained)
        sizes = settings.protocol.changed(**protocol)
        if drop_small_classes is None:
            drop_small_classes = settings.data.drop_small_classes
    else:
        dataset = load_dataset("glyphs" if data is None else data, root=root, image_size=image_size)
        sizes = Protocol().changed(**protocol)
    assert method is not None
    options = method_options(method, options)
    if dataset.class_split is None and split == "test":
        split = "all"
    sampler = EpisodeSampler(
        dataset, sizes, split=split, seed=seed, drop_small_classes=bool(drop_small_classes)
    )
    if trained is None:
        shape, mode = dataset.x.shape[1:], resolve_mode(method, transductive)
        encoder = encoder or ("identity" if len(shape) == 1 else "pixels")
        model = Model(
            method,
            options,
            encoder,
            shape,
            ways=sizes.ways,
            shots=sizes.shots,
            transductive=mode,
            seed=seed,
        )
        if trainable(model):
            raise InputError(
                f"{method} with the {encoder} encoder has weights to learn. "
                "Run graphfsl train first, then evaluate with --run."
            )
    check_request(method, model.method, sizes, task)
    model.to(fabric.device)

    evaluated = {dataset.classes[i] for i in dataset.class_ids(split)}
    seen = evaluated & set(trained.settings.data.known_classes if trained else ())
    learnt = {
        c for c in evaluated if trained and trained.settings.data.class_split.get(c) == "train"
    }
    if learnt:
        log.warning(
            "The run trained on these classes, so their scores flatter it: %s", some(sorted(learnt))
        )
    closed_forms = [s for s in model.method.stages(model.encoder) if isinstance(s, ClosedForm)]
    if known is not None and not closed_forms:
        log.info("This %s does not use --known.", method)
    if closed_forms and (trained is None or known is not None or seen):
        source, class_ids = _known_classes(known, root, trained, dataset, evaluated, model)
        for stage in closed_forms:
            with torch.no_grad():
                stage.solve(known_examples(model, source, class_ids, fabric))

    scored = score_episodes(model, sampler, episodes, batch, fabric)
    report = {
        "method": method,
        "data": dataset.name,
        "split": split,
        "episodes": episodes,
        **asdict(sizes),
        "transductive": model.method.problem.transductive,
        "task": "few-shot",
        "classes": len(sampler.class_ids),
        "classes_trained_on": len(learnt),
        "encoder": encoder,
        "options": options,
        "seed": seed,
        "precision": precision_of(fabric),
    }
    return replace(scored, protocol=report | scored.protocol)


def _known_classes(
    known: DataLike | None,
    root: str | Path | None,
    run: Run | None,
    data: Dataset,
    evaluated: set[str],
    model: Model,
) -> tuple[Dataset, np.ndarray]:
    """Those of `known`, or the run's, or the data's training classes; never an evaluated one."""
    if known is not None:
        others = load_dataset(known, root=root, image_size=model.image_size)
        return others, known_class_ids(others, data, evaluated)
    if run is None:
        return data, known_class_ids(None, data, evaluated)
    record = run.settings.data
    wanted = set(record.known_classes) - evaluated
    if not wanted <= set(data.classes):
        source = record.known_source or record.source or {}
        if not source or not (source["data"] in BUILT_IN or Path(source["data"]).exists()):
            raise InputError(
                "Some of these classes are among the run's known classes, and its data is not at "
                "hand to leave them out. Give that data as --known."
            )
        data = load_dataset(source["data"], root=source.get("root"), image_size=model.image_size)
    return data, np.flatnonzero(np.isin(data.classes, list(wanted)))


def _open(
    run: Run | str | Path,
    options: Mapping[str, Any] | None,
    transductive: bool | None,
    encoder: str | None,
    image_size: int | None,
) -> Run:
    """A fresh copy from disk, so that evaluation changes nothing in the caller's model."""
    opened = Run.load(
        run.folder if isinstance(run, Run) else run, options=options, transductive=transductive
    )
    if encoder not in (None, opened.settings.encoder) or image_size not in (
        None,
        opened.model.image_size,
    ):
        raise InputError(
            "A run has its own encoder and image size. Omit --encoder and --image-size."
        )
    if not opened.settings.outcome.finished:
        log.warning("%s did not finish training. Continue it with --resume.", opened.folder)
    return opened


def _with_recorded_split(data: Dataset, run: Run) -> Dataset:
    """Unsplit data that the run was trained on gets the run's split; new classes are tested."""
    record = run.settings.data
    same_source = data.source is not None and data.source == record.source
    added, lost = (
        set(data.classes) - set(record.class_split),
        set(record.class_split) - set(data.classes),
    )
    if data.class_split is None and same_source and added and lost:
        raise InputError(
            f"Since training, {data.name} has lost the classes {some(sorted(lost))} and gained "
            f"{some(sorted(added))}. A renamed training class would be tested: restore the names."
        )
    if data.class_split is None and (same_source or set(data.classes) == set(record.class_split)):
        return data.with_split([record.class_split.get(name, "test") for name in data.classes])
    return data
