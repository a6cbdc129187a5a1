"""The known classes and the category graph: what a model is told besides its episodes."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric

from graphfsl.data import Dataset
from graphfsl.episodes.relations import Relations
from graphfsl.models import ClosedForm, Examples, find_method
from graphfsl.training.model import EncodedRows, Model
from knowledge.common.errors import InputError, some
from knowledge.common.progress import progress_bar
from knowledge.graph import CategoryGraph
from knowledge.names import NameIndex, loose_key, singulars, words_of

log = logging.getLogger("graphfsl")

_SHARED_ROWS = 0.1

GraphLike = CategoryGraph | str | Path


def graph_for(method: str, graph: GraphLike | None) -> CategoryGraph | None:
    """The graph, if the method has a use for it."""
    traits = find_method(method).traits
    if isinstance(graph, str | Path):
        graph = CategoryGraph.load(graph)
    if graph is None and traits.needs_graph:
        raise InputError(f"{method} needs a category graph. Pass --graph.")
    if graph is not None and not (traits.reads_graph or traits.needs_graph):
        log.info("%s does not use --graph.", method)
        return None
    return graph


def without(names: Sequence[str], excluded: Collection[str]) -> list[str]:
    """The names that are not an excluded one, whatever the case, numbering, plural or folder."""

    def spellings(name: str) -> set[str]:
        words = words_of(re.sub(r"^\d+[\W_]+(?=\D)", "", name))
        return (
            {loose_key(name), *("".join(form) for form in (words, *singulars(words)) if form)}
            if words
            else {name}
        )

    whole = set().union(*map(spellings, excluded))
    leaves = set().union(*(spellings(name.rpartition("/")[2]) for name in excluded))
    return [
        name
        for name in names
        if not (
            spellings(name) & leaves
            if "/" not in name
            else (spellings(name) | spellings(name.rpartition("/")[2])) & whole
        )
    ]


@dataclass(frozen=True)
class Known:
    """The classes `names` of `data`, in that order."""

    data: Dataset
    names: Sequence[str]

    @staticmethod
    def choose(data: Dataset, asked: Collection[str], other: Dataset | None) -> "Known":
        """The classes of `other`, or else the training classes of `data`, but none that is `asked`.

        A class of `other` is an asked one if it has its name or many of its very examples.
        """
        if other is None:
            names = (data.classes[i] for i in data.class_ids("train") if data.counts[i])
            return Known(data, [name for name in names if name not in asked])
        rows = (
            data.rows_of(np.flatnonzero(np.isin(data.classes, list(asked))))
            if data.classes != [""]
            else range(len(data))
        )
        theirs = {hash(data.x[row].tobytes()) for row in rows}
        shared = np.bincount(
            other.y, [hash(x.tobytes()) in theirs for x in other.x], len(other.classes)
        )
        distinct = [
            other.classes[i] for i in np.flatnonzero(shared < _SHARED_ROWS * other.counts).tolist()
        ]
        kept = without(distinct, asked)
        if left_out := sorted(set(other.classes) - set(kept)):
            log.info("Not taken as known, since they are being classified: %s", some(left_out))
        return Known(other, kept)

    def examples(self, model: Model, graph: CategoryGraph | None, fabric: Fabric) -> Examples:
        """Every example of these classes, encoded in evaluation mode."""
        place = np.full(len(self.data.classes), -1)
        place[NameIndex(self.data.classes).join(self.names, self.data.name)] = range(
            len(self.names)
        )
        rows = np.flatnonzero(place[self.data.y] >= 0)
        encoded, parts = EncodedRows(model.eval(), self.data, fabric), []
        with progress_bar("Encoding known classes", len(rows)) as show:
            for chunk in torch.from_numpy(rows).split(encoded.step):
                parts.append(encoded(chunk))
                show(len(parts) * encoded.step)
        related = None
        if graph is not None:
            index = NameIndex(graph.names)
            if absent := [name for name in self.names if index.find(name) is None]:
                log.warning(
                    "Known classes that are not in the graph give no priors: %s", some(absent)
                )
            related = torch.from_numpy(Relations.from_graph(graph, [], self.names).among_known).to(
                fabric.device
            )
        return Examples(
            torch.cat(parts), torch.from_numpy(place[self.data.y[rows]]).to(fabric.device), related
        )

    def teach(self, model: Model, graph: CategoryGraph | None, fabric: Fabric) -> None:
        """Solve the model's closed-form stages again, on these classes."""
        for stage in closed_forms(model):
            with torch.no_grad():
                stage.solve(self.examples(model, graph, fabric))


def closed_forms(model: Model) -> list[ClosedForm]:
    return [stage for stage in model.method.stages(model.encoder) if isinstance(stage, ClosedForm)]
