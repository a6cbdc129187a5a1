"""The base classes: what a model is told besides its episodes."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from graphfsl.data import Dataset
from graphfsl.data.dataset import NO_LABEL
from graphfsl.data.splits import hold_out
from graphfsl.data.weak import Weak, weak_rows
from graphfsl.kernels import upload
from graphfsl.models import ClosedForm, Examples
from graphfsl.models.stages import Coarse
from graphfsl.pipeline.graphs import weak_splits
from graphfsl.pipeline.inputs import DataLike
from graphfsl.pipeline.pipeline import Pipeline
from graphfsl.pipeline.rows import encode_rows
from knowledge.common.errors import InputError, log, some
from knowledge.descriptions import descriptions, source_widths
from knowledge.names import NameIndex, without
from knowledge.relations import Relations

_SHARED_ROWS = 0.1
_MOST_VALUES = 2**26


def choose_base(data: Dataset, asked: Collection[str], other: Dataset | None) -> list[str]:
    """The classes of `other`, or else the training classes of `data`, but none that is `asked`.

    A class of `other` is an asked one if it has its name or many of its very examples.
    """
    if other is None:
        names = (data.classes[i] for i in data.class_ids("train") if data.counts[i])
        return [name for name in names if name not in asked]
    is_asked = np.isin(data.classes, list(asked)) | (data.classes == [NO_LABEL])
    theirs = {hash(data.x[row].tobytes()) for row in np.flatnonzero(is_asked[data.y])}
    is_shared = [hash(x.tobytes()) in theirs for x in other.x]
    distinct = np.bincount(other.y, is_shared, len(other.classes)) < _SHARED_ROWS * other.counts
    kept = without([other.classes[i] for i in np.flatnonzero(distinct).tolist()], asked)
    if left_out := sorted(set(other.classes) - set(kept)):
        log.info("Not taken as known, since they are being classified: %s", some(left_out))
    return kept


def base_examples(model: Pipeline, data: Dataset, weak: Sequence[Weak] = ()) -> Examples:
    """The encoded examples of the base classes, or 270 MB of them, and what a method reads."""
    names, graph, traits = model.base_classes, model.graph, model.method.traits
    place = np.full(len(data.classes), -1)
    place[NameIndex(data.classes).join(names, data.name)] = range(len(names))
    rows = np.flatnonzero(place[data.y] >= 0)
    if (share := _MOST_VALUES / max(1, len(rows) * model.method.problem.channels)) < 1:
        rows = rows[~hold_out(data.y[rows], 1 - share, 0)]
    tensor = partial(upload, device=model.fabric.device)
    base = Examples(encode_rows(model, data, rows), tensor(place[data.y[rows]]))
    if graph is None:
        return base
    if traits.reads_graph or traits.needs_graph:
        index = NameIndex(graph.names)
        if absent := [name for name in names if index.find(name) is None]:
            log.warning("Known classes that are not in the graph give no priors: %s", some(absent))
        base = base._replace(related=tensor(Relations.from_graph(graph, [], names).among_base))
    if traits.needs_class_vectors:
        vectors = tensor(descriptions(graph, names))
        base = base._replace(vectors=vectors, widths=source_widths(graph))
    if traits.hierarchy != "none":
        x = torch.cat([base.x[:0], *(encode_rows(model, part.data, part.rows) for part in weak)])
        y = torch.cat([base.y[:0], *(tensor(part.coarse) for part in weak)])
        base = base._replace(coarse=Coarse.of(graph, names, Examples(x, y)))
    return base


@torch.no_grad()
def fit_base_classes(
    model: Pipeline,
    data: Dataset,
    asked: Collection[str],
    known: DataLike | None,
    root: str | Path | None = None,
) -> None:
    """Solve the model's closed forms, if need be, on classes of which none is `asked` about.

    They are those of `known`, or the run's, or the training split of `data`.
    """
    bound = model.method.problem.learns_zero_shot  # its networks belong to its own seen classes
    stages = [] if bound else model.method.stages(model.encoder)
    if not (closed_forms := dict.fromkeys(s for s in stages if isinstance(s, ClosedForm))):
        if known is not None:
            log.info("This %s does not use `known`.", model.name)
        return
    splits, record, before = weak_splits(model.method.traits), model.record, model.base_classes
    weak = weak_rows(data, model.graph, splits) if splits else []
    if known is not None or record is None:
        other = None if known is None else model.inputs.load(known, root)
        model.base_classes, data = choose_base(data, asked, other), other or data
    else:
        # Within the run's own data, similar names are known to be different classes.
        kept = (set(before) & set(data.classes) - set(asked)).union(without(before, asked))
        model.base_classes = [name for name in before if name in kept]
        if model.base_classes == before and not (model.graph_is_new or (weak and "test" in splits)):
            return
        if not kept <= set(data.classes):
            try:
                data = model.inputs.reload(record.known_source or record.source, None, root)
            except InputError as error:
                raise InputError(
                    "The run's known classes must be read again, because the graph is new or "
                    f"some of them are being classified. {error} Give it as `known`."
                ) from None
    for stage in closed_forms:
        stage.solve(base_examples(model, data, weak))
