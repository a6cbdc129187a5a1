"""Prototypical networks."""

from pydantic import PositiveFloat
from torch import Tensor

from graphfsl.episodes import Episode
from graphfsl.models.method import Method, Problem
from graphfsl.models.registry import register
from graphfsl.nn import NearestMean


@register("protonet")
class ProtoNet(Method):
    """Nearest class mean, with the encoder trained on episodes.

    Snell, Swersky and Zemel, "Prototypical Networks for Few-shot Learning", NeurIPS 2017.
    """

    replayable = True

    def __init__(self, problem: Problem, *, learning_rate: PositiveFloat = 1e-3) -> None:
        super().__init__(problem)
        self.learning_rate, self.nearest_mean = learning_rate, NearestMean()

    def forward(self, episode: Episode) -> Tensor:
        return self.nearest_mean(episode.x, episode)
