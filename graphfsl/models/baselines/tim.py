"""Transductive information maximisation."""

from collections.abc import Callable
from types import MappingProxyType
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from graphfsl.episodes import pad
from graphfsl.kernels import products
from graphfsl.models.baselines.frozen import OnFrozenFeatures
from graphfsl.models.method import Problem
from graphfsl.models.registry import register
from graphfsl.nn import DenseBatch


@register("tim")
class TIM(OnFrozenFeatures):
    """Class weights tuned so that queries are confident and spread over the classes.

    Boudiaf et al., "Transductive Information Maximization for Few-Shot Learning", NeurIPS 2020
    (TIM-GD), and Veilleux et al., NeurIPS 2021, for `alpha`. The loss is
    fit x CE(supports) - spread x H(mean prediction) + confidence x mean H(prediction).

    Args:
        alpha: Above 1, use the alpha-entropy, which tolerates imbalance, with all weights 1.
            Its authors use 2 at 1 shot and 7 from 5 shots.
        temperature: The scale of the logits.
        metric: `euclidean` as published; `cosine` also normalises the class weights.
    """

    options_for_uneven_classes = MappingProxyType({"alpha": 10.0})

    def __init__(
        self,
        problem: Problem,
        *,
        alpha: Annotated[float, Field(ge=1)] = 1.0,
        steps: NonNegativeInt = 1000,
        rate: PositiveFloat = 1e-4,
        temperature: PositiveFloat = 15.0,
        fit: NonNegativeFloat | None = None,
        spread: NonNegativeFloat = 1.0,
        confidence: NonNegativeFloat | None = None,
        metric: Literal["euclidean", "cosine"] = "euclidean",
    ) -> None:
        super().__init__(problem)
        self.alpha, self.steps, self.rate = alpha, steps, rate
        self.temperature, self.metric, self.spread = temperature, metric, spread
        usual = 0.1 if alpha == 1 else 1.0
        self.fit = usual if fit is None else fit
        self.confidence = usual if confidence is None else confidence

    def prepare(self, x: Tensor) -> Tensor:
        return F.normalize(x, dim=1)

    def classify(self, batch: DenseBatch) -> Tensor:
        weights = batch.class_means(batch.x)
        gradient = self.gradient_function(batch)
        optimizer = torch.optim.Adam([weights], self.rate, fused=True)
        for _ in range(self.steps):
            weights.grad = gradient(weights)
            optimizer.step()
        return batch.queries(self.logits(weights, batch.x, batch.shots > 0).mT)

    def logits(self, weights: Tensor, points: Tensor, shown: Tensor) -> Tensor:
        """[episodes, ways, instances]: softmax over a short last axis is several times slower."""
        offset = torch.zeros_like(weights[..., :1])
        if self.metric == "cosine":
            weights = F.normalize(weights, dim=2)
        else:
            offset = -0.5 * self.temperature * weights.square().sum(2, True)
        offset.masked_fill_(~shown, -torch.inf)
        return products(self.temperature * weights, points).add_(offset)

    def gradient_function(self, batch: DenseBatch) -> Callable[[Tensor], Tensor]:
        """The loss's gradient in closed form, which spares autograd's cost in every step."""
        columns, labels, shown = batch.x.mT.contiguous(), batch.labels.mT, batch.shots > 0
        points = batch.x
        is_query = pad(batch.episode["instance"].is_query, batch.sizes)[:, None].to(columns)
        is_query = is_query / is_query.sum(2, True)
        per_support = self.fit / batch.shots.sum(1, True)
        is_support, target = labels.sum(1, True) * per_support, labels * per_support

        def slope(p: Tensor) -> Tensor:
            """Minus the entropy's derivative, up to a constant."""
            if self.alpha == 1:
                return (p + 1e-12).log_()
            return p ** (self.alpha - 1) * (self.alpha / (self.alpha - 1))

        def gradient(weights: Tensor) -> Tensor:
            p = self.logits(weights, points, shown).softmax(1)
            by_p = torch.add(self.spread * slope(p @ is_query.mT), slope(p), alpha=-self.confidence)
            by_p = (by_p - (by_p * p).sum(1, True)).mul_(is_query)
            by_logit = (by_p.add_(is_support).mul_(p) - target).mul_(self.temperature)
            pull = products(by_logit, columns)
            if self.metric == "euclidean":
                return pull.addcmul_(weights, by_logit.sum(2, True), value=-1)
            length = weights.norm(dim=2, keepdim=True).clamp_(min=1e-12)
            along = (pull * weights).sum(2, True) / length**2
            return pull.addcmul_(weights, along, value=-1).div_(length)

        return gradient
