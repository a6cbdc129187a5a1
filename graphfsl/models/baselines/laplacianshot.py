"""LaplacianShot."""

from types import MappingProxyType

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from graphfsl.models.baselines.frozen import OnCentredFeatures
from graphfsl.models.method import Problem
from graphfsl.models.registry import register
from graphfsl.nn import DenseBatch
from graphfsl.nn.label_spreading import adjacency, neighbour_graph


@register("laplacianshot")
class LaplacianShot(OnCentredFeatures):
    """Nearest class mean, with neighbouring queries pushed to agree.

    Ziko, Dolz, Granger and Ben Ayed, "Laplacian Regularized Few-Shot Learning", ICML 2020.

    Args:
        strength: The weight of the neighbours' beliefs (the paper's lambda).
        neighbours: How many other queries each query aggregates from.
        rectify: First move the class means towards the queries nearest to them.
        rectify_sharpness: The scale of the cosines that weigh examples in doing so.
    """

    options_for_uneven_classes = MappingProxyType({"rectify": False})

    def __init__(
        self,
        problem: Problem,
        *,
        strength: NonNegativeFloat = 0.7,
        neighbours: PositiveInt = 2,
        steps: NonNegativeInt = 20,
        rectify: bool = True,
        rectify_sharpness: PositiveFloat = 10.0,
    ) -> None:
        super().__init__(problem)
        self.strength, self.neighbours, self.steps = strength, neighbours, steps
        self.rectify, self.rectify_sharpness = rectify, rectify_sharpness

    def classify(self, batch: DenseBatch) -> Tensor:
        query, means = batch.queries(batch.x), batch.class_means(batch.x)
        real = batch.queries(batch.real)
        if self.rectify:
            query, means = self._rectified(batch, query, real, means)
        closeness = self.nearest_mean.closeness(batch, query, means)
        source, distance = neighbour_graph(query, real, self.neighbours)
        edges = adjacency(source, self.strength * distance.isfinite().to(query))
        # Class-major, because softmax over a short last axis is several times slower.
        logits = closeness = closeness.mT.contiguous()
        for _ in range(self.steps):
            belief = logits.softmax(1)
            received = torch.bmm(edges, belief.mT).mT if edges.is_sparse else belief.bmm(edges.mT)
            logits = closeness + received
        return logits.mT

    def _rectified(
        self, batch: DenseBatch, query: Tensor, real: Tensor, means: Tensor
    ) -> tuple[Tensor, Tensor]:
        labels, support = batch.labels[:, : batch.supports], batch.x[:, : batch.supports]
        centre = (means * batch.shots).sum(1, True) / batch.shots.sum(1, True)
        query = query + centre - query.sum(1, True) / real.sum(1, True)
        points, counted = torch.cat([support, query], 1), torch.cat([labels.sum(2, True), real], 1)
        cosine = F.normalize(points, dim=2) @ F.normalize(means, dim=2).mT
        cosine = cosine.masked_fill(batch.shots.mT == 0, -torch.inf)
        member = F.one_hot(cosine.argmax(2), means.shape[1]) * counted
        size = member.sum(1)[..., None]
        weight = member * (self.rectify_sharpness * cosine).softmax(2)
        moved = weight.mT @ points / size.clamp(min=1)
        return query, torch.where(size > 0, moved, means)
