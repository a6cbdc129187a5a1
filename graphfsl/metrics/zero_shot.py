"""The measures of zero-shot and generalised zero-shot learning. Accuracies are means by class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphfsl.metrics.few_shot import Evaluation
from knowledge.common.pictures import save_picture


class Curve(NamedTuple):
    """The accuracies of unseen and seen classes, in percent, as the threshold rises."""

    threshold: np.ndarray
    unseen: np.ndarray
    seen: np.ndarray

    @property
    def harmonic(self) -> np.ndarray:
        return harmonic_mean(self.unseen, self.seen)


def harmonic_mean(unseen: Any, seen: Any) -> Any:
    return 2 * unseen * seen / np.maximum(unseen + seen, 1e-30)


def auroc(score: np.ndarray, positive: np.ndarray) -> float:
    """The percent of (positive, negative) pairs that `score` orders rightly. Ties count half."""
    from sklearn.metrics import roc_auc_score  # it takes half a second to import

    return 100 * float(roc_auc_score(positive, score))


@dataclass(frozen=True)
class ZeroShotEvaluation:
    """The outcome of every test example. Scores are percentages.

    Args:
        truth: Each example's class, as a position in `classes`, of which `seen_classes` come first.
        best_seen: The seen class that it scored highest; likewise `best_unseen`.
        margin: Its evidence of being seen. It is given `best_seen` from `threshold` up.
        softmax: For a gated method, its highest probability among the seen classes.
        protocol: What was scored, and how.
    """

    truth: np.ndarray = field(repr=False)
    best_seen: np.ndarray = field(repr=False)
    best_unseen: np.ndarray = field(repr=False)
    margin: np.ndarray = field(repr=False)
    seen_classes: int
    threshold: float = 0.0
    softmax: np.ndarray | None = field(default=None, repr=False)
    classes: Sequence[str] = field(default=(), repr=False)
    protocol: dict[str, Any] = field(default_factory=dict)

    @property
    def is_seen(self) -> np.ndarray:
        return self.truth < self.seen_classes

    @property
    def predicted(self) -> np.ndarray:
        return np.where(self.margin >= self.threshold, self.best_seen, self.best_unseen)

    @cached_property
    def _worth(self) -> np.ndarray:
        """What each example adds to its domain's accuracy if it is sent to that domain."""
        counts, is_seen = np.bincount(self.truth), self.is_seen
        present = [np.count_nonzero(part) for part in np.split(counts, [self.seen_classes])]
        right = np.where(is_seen, self.best_seen, self.best_unseen) == self.truth
        return 100 * right / (counts[self.truth] * np.where(is_seen, *present))

    @property
    def zsl(self) -> float:
        """Unseen examples, among the unseen classes only."""
        return float(self._worth[~self.is_seen].sum())

    @property
    def unseen(self) -> float:
        """Unseen examples, among all classes."""
        return float(self._worth[~self.is_seen & (self.margin < self.threshold)].sum())

    @property
    def seen(self) -> float:
        """Seen examples, among all classes."""
        return float(self._worth[self.is_seen & (self.margin >= self.threshold)].sum())

    @property
    def harmonic(self) -> float:
        return float(harmonic_mean(self.unseen, self.seen))

    @cached_property
    def curve(self) -> Curve:
        """Exact: a point before the lowest margin, between each two, and after the highest."""
        margins, place = np.unique(self.margin.astype(float), return_inverse=True)
        gained, lost = (
            np.r_[0, np.bincount(place, self._worth * part).cumsum()]
            for part in (~self.is_seen, self.is_seen)
        )
        between = (margins[1:] + margins[:-1]) / 2
        return Curve(np.r_[margins[0] - 1, between, margins[-1] + 1], gained, lost[-1] - lost)

    @property
    def ausuc(self) -> float:
        """The area under the seen-unseen curve."""
        return float(np.trapezoid(self.curve.seen, self.curve.unseen) / 100)

    @property
    def gate_auroc(self) -> float:
        return auroc(self.margin, self.is_seen)

    @property
    def gate_fpr(self) -> float:
        """The unseen examples that pass the highest threshold that 95% of seen ones pass."""
        seen = np.sort(self.margin[self.is_seen])
        return float(100 * (self.margin[~self.is_seen] >= seen[len(seen) // 20]).mean())

    @property
    def by_example(self) -> Evaluation:
        """The generalised decisions, for their `per_class` accuracies and `most_confused` pairs."""
        zeros = np.zeros_like(self.truth)
        return Evaluation(zeros, self.truth, self.predicted, self.classes, zeros)

    @property
    def scores(self) -> dict[str, float]:
        names = ["zsl", "unseen", "seen", "harmonic", "ausuc"]
        if self.softmax is None:
            return {name: getattr(self, name) for name in names}
        scores = {name: getattr(self, name) for name in (*names, "gate_auroc", "gate_fpr")}
        return scores | {"softmax_auroc": auroc(self.softmax, self.is_seen)}

    def summary(self, per_class: bool = False) -> dict[str, Any]:
        """The scores and the protocol, ready for JSON."""
        return self.scores | self.protocol | (self.by_example.details() if per_class else {})

    def plot(self, path: str | Path) -> None:
        """Draw the seen-unseen curve, with the point that the threshold gives."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(4.6, 4.2))
        axes = figure.subplots()
        axes.fill_between(self.curve.unseen, self.curve.seen, alpha=0.12)
        axes.plot(self.curve.unseen, self.curve.seen, label=f"AUSUC {self.ausuc:.1f}")
        label = f"threshold from validation: H {self.harmonic:.1f}"
        axes.plot(self.unseen, self.seen, "o", label=label)
        axes.set(xlabel="unseen classes, %", ylabel="seen classes, %", xlim=0, ylim=0)
        axes.set_title(self.protocol.get("method", ""), parse_math=False)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower left")
        save_picture(figure, Path(path))

    def __str__(self) -> str:
        text = "ZSL {zsl:.1f}, U {unseen:.1f}, S {seen:.1f}, H {harmonic:.1f}, AUSUC {ausuc:.1f}"
        return text.format(**self.scores)
