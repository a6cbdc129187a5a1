"""`evaluate`: from a run or a method's name to its accuracy."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from graphfsl.data import SPLITS, load_dataset
from graphfsl.encoders.pretrained import EncoderLike
from graphfsl.episodes import EpisodeSampler, Protocol
from graphfsl.models import find_method
from graphfsl.training.graphs import GraphLike, check_coarse_labels, for_hierarchy
from graphfsl.training.hardware import make_fabric, precision_of
from graphfsl.training.inputs import DataLike, Inputs
from graphfsl.training.planning import with_class_split
from graphfsl.training.predictor import Predictor
from graphfsl.training.requests import check_request, refuse_for_zero_shot, resolve_task
from graphfsl.training.run import Run
from graphfsl.training.run_data import data_of, with_recorded_split
from graphfsl.training.scoring import score_episodes
from graphfsl.training.team import refuse_different
from graphfsl.training.train import train
from graphfsl.training.zero_shot import evaluate_zero_shot, refuse_relearning, refuse_split
from knowledge.common.errors import InputError, some

log = logging.getLogger("graphfsl")


def evaluate(
    data: DataLike | None = None,
    *,
    run: Run | str | Path | None = None,
    method: str | None = None,
    options: Mapping[str, Any] | None = None,
    encoder: EncoderLike | None = None,
    graph: GraphLike | None = None,
    split: str | None = None,
    episodes: int = 1000,
    transductive: bool | None = None,
    known: DataLike | None = None,
    task: str | None = None,
    text: bool = True,
    root: str | Path | None = None,
    image_size: int | None = None,
    drop_small_classes: bool | None = None,
    batch: int | None = None,
    seed: int = 0,
    split_seed: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    **protocol: Any,
) -> Any:
    """Score a trained `run`, or a `method` that needs no training, on the task that it is for.

    Few-shot episodes give an `Evaluation`, and the zero-shot task a `ZeroShotEvaluation`.
    Given both, it scores the `method` as a baseline, on the data, split and episodes of the `run`.

    Args:
        data: Default: the run's data, or else `glyphs`.
        split: Default: `test`, but all classes of data that neither it nor the run splits.
        options: The method's constructor options.
        encoder: For images. Default: facebook/dinov2-small for image files, else raw pixels.
        known: Classes that may shape priors. Default: the run's, or the data's training split.
        task: Default: the run's or the method's own, or few-shot if episodes are described.
        text: As in `train`, for a zero-shot `method`.
        seed: With the data and protocol, it alone selects the episodes.
        split_seed: For a `method`, splits data that has no split as `train` would.
        **protocol: Fields of `Protocol`, such as `ways=20`. Default: the run's.
    """
    if run is None and method is None:
        raise InputError("Give a trained --run, or a --method that needs no training.")
    if run is not None and split_seed is not None:
        raise InputError("A run keeps the split that it was trained on. Omit --split-seed.")
    for name, value in (("episodes", episodes), ("batch", batch)):
        if value is not None and value < 1:
            raise InputError(f"--{name} must be at least 1, not {value}.")
    fabric = make_fabric(device, precision, together=True)
    if run is not None and method is not None:
        rival, run = Run.load(run.folder if isinstance(run, Run) else run), None
        settings, traits = rival.settings, find_method(method).traits
        if encoder is None and settings.encoder == "pixels":
            encoder, image_size = "pixels", image_size or settings.data.image_size
        data = data_of(rival, data, root, encoder, image_size, fabric)
        if task is None and not any(protocol.values()):
            task = settings.problem.task if settings.problem.task in traits.tasks else None
        if resolve_task(method, task) == "zero-shot":
            graph, split_seed = graph or rival.graph, settings.data.split_seed
        else:
            protocol = asdict(settings.protocol.changed(**protocol))
            drop_small_classes = drop_small_classes or settings.data.drop_small_classes
            if transductive is None:
                transductive = settings.problem.transductive and traits.transductive
    if method is not None and resolve_task(method, task) == "zero-shot":
        refuse_for_zero_shot(transductive=transductive, known=known, **protocol)
        refuse_split(split)
        if not find_method(method).traits.works_untrained:
            raise InputError(
                f"{method} has weights to learn. Run graphfsl train first, then give its --run."
            )
        dataset = load_dataset("glyphs" if data is None else data, root=root, image_size=image_size)
        given: dict[str, Any] = {"options": options, "graph": graph, "seed": seed, "text": text}
        given |= {"encoder": encoder, "image_size": image_size, "split_seed": split_seed}
        given |= {"device": device, "precision": precision}
        with tempfile.TemporaryDirectory() as out:
            run = train(dataset, method=method, task="zero-shot", out=out, **given)
        inputs = Inputs.of_run(run.settings, encoder, image_size, fabric)
        return evaluate_zero_shot(run, inputs.adapt(dataset), fabric)
    if run is not None:
        predictor = Predictor.from_run(run, fabric, options, transductive, encoder, image_size)
        assert predictor.run is not None
        settings = predictor.run.settings
        dataset = predictor.inputs.reload(settings.data.source, data, root)
        episodic = any(protocol.values()) and "few-shot" in predictor.model.method.traits.tasks
        task = task or ("few-shot" if episodic else settings.problem.task)
        if resolve_task(settings.method, task) == "zero-shot":
            refuse_for_zero_shot(transductive=transductive, known=known, **protocol)
            refuse_split(split)
            refuse_relearning(predictor, graph, dataset)
            return evaluate_zero_shot(predictor.run, dataset, fabric)
        dataset = with_recorded_split(dataset, predictor.run)
        predictor.choose_graph(graph, dataset, dataset.classes)
        dataset = for_hierarchy(dataset, settings.method, predictor.graph, settings.data.split_seed)
        sizes, seen = settings.protocol.changed(**protocol), settings.problem.task == "zero-shot"
        parts = ("train", "val") if seen else ("train",)
        trained = {name for name, part in settings.data.class_split.items() if part in parts}
        drop = (
            settings.data.drop_small_classes if drop_small_classes is None else drop_small_classes
        )
    else:
        dataset = load_dataset("glyphs" if data is None else data, root=root, image_size=image_size)
        inputs = Inputs.choose(dataset, encoder, image_size, fabric, others=[known])
        dataset, sizes = inputs.adapt(dataset), Protocol().changed(**protocol)
        if split in SPLITS or (split is None and split_seed is not None):
            dataset = with_class_split(dataset, sizes, split_seed or 0)
        trained, drop = set(), bool(drop_small_classes)
    split = split or "test"
    if dataset.class_split is None and split == "test":
        split = "all"
    sampler = EpisodeSampler(dataset, sizes, split=split, seed=seed, drop_small_classes=drop)
    if method is not None:
        problem = {"ways": sizes.ways, "shots": sizes.labelled_shots, "seed": seed}
        predictor = Predictor.from_method(method, options, transductive, inputs, dataset, **problem)
        predictor.choose_graph(graph, dataset, dataset.classes)
    check_coarse_labels(dataset, predictor.method, strict=False)
    check_request(predictor.method, predictor.model.method, sizes)

    evaluated = [dataset.classes[i] for i in dataset.class_ids(split)]
    if learnt := [name for name in evaluated if name in trained]:
        log.warning("The run trained on these classes, which flatters it: %s", some(learnt))
    predictor.inform(dataset, evaluated, known, root)
    sampler.relate(predictor.graph, predictor.known)
    levelled = predictor.model.method.traits.hierarchy != "none"
    report = {
        "method": predictor.method,
        "data": dataset.name,
        "split": split,
        "episodes": episodes,
        **asdict(sizes),
        "transductive": predictor.model.method.problem.transductive,
        "task": "few-shot",
        "classes": len(sampler.class_ids),
        "classes_trained_on": len(learnt),
        "known_classes": len(predictor.known),
        "graph": predictor.graph and predictor.graph.origins,
        **({"weak_examples": len(dataset.weak)} if dataset.weak and levelled else {}),
        "encoder": predictor.inputs.name or predictor.inputs.encoder,
        "options": predictor.options,
        "seed": seed,
        "precision": precision_of(fabric),
    }
    refuse_different(fabric, (report, batch, predictor.run and predictor.run.settings))
    scored = score_episodes(predictor.model, sampler, episodes, batch, fabric)
    return replace(scored, protocol=report | scored.protocol)
