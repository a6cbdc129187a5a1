"""Testing a zero-shot run on the held-out seen rows and on all unseen rows."""

from dataclasses import replace

import numpy as np
import torch

from graphfsl.data import Dataset
from graphfsl.data.zero_shot import is_test_row, marks_test_rows
from graphfsl.metrics.zero_shot import ZeroShotEvaluation
from graphfsl.models import method_options
from graphfsl.pipeline import Run, encode_rows
from graphfsl.pipeline.graphs import GraphLike, graph_for
from graphfsl.pipeline.scoring import Scored
from graphfsl.training.record import held_out_digest, row_digest
from knowledge.common.errors import InputError
from knowledge.names import NameIndex


def zero_shot_classes(run: Run) -> tuple[list[str], int]:
    """The names of a run's score columns, and how many of them are seen."""
    settings = run.settings
    if settings.problem.task != "zero-shot":
        raise InputError(
            f"{run.folder} is a few-shot run, so it needs labelled examples. Give "
            "supports, or train a zero-shot method."
        )
    if not settings.outcome.finished:
        raise InputError(f"{run.folder} did not finish training. Continue it with `resume=True`.")
    seen = settings.data.known_classes
    unseen = [name for name, split in settings.data.class_split.items() if split == "test"]
    return [*seen, *unseen], len(seen)


def evaluate_zero_shot(run: Run, data: Dataset) -> ZeroShotEvaluation:
    settings, model = run.settings, run.model
    names, seen = zero_shot_classes(run)
    column = np.array(NameIndex(names).join(data.classes, f"The run {run.folder}"))
    data = data.with_split(np.where(column < seen, "train", "test").tolist())
    if not (column[data.y] >= seen).any():
        raise InputError(f"{data.name} has no example of an unseen class. Use graphfsl predict.")
    same_rows = row_digest(data) == settings.data.rows
    if same_rows and held_out_digest(data, settings.data.split_seed) != settings.data.test_rows:
        raise InputError(
            f"{data.name} has the run's rows but other test marks, so rows that it trained on "
            "would be scored. Give the run's own data, or train again."
        )
    if not (same_rows or marks_test_rows(data)):
        raise InputError(
            f"{data.name} marks no test rows of seen classes, and its rows are not those that the "
            "run split. Give the run's own data, or a feature file with test."
        )
    rows = np.flatnonzero(is_test_row(data, settings.data.split_seed))
    truth = torch.from_numpy(column[data.y[rows]])
    scored = Scored.by(model, encode_rows(model, data, rows), seen)
    result = scored.against(truth, float(run.model.decision.threshold))
    report = model.describe() | {
        "data": data.name,
        "task": "zero-shot",
        "split": "test",
        "seen_classes": seen,
        "unseen_classes": len(names) - seen,
        "seen_examples": int(result.is_seen.sum()),
        "unseen_examples": int((~result.is_seen).sum()),
        "threshold": result.threshold,
        **model.method.diagnostics(),
        "seed": settings.problem.seed,
    }
    return replace(result, classes=names, protocol=report)


def refuse_relearning(run: Run, graph: GraphLike | None, data: Dataset) -> None:
    """A zero-shot model and its threshold belong to the graph and options it was trained with."""
    model = run.model
    if model.options != method_options(model.name, run.settings.options):
        raise InputError("`options` cannot change a zero-shot run. Train a new one.")
    trained = (run.graph, model.base_classes)
    if graph and graph_for(model.name, graph, data, (), *trained, zero_shot=True) != run.graph:
        raise InputError(f"{run.folder} was not trained with this `graph`. Leave it out.")
