"""The known classes: what a model is told besides its episodes."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from graphfsl.data import Dataset
from graphfsl.data.dataset import NO_LABEL
from graphfsl.data.splits import hold_out
from graphfsl.data.weak import Weak
from graphfsl.episodes.relations import Relations
from graphfsl.models import ClosedForm, Examples
from graphfsl.models.stages import Coarse
from graphfsl.training.model import Model
from graphfsl.training.rows import encode_rows
from knowledge.common.errors import some
from knowledge.descriptions import descriptions, source_widths
from knowledge.graph import CategoryGraph
from knowledge.names import NameIndex, loose_key, singulars, words_of

log = logging.getLogger("graphfsl")

_SHARED_ROWS = 0.1
_MOST_VALUES = 2**26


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
            if data.classes != [NO_LABEL]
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

    def examples(
        self, model: Model, graph: CategoryGraph | None, fabric: Fabric, weak: Sequence[Weak] = ()
    ) -> Examples:
        """The encoded examples of these classes, or 270 MB of them, and what a method reads."""
        place = np.full(len(self.data.classes), -1)
        place[NameIndex(self.data.classes).join(self.names, self.data.name)] = range(
            len(self.names)
        )
        rows, traits = np.flatnonzero(place[self.data.y] >= 0), model.method.traits
        if (share := _MOST_VALUES / max(1, len(rows) * model.method.problem.channels)) < 1:
            rows = rows[~hold_out(self.data.y[rows], 1 - share, 0)]

        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(fabric.device)

        known = Examples(
            encode_rows(model, self.data, fabric, rows), tensor(place[self.data.y[rows]])
        )
        if graph is None:
            return known
        if traits.reads_graph or traits.needs_graph:
            index = NameIndex(graph.names)
            if absent := [name for name in self.names if index.find(name) is None]:
                log.warning(
                    "Known classes that are not in the graph give no priors: %s", some(absent)
                )
            known = known._replace(
                related=tensor(Relations.from_graph(graph, [], self.names).among_known)
            )
        if traits.needs_class_vectors:
            known = known._replace(
                vectors=tensor(descriptions(graph, self.names)), widths=source_widths(graph)
            )
        if traits.hierarchy != "none":
            x = torch.cat(
                [known.x[:0], *(encode_rows(model, part.data, fabric, part.rows) for part in weak)]
            )
            y = torch.cat([known.y[:0], *(tensor(part.coarse) for part in weak)])
            known = known._replace(coarse=Coarse.of(graph, self.names, Examples(x, y)))
        return known

    def teach(
        self, model: Model, graph: CategoryGraph | None, fabric: Fabric, weak: Sequence[Weak] = ()
    ) -> None:
        """Solve the model's closed-form stages again, on these classes."""
        for stage in closed_forms(model):
            with torch.no_grad():
                stage.solve(self.examples(model, graph, fabric, weak))


def closed_forms(model: Model) -> list[ClosedForm]:
    stages = model.method.stages(model.encoder)
    return list(dict.fromkeys(stage for stage in stages if isinstance(stage, ClosedForm)))
