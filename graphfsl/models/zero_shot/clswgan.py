"""f-CLSWGAN."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.models.method import ZERO_SHOT, Method, Problem
from graphfsl.models.registry import register
from graphfsl.models.stages import ClosedForm, Examples, MiniBatch, Stage, Update, adam
from graphfsl.models.zero_shot.semantic_space import SemanticSpace
from graphfsl.models.zero_shot.synthesis import Synthesis

_SHARPNESS = 20.0


@register("clswgan")
class CLSWGAN(Method):
    """A softmax classifier of real seen features and generated unseen ones.

    Xian, Lorenz, Schiele and Akata, "Feature Generating Networks for Zero-Shot Learning",
    CVPR 2018.

    Args:
        channels: Wider features are reduced to this many main axes.
        hidden_channels: Of the generator and the critic.
        classification: The weight of the seen classifier's loss on generated features.
        metric_start: Generate a correction to the means that kgprop predicts, as TGG does.
    """

    traits = ZERO_SHOT
    default_steps = 3000

    def __init__(
        self,
        problem: Problem,
        *,
        channels: PositiveInt = 256,
        hidden_channels: PositiveInt = 512,
        classification: NonNegativeFloat = 0.01,
        metric_start: bool = False,
        learning_rate: PositiveFloat = 1e-3,
    ) -> None:
        super().__init__(problem)
        self.classification, self.learning_rate = classification, learning_rate
        self.space = SemanticSpace(problem.channels, problem.vector_channels, channels)
        width = self.space.width
        self.synthesis = Synthesis(width, problem.vector_channels, hidden_channels, metric_start)
        self.classifier = nn.Linear(width, problem.classes)

    def stages(self, encoder: nn.Module) -> list[Stage]:
        start = ClosedForm(self._start_classifier)
        generating = self.synthesis.stage(
            self.space,
            classification=self.classification,
            regression=0,
            centroid=0,
            learning_rate=self.learning_rate,
            share=4,
            refresh=start,
        )
        update = Update(self._classifier_loss, adam(self.classifier.parameters(), 1e-4))
        classifying = MiniBatch(updates=[update], prepare=self.space)
        return [ClosedForm(lambda k: self.space.fit(*k.described)), generating, start, classifying]

    @torch.no_grad()
    def _start_classifier(self, base: Examples) -> None:
        """As the nearest mean, which also lets validation judge the generator."""
        made = self.synthesis.draws(self.space, self.problem.seed).mean(1)
        means = torch.cat([self.space.means, made[self.space.seen :]])
        self.classifier.weight[: len(means)] = F.normalize(means, dim=1)
        self.classifier.bias.zero_()

    def _classifier_loss(self, real: Examples) -> Tensor:
        seen, classes = self.space.seen, len(self.space.vectors)
        count = max(1, len(real.y) * (classes - seen) // seen)
        y = torch.randint(seen, classes, (count,), device=real.y.device)
        with torch.no_grad():
            z = torch.cat([real.x, self.synthesis(self.space, y)])
        return F.cross_entropy(self._logits(z), torch.cat([real.y, y]))

    def _logits(self, z: Tensor) -> Tensor:
        return _SHARPNESS * self.classifier(z)[:, : len(self.space.vectors)]

    def score(self, x: Tensor) -> Tensor:
        return self._logits(self.space(x))
