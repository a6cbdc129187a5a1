"""Zero-shot classification by the means that the seen classes predict for the unseen."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.kernels import full_precision
from graphfsl.models.method import Problem
from graphfsl.models.stages import Examples
from graphfsl.models.zero_shot.semantic_space import SemanticSpace
from graphfsl.nn import Choice, Fitted
from graphfsl.nn.regression import minimise

_HUB_PENALTIES = (0.2, 0.0, 0.1, 0.3, 0.45)
_SEEN_GAINS = (1.0, 0.7, 0.85, 1.2)
_SHARPNESS, _TURNING_STEPS, _TURN_PER_STEP = 20.0, 20, 0.02


class PredictedPrototypes(Fitted):
    """The cosine with each class's real or predicted mean. Validation classes settle two settings.

    A predicted mean that lies near many seen examples would attract every query, so it pays a
    penalty. Real means give larger cosines than predicted ones, so theirs are scaled.

    Attributes:
        directions: A unit vector for each class. The seen ones are turned a little from their
            means, to tell their examples from all other classes.
    """

    def __init__(self, problem: Problem, most_channels: int) -> None:
        super().__init__()
        self.space = SemanticSpace(problem.channels, problem.vector_channels, most_channels)
        self.setting = Choice(list(product(_HUB_PENALTIES, _SEEN_GAINS)))
        self.directions = nn.Buffer(torch.zeros(0))

    @torch.no_grad()
    def fit(self, base: Examples) -> None:
        z = self.space.fit(*base.described)
        self.keep(directions=_separated(self.space.prototypes, self.space.seen, z, base.y))
        if validation := base.validation:
            cosine = self.space(validation.x) @ self.directions.T

            def merit(setting: tuple[float, float]) -> float:
                gain, bias = self.adjustment(self.is_seen, setting)
                return validation.judge(cosine * gain + bias)

            self.setting.tune(merit)

    @property
    def is_seen(self) -> Tensor:
        space = self.space
        return torch.arange(len(space.vectors), device=space.vectors.device) < space.seen

    def adjustment(
        self, is_real: Tensor, setting: tuple[float, float] | None = None
    ) -> tuple[Tensor, Tensor]:
        """What each class's cosines are multiplied by, and what is then added, [classes]."""
        penalty, gain = setting or self.setting.value
        return torch.where(is_real, gain, 1.0), -penalty * self.space.hubness * ~is_real

    def forward(self, x: Tensor) -> Tensor:
        gain, bias = self.adjustment(self.is_seen)
        with full_precision(x):
            return self.space(x) @ self.directions.T * gain + bias


def _separated(prototypes: Tensor, seen: int, z: Tensor, y: Tensor) -> Tensor:
    """Logistic regression that starts at the means and stops early. Unseen classes stay put."""
    start = F.normalize(prototypes, dim=1)
    counts = y.bincount()[y]

    def directions(free: Tensor) -> Tensor:
        return torch.cat([F.normalize(free, dim=1), start[seen:]])

    def loss(free: Tensor) -> Tensor:
        logits = z @ (_SHARPNESS * directions(free)).T
        return (F.cross_entropy(logits, y, reduction="none") / counts).sum()

    rate = _TURN_PER_STEP / z.shape[1] ** 0.5
    return directions(*minimise(loss, [start[:seen]], _TURNING_STEPS, rate))
