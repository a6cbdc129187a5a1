"""Label propagation."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from graphfsl.models.baselines.frozen import OnCentredFeatures
from graphfsl.models.method import Problem
from graphfsl.models.registry import register
from graphfsl.nn import DenseBatch
from graphfsl.nn.label_spreading import adjacency, neighbour_graph, spread_labels


@register("labelprop")
class LabelProp(OnCentredFeatures):
    """Labels diffuse over a nearest-neighbour graph of supports and queries.

    Liu et al., "Learning to Propagate Labels", ICLR 2019, with a fixed length scale.

    Args:
        neighbours: An edge is kept if either end has the other among this many nearest.
        alpha: The share of a node's score that comes from its neighbours.
        sharpness: Edges weigh exp(-sharpness x squared distance).
    """

    def __init__(
        self,
        problem: Problem,
        *,
        neighbours: PositiveInt = 20,
        alpha: Annotated[float, Field(gt=0, lt=1)] = 0.7,
        sharpness: PositiveFloat = 5.0,
    ) -> None:
        super().__init__(problem)
        self.neighbours, self.alpha, self.sharpness = neighbours, alpha, sharpness

    def classify(self, batch: DenseBatch) -> Tensor:
        source, distance = neighbour_graph(batch.x, batch.real, self.neighbours)
        weight = adjacency(source, (-self.sharpness * distance).exp(), symmetric=True)
        # Each class starts with the same total, however many shots it has.
        seeds = batch.labels / batch.shots.clamp(min=1).mT
        scores = spread_labels(weight, seeds, self.alpha)
        return batch.queries(scores).clamp(min=1e-12).log()
