"""Training a method in a scratch folder, and comparing results on the same episodes."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import graphfsl
from graphfsl import CategoryGraph, Dataset, Evaluation, Run
from graphfsl.data.sources import load_source
from graphfsl.metrics.few_shot import ci95
from graphfsl.pipeline import encode_rows
from knowledge.common.files import write_text


@contextmanager
def trained(data: Dataset, **settings: Any) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as scratch:
        yield graphfsl.train(data, out=Path(scratch, "run"), **settings)


def remembered(path: Path, measure: Callable[[], Any]) -> Any:
    """`measure()`, kept as JSON so that a stopped benchmark continues."""
    if not path.exists():
        write_text(path, json.dumps(measure()))
    return json.loads(path.read_text())


def paired_gain(result: Evaluation, control: Evaluation) -> str:
    gain = result.episode_accuracies - control.episode_accuracies
    return f"{gain.mean():+.2f} ± {ci95(gain):.2f}"


def shuffled(graph: CategoryGraph) -> CategoryGraph:
    """Each class takes another one's place and vectors."""
    names = np.random.default_rng(0).permutation(graph.names).tolist()
    name = dict(zip(graph.names, names, strict=True))
    edges = (
        e._replace(source=name.get(e.source, e.source), target=name.get(e.target, e.target))
        for e in graph.edges
    )
    return CategoryGraph(names, graph.concepts.values(), edges, graph.vectors)


def encoded_by(run: Run) -> Dataset:
    """The run's images, as features of its encoder."""
    images = load_source(run.settings.data.source)
    features = encode_rows(run.model, images)
    return replace(images, examples=features.numpy(), source=None)
