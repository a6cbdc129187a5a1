"""What the transductive baselines on frozen features have in common."""

import torch
from torch import Tensor, nn

from graphfsl.episodes import Episode, unpad
from graphfsl.kernels import full_precision
from graphfsl.models.method import Method, Problem, Traits
from graphfsl.models.stages import ClosedForm, Stage
from graphfsl.nn import CL2N, DenseBatch, NearestMean


class OnFrozenFeatures(Method):
    """A subclass defines `classify`, from padded episodes to logits [episodes, queries, ways]."""

    traits = Traits(inductive=False, transductive=True, trains_encoder=False)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.nearest_mean = NearestMean()

    def prepare(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def classify(self, batch: DenseBatch) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def forward(self, episode: Episode) -> Tensor:
        with full_precision(episode.x):
            batch = DenseBatch(episode, self.prepare(episode.x), self.nearest_mean.to_category)
            logits = self.classify(batch).masked_fill(batch.shots.mT == 0, -torch.inf)
        return unpad(logits, [shape.queries for shape in episode.shapes])


class OnCentredFeatures(OnFrozenFeatures):
    """Features lose the base classes' mean and get unit length, as in SimpleShot."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.normalise = CL2N(problem.channels)

    def prepare(self, x: Tensor) -> Tensor:
        return self.normalise(x)

    def stages(self, encoder: nn.Module) -> list[Stage]:
        return [ClosedForm(lambda base: self.normalise.fit(base.x))]
