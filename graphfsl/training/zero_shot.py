"""Testing a zero-shot run on the held-out seen rows and on all unseen rows."""

from dataclasses import replace

import numpy as np
import torch
from lightning_fabric import Fabric

from graphfsl.data import Dataset
from graphfsl.data.zero_shot import is_test_row, marks_test_rows
from graphfsl.models import method_options
from graphfsl.training.graphs import GraphLike, graph_for
from graphfsl.training.hardware import precision_of
from graphfsl.training.predictor import Predictor
from graphfsl.training.record import held_out_digest, row_digest
from graphfsl.training.rows import encode_rows
from graphfsl.training.run import Run
from graphfsl.training.zero_shot_metrics import ZeroShotEvaluation
from graphfsl.training.zero_shot_scoring import Scored
from knowledge.common.errors import InputError
from knowledge.names import NameIndex


def zero_shot_classes(run: Run) -> tuple[list[str], int]:
    """The names of a run's score columns, and how many of them are seen."""
    settings = run.settings
    if settings.problem.task != "zero-shot":
        raise InputError(
            f"{run.folder} is a few-shot run, so it needs labelled examples. Give them with "
            "--support, or train a zero-shot method."
        )
    if not settings.outcome.finished:
        raise InputError(f"{run.folder} did not finish training. Continue it with --resume.")
    seen = settings.data.known_classes
    unseen = [name for name, split in settings.data.class_split.items() if split == "test"]
    return [*seen, *unseen], len(seen)


def evaluate_zero_shot(run: Run, data: Dataset, fabric: Fabric) -> ZeroShotEvaluation:
    settings, method = run.settings, run.model.method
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
    scored = Scored.by(method, encode_rows(run.model, data, fabric, rows), seen, fabric)
    result = scored.against(truth, float(run.model.decision.threshold))
    report = {
        "method": settings.method,
        "data": data.name,
        "task": "zero-shot",
        "split": "test",
        "transductive": False,
        "seen_classes": seen,
        "unseen_classes": len(names) - seen,
        "seen_examples": int(result.is_seen.sum()),
        "unseen_examples": int((~result.is_seen).sum()),
        "threshold": result.threshold,
        **method.diagnostics(),
        "graph": run.graph and run.graph.origins,
        "encoder": settings.data.encoder or settings.encoder,
        "options": settings.options,
        "seed": settings.problem.seed,
        "precision": precision_of(fabric),
    }
    return replace(result, classes=names, protocol=report)


def refuse_split(split: str | None) -> None:
    if split not in (None, "test"):
        raise InputError(
            "A zero-shot model is fitted on its validation classes too, so only --split test is "
            "fair. train prints its validation scores, and run.json keeps them."
        )


def refuse_relearning(predictor: Predictor, graph: GraphLike | None, data: Dataset) -> None:
    """A zero-shot model and its threshold belong to the graph and options it was trained with."""
    run = predictor.run
    assert run is not None
    if predictor.options != method_options(predictor.method, run.settings.options):
        raise InputError("--set cannot change a zero-shot run. Train a new one.")
    if graph is None or not run.settings.problem.classes:
        return
    if graph_for(predictor.method, graph, data, (), run, zero_shot=True) != run.graph:
        raise InputError(f"{run.folder} was not trained with this --graph. Leave it out.")
