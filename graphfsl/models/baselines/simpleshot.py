"""SimpleShot."""

import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor, nn

from graphfsl.episodes import Episode
from graphfsl.models.method import Method, Problem
from graphfsl.models.registry import register
from graphfsl.models.stages import ClosedForm, Examples, MiniBatch, Stage, Update, adam, trainable
from graphfsl.nn import CL2N, NearestMean


@register("simpleshot")
class SimpleShot(Method):
    """Nearest class mean of centred, unit-length features.

    Wang, Chao, Weinberger and van der Maaten, "SimpleShot", arXiv:1911.04623. An encoder with
    weights is first trained as an ordinary classifier of the training classes.
    """

    replayable = True

    def __init__(self, problem: Problem, *, learning_rate: PositiveFloat = 1e-3) -> None:
        super().__init__(problem)
        self.learning_rate = learning_rate
        self.normalise, self.nearest_mean = CL2N(problem.channels), NearestMean()

    def forward(self, episode: Episode) -> Tensor:
        return self.nearest_mean(self.normalise(episode.x), episode)

    def stages(self, encoder: nn.Module) -> list[Stage]:
        centre = ClosedForm(lambda base: self.normalise.fit(base.x))
        if not trainable(encoder):
            return [centre]
        classifier = nn.Linear(self.problem.channels, self.problem.known_classes)
        classifier.to(self.normalise.centre.device)

        def loss(batch: Examples) -> Tensor:
            return F.cross_entropy(classifier(batch.x), batch.y)

        update = Update(loss, adam(trainable(encoder, classifier), self.learning_rate))
        return [MiniBatch(updates=[update], helpers=classifier), centre]
