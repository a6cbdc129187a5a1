"""Dense graph propagation."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.models.method import ZERO_SHOT, Dropout, Method, Problem
from graphfsl.models.registry import register
from graphfsl.models.stages import ClosedForm, Examples, MiniBatch, Stage, Update, adam
from graphfsl.models.zero_shot.semantic_space import SemanticSpace
from graphfsl.nn import DensePropagation, Fitted
from knowledge.taxonomy import clustered


@register("dgp")
class DGP(Method, Fitted):
    """Regresses classifiers over a hierarchy, from descendants first and then from ancestors.

    Kampffmeyer et al., "Rethinking Knowledge Graph Propagation for Zero-Shot Learning", CVPR 2019.
    If the graph has no hierarchy, the class vectors are clustered into one.

    Args:
        channels: Wider features are reduced to this many main axes.
    """

    traits = ZERO_SHOT
    default_steps = 6000

    def __init__(
        self,
        problem: Problem,
        *,
        channels: PositiveInt = 256,
        hidden_channels: PositiveInt = 512,
        dropout: Dropout = 0.5,
        weight_decay: NonNegativeFloat = 5e-4,
        learning_rate: PositiveFloat = 1e-3,
    ) -> None:
        super().__init__(problem)
        self.dropout, self.weight_decay = nn.Dropout(dropout), weight_decay
        self.learning_rate = learning_rate
        self.space = SemanticSpace(problem.channels, problem.vector_channels, channels)
        self.from_below = DensePropagation(problem.vector_channels, hidden_channels)
        self.from_above = DensePropagation(hidden_channels, self.space.width)
        self.nodes = nn.Buffer(torch.zeros(0))
        self.upward, self.distance = (nn.Buffer(torch.zeros(0, dtype=torch.long)) for _ in range(2))

    def stages(self, encoder: nn.Module) -> list[Stage]:
        def loss(_: Examples) -> Tensor:
            gap = self.classifiers()[: self.space.seen] - F.normalize(self.space.means, dim=1)
            return gap.square().sum(1).mean() / 2

        optimizer = adam(self.parameters(), self.learning_rate, weight_decay=self.weight_decay)
        regress = MiniBatch(updates=[Update(loss, optimizer)], batch_size=1)
        return [ClosedForm(self._fit_base), regress]

    def _fit_base(self, base: Examples) -> None:
        """Nodes are the coarse classes, with their descendants' mean vector, then the classes."""
        assert base.coarse is not None
        self.space.fit(*base.described)
        vectors, above = F.normalize(self.space.conditions, dim=1), base.coarse.above
        above = (
            above.to(vectors)
            if above.any()
            else vectors.new_tensor(clustered(vectors.cpu().numpy()))
        )
        coarse = above.shape[1]
        between = above @ above[:coarse]
        ends = above.nonzero().T
        loops = torch.arange(len(above), device=above.device).expand(2, -1)
        self.keep(
            nodes=torch.cat([F.normalize(above[coarse:].T @ vectors, dim=1), vectors]),
            upward=torch.cat([ends, loops], 1),
            distance=F.pad(between[ends[0], ends[1]].long() + 1, (0, len(above))),
        )

    def classifiers(self) -> Tensor:
        """A unit vector for each class."""
        hidden = self.from_below(self.dropout(self.nodes), self.upward, self.distance)
        hidden = self.dropout(F.leaky_relu(hidden, 0.2))
        out = self.from_above(hidden, self.upward.flip(0), self.distance)
        return F.normalize(out[-len(self.space.vectors) :], dim=1)

    def score(self, x: Tensor) -> Tensor:
        seen = F.normalize(self.space.means, dim=1)
        return self.space(x) @ torch.cat([seen, self.classifiers()[len(seen) :]]).T
