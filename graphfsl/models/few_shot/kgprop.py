"""Knowledge-guided propagation, this project's own method."""

import json
from importlib.resources import files
from typing import NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.episodes import Episode
from graphfsl.kernels import full_precision
from graphfsl.models.few_shot.kgprop_prior import ClassPrior
from graphfsl.models.few_shot.kgprop_refinement import Refinement
from graphfsl.models.few_shot.kgprop_space import BaseClassSpace
from graphfsl.models.method import ZERO_SHOT, Method, Problem, Traits
from graphfsl.models.registry import register
from graphfsl.models.stages import ClosedForm, Examples, Stage
from graphfsl.models.zero_shot.predicted_prototypes import PredictedPrototypes
from graphfsl.nn import CategoryToInstance, DenseBatch, InstanceToCategory
from graphfsl.nn.scalars import AdaptiveScalars, Scalars
from graphfsl.nn.shots import excess_noise, signal_share
from graphfsl.nn.whitening import looks_rectified, main_axes, to_sphere, whiten

DEFAULTS = files("graphfsl.models.few_shot") / "kgprop.json"
_MOST_SUPPORT_AXES = 256
_MOST_ZERO_SHOT_AXES = 384


class Solution(NamedTuple):
    """What the supports and the graph make of a batch, before any unlabelled example is used.

    Args:
        points: The instances in the episode's own space, [episodes, instances, channels].
        prototypes: [episodes, ways, channels]; a class's score is the dot product with its row.
        bias: Added to the logits, [episodes, 1, ways].
        knowledge: The weights of messages between classes, [episodes, ways, base + ways].
    """

    points: Tensor
    prototypes: Tensor
    bias: Tensor
    knowledge: Tensor
    scalars: Scalars


@register("kgprop")
class KGProp(Method):
    """Class priors from a category graph, updated by supports and refined by unlabelled examples.

    It takes any ways and shots, including classes with no shot, and needs no training, graph or
    base classes. Its weights are `AdaptiveScalars`, so they cannot memorise the training classes.

    Args:
        neighbours: Edges into each instance when there are unlabelled examples.
        rounds: Rounds of refinement by those examples.
    """

    traits = Traits(
        tasks=("few-shot", "zero-shot"),
        transductive=True,
        reads_graph=True,
        trains_encoder=False,
        works_untrained=True,
    )

    def __init__(
        self,
        problem: Problem,
        *,
        neighbours: PositiveInt = 10,
        rounds: PositiveInt = 4,
        learning_rate: PositiveFloat = 2e-3,
    ) -> None:
        super().__init__(problem)
        self.learning_rate = learning_rate
        if problem.task == "zero-shot":
            self.traits, self.means = ZERO_SHOT, PredictedPrototypes(problem, _MOST_ZERO_SHOT_AXES)
            return
        self.space, self.prior = BaseClassSpace(problem.channels), ClassPrior()
        self.to_category, self.to_instance = InstanceToCategory(), CategoryToInstance("dot")
        self.refine = Refinement(neighbours, rounds)
        self.scalars = AdaptiveScalars(json.loads(DEFAULTS.read_text()))

    def stages(self, encoder: nn.Module) -> list[Stage]:
        if self.problem.task == "zero-shot":
            return [ClosedForm(self.means.fit)]
        return [ClosedForm(self.fit_base), *super().stages(encoder)]

    def score(self, x: Tensor) -> Tensor:
        return self.means(x)

    @torch.no_grad()
    def fit_base(self, base: Examples) -> None:
        self.space.fit(base.x, base.y)
        self.prior.fit(base.related, self._whiten(self.space.means))

    def forward(self, episode: Episode) -> Tensor:
        rough = torch.is_autocast_enabled(episode.x.device.type)
        with full_precision(episode.x):
            batch = DenseBatch(episode, episode.x, self.to_category)
            points, prototypes, bias, _, scalars = self.solve(batch)
            pool, shapes = batch.pool(self.problem.transductive)
            spare = points.new_tensor([shape.unlabelled + shape.queries for shape in shapes])
            if any(shape.unlabelled + shape.queries for shape in shapes):
                refined, logits = self.refine(
                    pool(points), pool(batch.labels), prototypes, bias, shapes, scalars, rough
                )
                if self.problem.transductive:
                    return batch.of_queries(logits)
                prototypes = torch.where(spare[:, None, None] > 0, refined, prototypes)
            score = self.to_instance.score((prototypes, points))
            # Convex, because an unusually close match also says that classes are tight here.
            score = score + scalars["convexity"].exp() * score.relu().square()
            return batch.of_queries(scalars["temperature"].exp() * score + bias)

    def _whiten(self, x: Tensor) -> Tensor:
        return self.space(x, *self._whitening())

    def _whitening(self) -> tuple[Tensor, Tensor]:
        return self.scalars.constant("noise_floor").exp(), self.scalars.constant("whitening").exp()

    def solve(self, batch: DenseBatch) -> Solution:
        shots, present = batch.shots, batch.present
        shown = (shots > 0).to(shots.dtype)
        root: Tensor = self.space.root
        if not len(self.space.means):
            root = looks_rectified(batch.x * batch.labels.sum(2, keepdim=True))[:, None, None]
        points = self._whiten(to_sphere(batch.x, root))
        means = batch.class_means(points)

        scalars = self.scalars(self._evidence(batch, points, means))
        centre = scalars["centring"].sigmoid() * batch.over_classes(means)
        points = F.normalize(points - centre, dim=2)
        means, variance = batch.class_means(points), batch.variance(points)
        base = F.normalize(self._whiten(self.space.means), dim=1)
        messages, knowledge = self.prior(batch, means, base, scalars)
        prototypes = means + messages
        gain = self._gain(batch, means, messages, variance, scalars)

        if shots.max() > 1:
            with torch.no_grad():
                axes, scatter = main_axes(batch.residuals(points), _MOST_SUPPORT_AXES)
            weight = scalars["support_scatter"].exp() * scatter[:, None] / shown.sum(1, True)
            power = scalars["support_whitening"].exp()
            points, prototypes = (whiten(v, axes, weight, power) for v in (points, prototypes))
        bias = (scalars["blind_bias"] * (1 - shown)).masked_fill(~present, -torch.inf).mT
        prototypes = F.normalize(prototypes, dim=2, eps=1e-6) * gain
        return Solution(F.normalize(points, dim=2), prototypes, bias, knowledge, scalars)

    @staticmethod
    def _gain(
        batch: DenseBatch, means: Tensor, messages: Tensor, variance: Tensor, scalars: Scalars
    ) -> Tensor:
        """What each class's cosines are multiplied by, [episodes, ways, 1]."""
        length = means.square().sum(2, keepdim=True)
        signal = signal_share(means, excess_noise(variance, batch.shots), least=0.15)
        fair = signal ** (-scalars["fairness"].exp() / 2)
        # Prototypes that the graph has informed deserve more confidence.
        told = (messages.square().sum(2, keepdim=True) + 1e-12).sqrt()
        informed = scalars["informed"] * batch.over_classes(told / (told + length.detach().sqrt()))
        return torch.where(batch.shots > 0, fair, scalars["blind_gain"].exp()) * informed.exp()

    def _evidence(self, batch: DenseBatch, points: Tensor, means: Tensor) -> Tensor:
        """What the scalars follow. It never depends on the queries of an inductive problem."""
        shown = (batch.shots > 0).sum((1, 2)).clamp(min=1)
        scarcity = ((batch.shots > 0) / batch.shots.clamp(min=1)).sum((1, 2)) / shown
        shapes = batch.pool(self.problem.transductive)[1]
        crowd = points.new_tensor([(s.unlabelled + s.queries) / s.ways for s in shapes])
        pairs = means.sum(1).square().sum(1) - means.square().sum((1, 2))
        noise = batch.variance(points).flatten()
        base = self.space.evidence
        dimensions = (self.space.noise_dimensions(*self._whitening()) / 600).log().clamp(-1, 1)
        items = {
            "constant": torch.ones_like(scarcity),
            "few shots": scarcity - 0.5,
            "few ways": 3 / shown.clamp(min=2) - 0.5,
            "base classes": torch.full_like(scarcity, base - 0.5),
            "unlabelled per class": crowd / (crowd + 5) - 0.5,
            "likeness of classes": 2 * pairs / (shown * (shown - 1)).clamp(min=1) - 0.5,
            "spread within classes": torch.where(batch.shots.amax((1, 2)) > 1, 2 * noise - 1, 0),
            "dimensions, measured": base * dimensions.expand_as(scarcity),
            "dimensions, presumed": (1 - base) * dimensions.expand_as(scarcity),
        }
        return torch.stack(list(items.values()), 1).detach()

    @torch.no_grad()
    def knowledge_used(self, episode: Episode) -> Tensor:
        """For one episode, the weight that each class gave each base class and then each other."""
        return self.solve(DenseBatch(episode, episode.x, self.to_category)).knowledge[0]
