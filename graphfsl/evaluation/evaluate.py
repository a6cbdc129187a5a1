"""`evaluate`: from a run or a method's name to its accuracy."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphfsl.data import SPLITS, Dataset
from graphfsl.data.splits import with_class_split
from graphfsl.episodes import Protocol
from graphfsl.evaluation.few_shot import evaluate_few_shot, sampler_for
from graphfsl.evaluation.zero_shot import evaluate_zero_shot, refuse_relearning
from graphfsl.models import find_method
from graphfsl.pipeline import DataLike, Inputs, Pipeline, Run
from graphfsl.pipeline.graphs import for_hierarchy
from graphfsl.pipeline.inputs import reread
from graphfsl.pipeline.requests import refuse_for_zero_shot, resolve_task
from graphfsl.runtime.distributed import refuse_different
from graphfsl.runtime.fabric import make_fabric
from graphfsl.training.config import Config, EvaluationConfig
from graphfsl.training.train import train
from knowledge.common.errors import InputError, some


def evaluate(
    data: DataLike | None = None, *, run: Run | str | Path | None = None, **keywords: Any
) -> Any:
    """Score a trained `run`, or a `method` that needs no training, on the task that it is for.

    Few-shot episodes give an `Evaluation`, and the zero-shot task a `ZeroShotEvaluation`.
    Given both, it scores the `method` as a baseline, on the data, split and episodes of the `run`.

    Args:
        data: Default: the run's data, or else `glyphs`.
        **keywords: The fields of `EvaluationConfig`. Episodes are by default like the run's.
    """
    config = EvaluationConfig.of(keywords)
    if run is not None and config.given("split_seed"):
        raise InputError("A run keeps the split that it was trained on. Omit `split_seed`.")
    fabric = make_fabric(config.device, config.precision, together=True)
    if config.method is None:
        if run is None:
            raise InputError("Give a trained `run`, or a `method` that needs no training.")
        run = Run.load(run, options=config.options, transductive=config.transductive, fabric=fabric)
        return _of_run(run, data, config)
    if run is not None:
        data = _follow(Run.load(run, fabric=fabric), config.method, data, config)
    if resolve_task(config.method, config.task) == "zero-shot":
        return _of_zero_shot_method(config.method, data, config)

    dataset, sizes = config.load(data), Protocol(**config.protocol)
    wishes = (config.encoder, config.image_size, fabric)
    inputs = Inputs.choose(dataset, *wishes, others=[config.known])
    dataset = inputs.adapt(dataset)
    if config.split in SPLITS or (config.split is None and config.given("split_seed")):
        dataset = with_class_split(dataset, sizes.ways, config.split_seed)
    sampler = sampler_for(dataset, sizes, config)
    problem: dict[str, Any] = {
        "ways": sizes.ways,
        "shots": sizes.labelled_shots,
        "seed": config.seed,
    }
    problem["transductive"] = config.transductive
    model = Pipeline.without_training(config.method, config.options, inputs, dataset, **problem)
    model.choose_graph(config.graph, dataset, dataset.classes)
    return evaluate_few_shot(model, sampler, config)


def _of_run(run: Run, data: DataLike | None, config: EvaluationConfig) -> Any:
    model, settings = run.model, run.settings
    refuse_different(model.fabric, settings)
    model.inputs.confirm(config.encoder, config.image_size)
    dataset = model.inputs.reload(settings.data.source, data, config.root)
    episodic = any(config.protocol.values()) and "few-shot" in model.method.traits.tasks
    task = config.task or ("few-shot" if episodic else settings.problem.task)
    if resolve_task(model.name, task) == "zero-shot":
        _refuse_episodes(config)
        refuse_relearning(run, config.graph, dataset)
        return evaluate_zero_shot(run, dataset)
    model.choose_graph(config.graph, dataset, dataset.classes)
    dataset = _with_recorded_split(dataset, run)
    if not config.given("drop_small_classes"):
        config.drop_small_classes = settings.data.drop_small_classes
    sampler = sampler_for(dataset, settings.protocol.changed(**config.protocol), config)
    return evaluate_few_shot(model, sampler, config)


def _of_zero_shot_method(method: str, data: DataLike | None, config: EvaluationConfig) -> Any:
    _refuse_episodes(config)
    if not find_method(method).traits.works_untrained:
        raise InputError(
            f"{method} has weights to learn. Run `graphfsl.train` first, then give its `run`."
        )
    given = config.given(*Config.model_fields.keys() - {"batch", "protocol"})
    dataset = config.load(data)
    with tempfile.TemporaryDirectory() as out:
        run = train(dataset, out=out, **given | {"task": "zero-shot"})
    return evaluate_zero_shot(run, run.model.inputs.adapt(dataset))


def _refuse_episodes(config: EvaluationConfig) -> None:
    refuse_for_zero_shot(**config.given("transductive", "known"), **config.protocol)
    if config.split not in (None, "test"):
        raise InputError(
            "A zero-shot model is fitted on its validation classes too, so only `split='test'` is "
            "fair. train prints its validation scores, and run.json keeps them."
        )


def _follow(run: Run, method: str, data: DataLike | None, config: EvaluationConfig) -> Dataset:
    """Sets `config` to the run's task, and returns its data for a baseline `method`."""
    settings, record, traits = run.settings, run.settings.data, find_method(method).traits
    if config.encoder is None and settings.encoder == "pixels":
        config.encoder, config.image_size = "pixels", config.image_size or record.image_size
    dataset = reread(record.source, data, config.root, config.image_size)
    if config.encoder is None and settings.encoder == "identity":
        run.model.inputs.confirm(None, config.image_size)
        dataset = run.model.inputs.adapt(dataset)
    if config.task is None and not any(config.protocol.values()):
        config.task = settings.problem.task if settings.problem.task in traits.tasks else None
    if resolve_task(method, config.task) == "zero-shot":
        config.graph, config.split_seed = config.graph or run.graph, record.split_seed
    else:
        config.protocol = asdict(settings.protocol.changed(**config.protocol))
        config.drop_small_classes |= record.drop_small_classes
        if config.transductive is None:
            config.transductive = settings.problem.transductive and traits.transductive
    return _with_recorded_split(dataset, run)


def _with_recorded_split(data: Dataset, run: Run) -> Dataset:
    """Unsplit data that the run was trained on gets the run's split; new classes are tested."""
    record = run.settings.data
    same_source = data.source is not None and data.source == record.source
    added = set(data.classes) - set(record.class_split)
    lost = set(record.class_split) - set(data.classes)
    if data.class_split is None and same_source and added and lost:
        raise InputError(
            f"Since training, {data.name} has lost the classes {some(sorted(lost))} and gained "
            f"{some(sorted(added))}. A renamed training class would be tested: restore the names."
        )
    if data.class_split is None and (same_source or not (added or lost)):
        data = data.with_split([record.class_split.get(name, "test") for name in data.classes])
    return for_hierarchy(data, run.model.name, run.model.graph, record.split_seed)
