"""A run's data again, with the split that it was trained on."""

from pathlib import Path

from lightning_fabric import Fabric

from graphfsl.data import Dataset
from graphfsl.encoders.pretrained import EncoderLike
from graphfsl.training.graphs import for_hierarchy
from graphfsl.training.inputs import DataLike, Inputs, reread
from graphfsl.training.run import Run
from knowledge.common.errors import InputError, some


def data_of(
    run: Run,
    data: DataLike | None,
    root: str | Path | None,
    encoder: EncoderLike | None,
    image_size: int | None,
    fabric: Fabric,
) -> Dataset:
    """The run's examples and split, as its own features unless another `encoder` is asked for."""
    settings, record = run.settings, run.settings.data
    dataset = reread(record.source, data, root, image_size)
    if encoder is None and settings.encoder == "identity":
        dataset = Inputs.of_run(settings, None, image_size, fabric).adapt(dataset)
    dataset = with_recorded_split(dataset, run)
    return for_hierarchy(dataset, settings.method, run.graph, record.split_seed)


def with_recorded_split(data: Dataset, run: Run) -> Dataset:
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
