"""`train`: from data and a method's name to a run folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning_fabric import Fabric

from graphfsl.data import Dataset, load_dataset
from graphfsl.data.zero_shot import with_extra_classes, with_zero_shot_split
from graphfsl.encoders.pretrained import EncoderLike
from graphfsl.episodes import Protocol
from graphfsl.models import find_method, method_options
from graphfsl.models.stages import trainable
from graphfsl.training.fit import Fit
from graphfsl.training.graphs import GraphLike, check_coarse_labels, for_hierarchy, graph_for
from graphfsl.training.hardware import make_fabric, precision_of
from graphfsl.training.inputs import DataLike, Inputs
from graphfsl.training.material import Material
from graphfsl.training.model import Model
from graphfsl.training.planning import (
    check_sizes,
    make_schedule,
    only_given,
    training_protocol,
    with_class_split,
)
from graphfsl.training.record import record_of
from graphfsl.training.requests import (
    check_request,
    refuse_for_zero_shot,
    resolve_mode,
    resolve_task,
)
from graphfsl.training.resume import refuse_changes, same_data
from graphfsl.training.run import (
    Run,
    is_run,
    read_graph,
    read_settings,
    refuse_to_overwrite,
    untrained_model,
)
from graphfsl.training.scoring import episodes_per_batch
from graphfsl.training.settings import Settings
from graphfsl.training.team import refuse_different
from graphfsl.training.zero_shot_material import SeenClasses, zero_shot_materials
from knowledge.common.errors import InputError
from knowledge.descriptions import descriptions

_ZERO_SHOT_VALIDATE_EVERY = 100
_INSTANCES_PER_STEP = 160


def train(
    data: DataLike | None = None,
    *,
    method: str | None = None,
    out: str | Path,
    options: Mapping[str, Any] | None = None,
    encoder: EncoderLike | None = None,
    graph: GraphLike | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    batch: int | None = None,
    validate_every: int | None = None,
    patience: int | None = None,
    augment: bool | None = None,
    resume: bool = False,
    transductive: bool | None = None,
    known: DataLike | None = None,
    task: str | None = None,
    text: bool = True,
    extra_classes: Sequence[str] = (),
    root: str | Path | None = None,
    image_size: int | None = None,
    drop_small_classes: bool | None = None,
    seed: int | None = None,
    split_seed: int | None = None,
    device: str = "auto",
    precision: str | None = None,
    **protocol: Any,
) -> Run:
    """Train `method` on the training classes of `data`, and write the run to `out`.

    Args:
        data: Default: `glyphs`. Data with no split is split by class with `split_seed`.
        options: The method's constructor options.
        encoder: For images. Default: `conv4` if the method trains encoders, or else DINOv2.
        steps: The budget in steps, counted from the run's start. Default: the method's own.
        minutes: The budget in minutes of training and validation, counted likewise.
        augment: Distort the training images a little, if the encoder trains.
        resume: Continue the run in `out`. Arguments that are left out come from that run, and
            only the budget, the patience and the device may differ from it.
        extra_classes: For the zero-shot task, unseen classes of which there is no example.
        text: Whether a text encoder may describe classes for which there are no vectors.
        seed: Draws the first weights and the episodes, but never the split.
        **protocol: Fields of `Protocol`, such as `ways=20`.
    """
    folder = Path(out)
    budget = only_given(steps=steps, minutes=minutes)
    pacing = only_given(
        batch=batch, validate_every=validate_every, patience=patience, augment=augment
    )
    if resume and is_run(folder):
        settings = read_settings(folder)
        run = Run(folder, settings, untrained_model(settings), read_graph(folder, settings))
        zero_shot = settings.problem.classes > 0
        fixed = only_given(method=method, seed=seed, split_seed=split_seed, task=task)
        fixed |= only_given(batch=batch, validate_every=validate_every, augment=augment, **protocol)
        fixed |= only_given(precision=None if precision == "auto" else precision)
        fixed |= only_given(drop_small_classes=drop_small_classes)
        if transductive is not None:
            fixed["transductive"] = resolve_mode(settings.method, transductive)
        refuse_changes(run, fixed | (budget if zero_shot else {}), options or {})
        unlimited = {"steps": None, "minutes": None} if budget and not zero_shot else {}
        settings.schedule = make_schedule(
            settings.schedule.model_dump() | unlimited | budget | pacing
        )
        fabric = make_fabric(device, settings.precision, together=True)
        inputs = Inputs.of_run(settings, encoder, image_size, fabric)
        dataset, others = same_data(run, inputs, data, root, known)
        if not set(extra_classes) <= set(dataset.classes):
            raise InputError(f"{folder} cannot resume with another --extra-class. Leave it out.")
        if graph is not None and run.graph != graph_for(
            settings.method, graph, dataset, (), zero_shot=zero_shot, text=text
        ):
            raise InputError(f"{folder} was not trained with this --graph. Leave it out.")
        refuse_different(fabric, (settings.schedule, settings.outcome))
        Fit(run, _materials(run, dataset, others, fabric), fabric)()
        return run

    refuse_to_overwrite(folder)
    if method is None:
        raise InputError(f"Give a --method: there is no run in {folder} to take it from.")
    options, seed, kind = method_options(method, options), seed or 0, find_method(method)
    task, split_seed = resolve_task(method, task), split_seed or 0
    fabric = make_fabric(device, precision or "auto", together=True)
    zero_shot = kind.traits.learns_zero_shot(task)
    if task == "zero-shot":
        refuse_for_zero_shot(transductive=transductive, known=known, batch=batch, **protocol)
    elif extra_classes:
        raise InputError("Few-shot methods take --extra-class in predict, not in train.")
    elif zero_shot and known is not None:
        raise InputError(f"{method} knows only the classes that it trains on. Omit --known.")
    sizes, mode = Protocol().changed(**protocol), resolve_mode(method, transductive)
    training = training_protocol(sizes, mode, protocol)
    defaults = {"batch": episodes_per_batch(training, _INSTANCES_PER_STEP)}
    defaults |= {"validate_every": _ZERO_SHOT_VALIDATE_EVERY} if zero_shot else {}
    schedule = make_schedule(defaults | (budget or {"steps": kind.default_steps}) | pacing)
    dataset = load_dataset("glyphs" if data is None else data, root=root, image_size=image_size)
    dataset = (
        with_zero_shot_split(with_extra_classes(dataset, extra_classes), split_seed)
        if zero_shot
        else with_class_split(dataset, sizes, split_seed)
    )
    check_coarse_labels(dataset, method, strict=False)
    others = None if known is None else load_dataset(known, root=root)
    names = list(dict.fromkeys([*dataset.classes, *(others.classes if others else ())]))
    knowledge = graph_for(method, graph, dataset, names, zero_shot=zero_shot, text=text)
    dataset = for_hierarchy(dataset, method, knowledge, split_seed)
    if not zero_shot:
        check_sizes(dataset, training, sizes, bool(drop_small_classes))

    trains_encoder = kind.traits.trains_encoder
    inputs = Inputs.choose(
        dataset, encoder, image_size, fabric, trains_encoder=trains_encoder, others=[others]
    )
    dataset = inputs.adapt(dataset)
    problem: dict[str, Any] = {"ways": sizes.ways, "shots": sizes.labelled_shots, "seed": seed}
    problem |= {"transductive": mode, "task": task, "classes": len(dataset.classes) * zero_shot}
    problem["known_classes"] = len(dataset.class_ids("train"))
    if knowledge is not None and (zero_shot or kind.traits.needs_class_vectors):
        problem["vector_channels"] = descriptions(knowledge, dataset.classes).shape[1]
    model = Model(method, options, inputs.encoder, dataset.x.shape[1:], **problem)
    inputs.image_size = inputs.image_size or model.image_size
    if trainable(model.encoder) and not model.method.traits.trains_encoder:
        raise InputError(f"{method} cannot train {inputs.encoder}. Give a pretrained --encoder.")
    if augment and not trainable(model.encoder):
        raise InputError("--augment is for an encoder that trains, such as conv4. Omit it.")
    if task == "few-shot":
        check_request(method, model.method, sizes)
    others = None if known is None else inputs.load(known, root)
    settings = Settings(
        method=method,
        options=options,
        problem=model.method.problem,
        encoder=inputs.encoder,
        protocol=sizes,
        training_protocol=training,
        schedule=schedule,
        precision=precision_of(fabric),
        data=record_of(
            dataset, others, inputs, bool(drop_small_classes), model.method.problem, split_seed
        ),
        has_graph=knowledge is not None,
    )
    run = Run(folder, settings, model, knowledge)
    materials = _materials(run, dataset, others, fabric)
    refuse_different(fabric, settings.model_dump(exclude={"data": {"fingerprint"}}))
    if fabric.is_global_zero:
        run.create()
    Fit(run, materials, fabric)()
    return run


def _materials(
    run: Run, data: Dataset, known: Dataset | None, fabric: Fabric
) -> Sequence[Material | SeenClasses]:
    if run.settings.problem.classes:
        return zero_shot_materials(run, data, fabric)
    return [Material(run, data, known, fabric)]
