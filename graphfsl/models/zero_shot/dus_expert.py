"""The classifier of unseen classes that DUS comes with."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.models.method import Method, Problem
from graphfsl.models.stages import Examples, MiniBatch, Stage, Update, adam
from graphfsl.models.zero_shot.semantic_space import SemanticSpace

_SHARPNESS = 20.0


class AttentionExpert(Method):
    """Cosines between features, reweighted by attention, and prototypes made from class vectors.

    Args:
        space: That of its owner, which fits it.
        metric_start: Learn a correction to the means that kgprop predicts.
    """

    def __init__(
        self, problem: Problem, space: SemanticSpace, hidden: int, metric_start: bool
    ) -> None:
        super().__init__(problem)
        self.spaces, self.metric_start = [space], metric_start  # in a list, so it is saved once
        self.attention, last = nn.Linear(space.width, space.width), nn.Linear(hidden, space.width)
        self.prototypes = nn.Sequential(nn.Linear(problem.vector_channels, hidden), nn.ReLU(), last)
        if metric_start:
            for weight in (*last.parameters(), *self.attention.parameters()):
                nn.init.zeros_(weight)

    def stages(self, encoder: nn.Module) -> list[Stage]:
        def loss(batch: Examples) -> Tensor:
            return F.cross_entropy(self._logits(batch.x)[:, : self.spaces[0].seen], batch.y)

        rate = self.learning_rate / (10 if self.metric_start else 1)
        update = Update(loss, adam(self.parameters(), rate, weight_decay=1e-4))
        return [MiniBatch(updates=[update], prepare=self.spaces[0], share=0.5)]

    def _logits(self, z: Tensor) -> Tensor:
        space = self.spaces[0]
        scale = space.width**0.5
        prototypes = self.prototypes(space.conditions)
        if self.metric_start:
            prototypes = prototypes + scale * space.predicted
        attended = z + z * torch.sigmoid(self.attention(scale * z))
        return _SHARPNESS * F.normalize(attended, dim=1) @ F.normalize(prototypes, dim=1).T

    def score(self, x: Tensor) -> Tensor:
        return self._logits(self.spaces[0](x))
