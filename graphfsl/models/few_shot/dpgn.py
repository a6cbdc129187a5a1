"""The distribution propagation graph network."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.models.few_shot.edge_method import CosineScore, EdgeMethod, MeanShift, Propagated
from graphfsl.models.few_shot.labelled_graph import LabelledGraph
from graphfsl.models.method import Dropout, Problem, Share, Traits
from graphfsl.models.registry import register
from graphfsl.nn import DistributionUpdate, EdgeBlock, NeighbourSum, PointUpdate
from knowledge.common.errors import InputError

_EARLY_GENERATION_WEIGHT = 0.2
_SIDE_LOSS_WEIGHT = 0.1


@register("dpgn")
class DPGN(EdgeMethod):
    """A graph of embeddings and a graph of similarities to the supports update each other.

    Yang, Li, Zhang, Zhou, Zhou and Liu, "DPGN: Distribution Propagation Graph Network for Few-shot
    Learning", CVPR 2020. It has a weight for each labelled support's slot.

    Args:
        generations: Rounds of updates.
        hidden_channels: The width that features are mapped to.
        squared: Compare nodes by squared differences, not absolute ones.
        dropout: In the pair networks of all generations but the last.
        neighbours: If not 0, a node aggregates from this many nearest and from the labelled ones.
        metric_start: Begin as soft k-means on cosines, and learn a correction to it.
        edge_loss: The share of the paper's losses; the rest is the vote's cross-entropy.
        embedding_loss: The weight of a batch-wide contrastive loss on an encoder that trains.
    """

    traits = Traits(inductive=False, transductive=True, fixed_ways=True, fixed_shots=True)

    def __init__(
        self,
        problem: Problem,
        *,
        generations: PositiveInt = 6,
        hidden_channels: PositiveInt = 128,
        squared: bool = True,
        dropout: Dropout = 0.0,
        neighbours: NonNegativeInt = 0,
        metric_start: bool = True,
        edge_loss: Share = 0.0,
        embedding_loss: NonNegativeFloat = 1.0,
        learning_rate: PositiveFloat = 2e-3,
    ) -> None:
        super().__init__(problem, neighbours, metric_start, edge_loss)
        self.embedding_loss, self.learning_rate = embedding_loss, learning_rate
        self.slots, width = problem.ways * problem.shots, hidden_channels
        rates = [dropout] * (generations - 1) + [0.0]
        channels = problem.channels
        self.project = nn.Identity() if channels == width else nn.Linear(channels, width)
        self.first_edges = EdgeBlock(width, squared, dropout)
        self.point_edges = nn.ModuleList(EdgeBlock(width, squared, rate) for rate in rates)
        # The last generation's distribution graph feeds only the paper's loss.
        fed = rates if edge_loss else rates[:-1]
        self.distributions = nn.ModuleList(DistributionUpdate(self.slots) for _ in fed)
        self.distribution_edges = nn.ModuleList(EdgeBlock(self.slots, squared, r) for r in fed)
        self.points = nn.ModuleList(PointUpdate(width) for _ in rates[1:])
        self.gather = NeighbourSum()
        if metric_start:
            self.cosines = nn.ModuleList(CosineScore(3.3, 0.3) for _ in rates)
            self.agreements = nn.ModuleList(CosineScore(1.2, 1.0) for _ in fed)
            sharpness = [6, *[2] * len(fed)][: len(fed)]
            self.likenesses = nn.ModuleList(CosineScore(value, 1.0) for value in sharpness)
            steps = [(1.2, 1.6, 1.1), *[(1.8, 0.4, 0.1)] * generations][: generations - 1]
            self.shifts = nn.ModuleList(MeanShift(*step) for step in steps)
            self.start_corrections_at_zero()

    def propagate(self, graph: LabelledGraph, with_loss: bool) -> Propagated:
        topology, slots, generations = graph.topology, self._slots(graph), len(self.point_edges)
        edges = graph.initial_edges(1 / self.slots)
        distribution = self.gather(slots, topology, edges) + slots
        if not self.metric_start:  # as published, queries meet only through the supports
            edges = edges * graph.is_labelled[topology.edge_index].any(0)
        x, z, spread = self.project(graph.x), graph.x, edges
        edges = self.first_edges(x, topology, edges)
        loss, into_queries = z.new_zeros(()), topology.query_edges

        for g, point_edges in enumerate(self.point_edges):
            bias = self.cosines[g](z, graph) if self.metric_start else None
            last = g == generations - 1
            if last and not with_loss:
                bias = None if bias is None else bias[into_queries]
                return Propagated(point_edges(x, topology.into_queries, edges[into_queries], bias))
            edges = point_edges(x, topology, edges, bias)
            distribution = self.distributions[g](distribution, topology, edges, slots)
            bias = self._agreement(g, z, graph, edges) if self.metric_start else None
            spread = self.distribution_edges[g](distribution, topology, spread, bias)
            if with_loss:
                side = self._node_loss(x, graph) + graph.edge_loss(spread)
                weight = (1 if last else _EARLY_GENERATION_WEIGHT) / generations
                loss = loss + weight * (graph.edge_loss(edges) + _SIDE_LOSS_WEIGHT * side)
            if not last:
                x = self.points[g](x, topology, spread)
                z = self.shifts[g](z, graph, spread) if self.metric_start else z
        return Propagated(edges[into_queries], loss)

    def _slots(self, graph: LabelledGraph) -> Tensor:
        """One-hot places of the labelled supports [nodes, slots], with zeros for other nodes."""
        for shape in graph.shapes:
            if (shape.ways, shape.labelled) != (self.problem.ways, self.slots):
                raise InputError(
                    f"This DPGN takes {self.slots} labelled nodes of {self.problem.ways} classes, "
                    f"not {shape.labelled} of {shape.ways}. Train it again, or use egnn or kgprop."
                )
        place = (graph.is_labelled.cumsum(0) - 1) % self.slots
        return F.one_hot(place, self.slots).to(graph.x) * graph.is_labelled[:, None]

    def _agreement(self, g: int, z: Tensor, graph: LabelledGraph, edges: Tensor) -> Tensor:
        """High between nodes that are alike and lean towards the same class."""
        votes = F.normalize(self.gather(graph.votes, graph.topology, edges), p=1, dim=1)
        belief = torch.where(graph.is_labelled[:, None], graph.labels, votes)
        return self.agreements[g](belief, graph) + self.likenesses[g](z, graph)

    def _node_loss(self, x: Tensor, graph: LabelledGraph) -> Tensor:
        """Cross-entropy, over classes, of each query's summed distances to their supports."""
        readout = graph.topology.into_queries
        distance = self.first_edges.score.compare(x, readout.edge_index).sum(1)
        logits = -self.gather(graph.labels, readout, distance)
        return F.cross_entropy(logits, readout.at_receivers(graph.truth))
