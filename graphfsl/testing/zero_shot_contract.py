"""The checks of a zero-shot method. Each raises `AssertionError` if it breaks a promise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.testing import assert_close

from graphfsl.classifier import ZeroShotClassifier
from graphfsl.data import Dataset
from graphfsl.data.zero_shot import is_test_row
from graphfsl.evaluation.evaluate import evaluate
from graphfsl.metrics.zero_shot import ZeroShotEvaluation
from graphfsl.pipeline import Run
from graphfsl.testing.toy import CPU, toy_dataset, toy_graph
from graphfsl.training.train import train


@dataclass
class ZeroShotSubject:
    """A registered method, trained briefly on the toy task's zero-shot split in `folder`."""

    name: str
    folder: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    steps: int = 40

    def __post_init__(self) -> None:
        data = toy_dataset()
        self.data, self.graph = replace(data, test=is_test_row(data, seed=0)), toy_graph(data)
        self.run = self.train(self.data, "run")

    def train(self, data: Dataset, name: str) -> Run:
        given = {"method": self.name, "options": self.options, "graph": self.graph, **CPU}
        return train(data, task="zero-shot", out=self.folder / name, steps=self.steps, **given)

    def evaluate(self, data: Dataset) -> ZeroShotEvaluation:
        return evaluate(data, run=self.run, **CPU)

    def changed_test_rows(self, *, noise: bool) -> Dataset:
        """The data with scrambled test labels, and perhaps with noise for test features."""
        data, random = self.data, np.random.default_rng(0)
        x, y = data.x.copy(), data.y.copy()
        y[data.test] = random.permutation(y[data.test])
        if noise:
            x[data.test] = 3 * random.normal(size=x[data.test].shape)
        return replace(data, examples=x, y=y)


ZERO_SHOT_CHECKS: dict[str, Callable[[ZeroShotSubject], None]] = {}


def _check(function: Callable[[ZeroShotSubject], None]) -> Callable[[ZeroShotSubject], None]:
    ZERO_SHOT_CHECKS[function.__name__] = function
    return function


@_check
def learns_unseen_classes(subject: ZeroShotSubject) -> None:
    result = subject.evaluate(subject.data)
    assert result.zsl > 50 and result.harmonic > 30, f"{result}, where chance is 12.5 and 1.8"


@_check
def never_trains_on_test_rows(subject: ZeroShotSubject) -> None:
    blind = subject.train(subject.changed_test_rows(noise=True), "blind")
    assert_close(blind.model.state_dict(), subject.run.model.state_dict(), atol=0, rtol=0)


@_check
def ignores_test_labels(subject: ZeroShotSubject) -> None:
    true, scrambled = map(subject.evaluate, (subject.data, subject.changed_test_rows(noise=False)))
    assert np.array_equal(true.predicted, scrambled.predicted), "predictions follow the labels"
    assert scrambled.zsl < 25, f"{scrambled.zsl:.1f}% of scrambled labels were guessed"


@_check
def scores_each_example_alone(subject: ZeroShotSubject) -> None:
    classifier, x = ZeroShotClassifier(subject.run, precision="32"), subject.data.x[:40]
    together = classifier.predict_proba(x)
    assert_close(classifier.predict_proba(x[::-1])[::-1].copy(), together, atol=1e-3, rtol=0)
    assert_close(classifier.predict_proba(x[7:8]), together[7:8], atol=1e-3, rtol=0)


@_check
@torch.no_grad()
def survives_save_and_load(subject: ZeroShotSubject) -> None:
    loaded, x = Run.load(subject.run.folder).model.method, torch.from_numpy(subject.data.x[:40])
    assert_close(loaded.score(x), subject.run.model.method.score(x), atol=0, rtol=0)
