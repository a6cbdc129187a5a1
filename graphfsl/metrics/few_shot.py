"""Accuracy, its interval, and where the errors are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Evaluation:
    """The outcome of every query in an evaluation. Scores are percentages.

    Args:
        episode: Each query's episode number.
        truth: Its class, as a position in `classes`.
        predicted: The class that it was given.
        confidence: The probability of that class.
        protocol: How the episodes were drawn and scored.
    """

    episode: np.ndarray = field(repr=False)
    truth: np.ndarray = field(repr=False)
    predicted: np.ndarray = field(repr=False)
    classes: Sequence[str] = field(repr=False)
    confidence: np.ndarray = field(repr=False)
    protocol: dict[str, Any] = field(default_factory=dict)

    @property
    def episode_accuracies(self) -> np.ndarray:
        hits = np.bincount(self.episode, self.truth == self.predicted)
        return 100 * hits / np.bincount(self.episode)

    @property
    def accuracy(self) -> float:
        """The mean over episodes."""
        return float(self.episode_accuracies.mean())

    @property
    def ci95(self) -> float | None:
        """The half-width of the accuracy's 95% interval; None for a single episode."""
        return ci95(self.episode_accuracies)

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over 15 equal bins of confidence (ECE)."""
        bins = np.minimum(15 * self.confidence, 14).astype(int)
        gaps = np.bincount(bins, self.confidence - (self.truth == self.predicted))
        return float(100 * np.abs(gaps).sum() / len(bins))

    @property
    def per_class(self) -> dict[str, float]:
        """The accuracy of each class that had queries, worst first."""
        asked = np.bincount(self.truth)
        hits = np.bincount(self.truth, self.truth == self.predicted)
        scores = {self.classes[i]: float(100 * hits[i] / n) for i, n in enumerate(asked) if n}
        return dict(sorted(scores.items(), key=lambda item: item[1]))

    def most_confused(self, count: int = 10) -> list[tuple[str, str, int]]:
        """The commonest errors as (true class, predicted class, queries)."""
        wrong = self.truth != self.predicted
        errors = Counter(zip(self.truth[wrong], self.predicted[wrong], strict=True))
        return [(self.classes[a], self.classes[b], n) for (a, b), n in errors.most_common(count)]

    def summary(self, per_class: bool = False) -> dict[str, Any]:
        """The scores and the protocol, ready for JSON."""
        scores = {"accuracy": self.accuracy, "ci95": self.ci95, "ece": self.calibration_error}
        return scores | self.protocol | (self.details() if per_class else {})

    def details(self) -> dict[str, Any]:
        keys = ("true", "predicted", "count")
        confused = [dict(zip(keys, error, strict=True)) for error in self.most_confused()]
        return {"per_class": self.per_class, "most_confused": confused}

    def __str__(self) -> str:
        interval = "" if self.ci95 is None else f" ± {self.ci95:.2f}"
        return f"{self.accuracy:.2f}%{interval}"


def ci95(values: np.ndarray) -> float | None:
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
