"""`train`: from data and a method's name to a run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphfsl.data import Dataset, load_dataset
from graphfsl.data.splits import with_class_split
from graphfsl.data.zero_shot import with_extra_classes, with_zero_shot_split
from graphfsl.episodes import EpisodeSampler, Protocol
from graphfsl.models import find_method, method_options
from graphfsl.models.stages import trainable
from graphfsl.pipeline import DataLike, Inputs, Pipeline, Run
from graphfsl.pipeline.graphs import check_coarse_labels, for_hierarchy, graph_for
from graphfsl.pipeline.requests import (
    check_request,
    refuse_for_zero_shot,
    resolve_mode,
    resolve_task,
)
from graphfsl.pipeline.run import is_run, refuse_to_overwrite
from graphfsl.pipeline.settings import Settings
from graphfsl.runtime.distributed import refuse_different
from graphfsl.runtime.fabric import make_fabric, precision_of
from graphfsl.training.config import TrainingConfig
from graphfsl.training.few_shot_data import FewShotDataModule
from graphfsl.training.record import record_of
from graphfsl.training.resume import reopen
from graphfsl.training.trainer import DataModule, Trainer
from graphfsl.training.zero_shot_data import zero_shot_data_modules
from knowledge.common.errors import InputError, log
from knowledge.descriptions import descriptions


def train(data: DataLike | None = None, *, out: str | Path, **keywords: Any) -> Run:
    """Train a `method` on the training classes of `data`, and write the run to `out`.

    Args:
        data: Default: `glyphs`.
        **keywords: The fields of `TrainingConfig`, which are the command's options.
    """
    config, folder = TrainingConfig.of(keywords), Path(out)
    resuming = config.resume and is_run(folder)
    run, dataset, base = (reopen if resuming else _begin)(folder, config, data)
    modules: Sequence[DataModule] = (
        zero_shot_data_modules(run, dataset)
        if run.settings.problem.learns_zero_shot
        else [FewShotDataModule(run, dataset, base)]
    )
    refuse_different(run.model.fabric, run.settings.model_dump(exclude={"data": {"fingerprint"}}))
    if not resuming and run.model.fabric.is_global_zero:
        run.create()
    Trainer(run, modules).fit()
    return run


def _begin(
    folder: Path, config: TrainingConfig, data: DataLike | None
) -> tuple[Run, Dataset, Dataset | None]:
    """A new run, its data and the data of its base classes."""
    refuse_to_overwrite(folder)
    if (method := config.method) is None:
        raise InputError(f"Give a `method`: there is no run in {folder} to take it from.")
    options, kind = method_options(method, config.options), find_method(method)
    task = resolve_task(method, config.task)
    zero_shot = kind.traits.learns_zero_shot(task)
    if task == "zero-shot":
        refuse_for_zero_shot(**config.given("transductive", "known", "batch"), **config.protocol)
    elif config.extra_classes:
        raise InputError("Few-shot methods take `extra_classes` in predict, not in train.")
    elif zero_shot and config.known is not None:
        raise InputError(f"{method} knows only the classes that it trains on. Omit `known`.")
    fabric = make_fabric(config.device, config.precision, together=True)
    sizes, transductive = Protocol(**config.protocol), resolve_mode(method, config.transductive)
    training = config.training_protocol(sizes, transductive)

    dataset, seed = config.load(data), config.split_seed
    if zero_shot:
        dataset = with_zero_shot_split(with_extra_classes(dataset, config.extra_classes), seed)
    dataset = with_class_split(dataset, sizes.ways, seed)
    check_coarse_labels(dataset, method, strict=False)
    base = None if config.known is None else load_dataset(config.known, root=config.root)
    names = list(dict.fromkeys([*dataset.classes, *(base.classes if base else ())]))
    graph = graph_for(method, config.graph, dataset, names, zero_shot=zero_shot, text=config.text)
    dataset = for_hierarchy(dataset, method, graph, seed)
    if not zero_shot:
        _check_sizes(dataset, training, sizes, config.drop_small_classes)

    wishes = (config.encoder, config.image_size, fabric)
    inputs = Inputs.choose(dataset, *wishes, kind.traits.trains_encoder, others=[base])
    dataset = inputs.adapt(dataset)
    problem: dict[str, Any] = {"ways": sizes.ways, "shots": sizes.labelled_shots, "task": task}
    problem |= {"transductive": transductive, "classes": len(dataset.classes) * zero_shot}
    problem |= {"known_classes": len(dataset.class_ids("train")), "seed": config.seed}
    if graph is not None and (zero_shot or kind.traits.needs_class_vectors):
        problem["vector_channels"] = descriptions(graph, dataset.classes).shape[1]
    model = Pipeline(method, options, inputs, dataset.x.shape[1:], **problem).to(fabric.device)
    model.graph = graph
    if trainable(model.encoder) and not model.method.traits.trains_encoder:
        raise InputError(f"{method} cannot train {inputs.encoder}. Give a pretrained `encoder`.")
    if config.augment and not trainable(model.encoder):
        raise InputError("`augment` is for an encoder that trains, such as conv4. Omit it.")
    if task == "few-shot":
        check_request(method, model.method, sizes)
    base = base and inputs.load(config.known, config.root)
    settings = Settings(
        method=method,
        options=options,
        problem=model.method.problem,
        encoder=inputs.encoder,
        protocol=sizes,
        training_protocol=training,
        schedule=config.schedule(training, kind.default_steps, zero_shot),
        precision=precision_of(fabric),
        data=record_of(model, dataset, base, config.drop_small_classes, seed),
        has_graph=graph is not None,
    )
    return Run(folder, settings, model), dataset, base


def _check_sizes(data: Dataset, training: Protocol, testing: Protocol, drop_small: bool) -> None:
    """Refuse small classes before any image is decoded."""
    if not drop_small:
        EpisodeSampler(data, training, split="train")
    if len(data.class_ids("test")):
        try:
            EpisodeSampler(data, testing, split="test", drop_small_classes=drop_small)
        except InputError as error:
            log.warning("Evaluating this run will need other options. %s", error)
