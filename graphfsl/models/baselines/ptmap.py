"""PT-MAP."""

from types import MappingProxyType

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from graphfsl.kernels import products
from graphfsl.models.baselines.frozen import OnFrozenFeatures
from graphfsl.models.method import Problem
from graphfsl.models.registry import register
from graphfsl.nn import DenseBatch
from graphfsl.nn.transport import sinkhorn


@register("ptmap")
class PTMap(OnFrozenFeatures):
    """Class means refined by optimal transport of the queries. It assumes balanced classes.

    Hu, Gripon and Pateux, "Leveraging the Feature Distribution in Transfer-based Few-Shot
    Learning", arXiv:2006.03806.

    Args:
        power: Applied to each feature's size, keeping its sign.
        centre: Subtract the supports' mean from supports and the queries' mean from queries.
        balanced: Give every class the same share of the queries. False is plain soft k-means.
        size_prior: Without `balanced`, the weight of each class's estimated log share.
        sharpness: The scale of squared distances in the transport plan.
        rate: How far the means move in each step.
    """

    options_for_uneven_classes = MappingProxyType(
        {"balanced": False, "centre": False, "size_prior": 1.0, "sharpness": 20.0}
    )

    def __init__(
        self,
        problem: Problem,
        *,
        power: PositiveFloat = 0.5,
        centre: bool = True,
        balanced: bool = True,
        size_prior: NonNegativeFloat = 0.0,
        sharpness: PositiveFloat = 10.0,
        rate: PositiveFloat = 0.2,
        steps: NonNegativeInt = 20,
    ) -> None:
        super().__init__(problem)
        self.power, self.centre, self.balanced = power, centre, balanced
        self.size_prior = size_prior
        self.sharpness, self.rate, self.steps = sharpness, rate, steps

    def prepare(self, x: Tensor) -> Tensor:
        return F.normalize((x.abs() + 1e-6).pow_(self.power).copysign_(x), dim=1)

    def classify(self, batch: DenseBatch) -> Tensor:
        support, labels = batch.x[:, : batch.supports], batch.labels[:, : batch.supports]
        query, real = batch.queries(batch.x), batch.queries(batch.real)
        if self.centre:
            count, counted = real.sum(1, True), labels.sum(2, True)
            centre = counted.mT @ support / counted.sum(1, True)
            support = F.normalize(support - centre, dim=2)
            # A lone query would be centred to nothing.
            centre = torch.where(count > 1, query.sum(1, True) / count, centre)
            query = F.normalize(query - centre, dim=2) * real

        # Means are mixtures of the class sums and the queries, whose Gram matrix is small at first.
        basis = torch.cat([labels.mT @ support, query], 1)
        columns = basis.mT.contiguous() if basis.shape[1] > 2 * basis.shape[2] else None
        gram = products(basis, basis) if columns is None else basis
        ways = labels.shape[2]
        own = torch.eye(ways, device=basis.device).expand(len(basis), -1, -1)
        mixture = F.pad(own, (0, query.shape[1])) / batch.shots.clamp(min=1)
        shown, real = batch.shots > 0, real.mT
        quota = shown * real.sum(2, True) / shown.sum(1, True)
        scaling = torch.zeros_like(quota)
        for step in range(self.steps + 1):
            dots = products(mixture if columns is None else products(mixture, columns), gram)
            logits = self.sharpness * (2 * dots[..., ways:] - (dots * mixture).sum(2, True))
            logits = logits.masked_fill(~shown, -torch.inf)
            if self.balanced:
                scaling = sinkhorn(logits, real, quota, scaling)
            if step < self.steps:
                plan = (logits + scaling).softmax(1) * real
                target = torch.cat([own, plan], 2) / (batch.shots + plan.sum(2, True)).clamp(min=1)
                mixture = mixture.lerp(target, self.rate)
                if not self.balanced:
                    scaling = self.size_prior * (batch.shots + plan.sum(2, True)).clamp(min=1).log()
        return (logits + scaling).mT
