"""What the methods that predict edges have in common, and the mean shift that they start as."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.episodes import Episode
from graphfsl.episodes.pairs import pair_products
from graphfsl.kernels import widen
from graphfsl.models.few_shot.labelled_graph import LabelledGraph
from graphfsl.models.few_shot.pairwise import PairwiseMethod
from graphfsl.models.method import Problem
from graphfsl.models.stages import Stage, fit_cl2n_first
from graphfsl.nn import (
    CL2N,
    LabelVote,
    LearnableScalar,
    NeighbourSum,
    PairScore,
    embedding_loss,
    row_share,
)

_CORRECTION_GAIN = 0.1  # gates multiply from layer to layer, and so would their noise


class Propagated(NamedTuple):
    """The last "same class" weights of the edges into queries, and the paper's loss if asked."""

    edges: Tensor
    loss: Tensor | float = 0.0


class EdgeMethod(PairwiseMethod):
    """A subclass defines `propagate`. Queries take the vote of their edges from labelled nodes."""

    def __init__(
        self, problem: Problem, neighbours: int, metric_start: bool, edge_loss: float
    ) -> None:
        super().__init__(problem, neighbours)
        self.metric_start, self.edge_loss = metric_start, edge_loss
        self.normalise, self.vote = CL2N(problem.channels), LabelVote()
        self.confidence = LearnableScalar(1.0, positive=True) if metric_start else None

    def start_corrections_at_zero(self) -> None:
        for part in self.modules():
            if isinstance(part, PairScore):
                part.start_at_zero(_CORRECTION_GAIN)

    def propagate(self, graph: LabelledGraph, with_loss: bool) -> Propagated:
        raise NotImplementedError

    def graph_of(self, episode: Episode) -> LabelledGraph:
        x = self.normalise(episode.x) if self.metric_start else widen(episode.x)
        return LabelledGraph.of(episode, x, self.neighbours)

    def classify(
        self, graph: LabelledGraph, with_loss: bool = False
    ) -> tuple[Tensor, Tensor | float]:
        """The queries' logits, and the paper's loss if asked."""
        graph = graph if self.problem.transductive else graph.per_query()
        edges, loss = self.propagate(graph, with_loss)
        readout = graph.topology.into_queries
        owner = readout.at_receivers(graph.owner)
        shots = graph.episode_sum(graph.votes)[owner]
        logits = self.vote(graph.votes, readout, edges, shots)
        if self.confidence is not None:
            real = graph.shots[owner]
            logits = logits - self.vote.size_advantage(graph.votes, readout, edges, real)
            logits = self.confidence() * logits.masked_fill(shots == 0, 0)
        return logits.masked_fill(shots == 0, -torch.inf), loss

    def forward(self, episode: Episode) -> Tensor:
        return self.classify(self.graph_of(episode))[0]

    def loss(self, episode: Episode) -> Tensor:
        return self.loss_on(self.graph_of(episode), episode)

    def loss_on(self, graph: LabelledGraph, episode: Episode) -> Tensor:
        logits, published = self.classify(graph, with_loss=self.edge_loss > 0)
        loss = (1 - self.edge_loss) * F.cross_entropy(logits, episode.answers)
        return loss + self.edge_loss * published + embedding_loss(episode, self.embedding_loss)

    def stages(self, encoder: nn.Module) -> list[Stage]:
        stages = super().stages(encoder)
        return fit_cl2n_first(self.normalise, stages, encoder) if self.metric_start else stages


class MeanShift(nn.Module):
    r"""Moves unit vectors towards their neighbours and away from their episode's mean.

    .. math::
        z'_i \propto z_i + a_i \sum_j \tilde E_{ij} z_j - c \, \bar z

    Its three weights are the same for every direction, so they cannot memorise classes. So that no
    class gains from its number of shots, supports send each other nothing, all classes count alike,
    and the step shrinks where unequal classes are all that the episode holds.

    Args:
        labelled: The initial :math:`a` of labelled nodes.
        unlabelled: That of other nodes.
        centring: The initial :math:`c`.
    """

    def __init__(self, labelled: float, unlabelled: float, centring: float) -> None:
        super().__init__()
        self.labelled, self.unlabelled = LearnableScalar(labelled), LearnableScalar(unlabelled)
        self.centring, self.gather = LearnableScalar(centring), NeighbourSum()

    def forward(self, z: Tensor, graph: LabelledGraph, edge_weight: Tensor) -> Tensor:
        pull = torch.where(graph.is_labelled, self.labelled(), self.unlabelled())[:, None]
        edge_weight = edge_weight * graph.source_weight
        near = self.gather(z, graph.topology, row_share(edge_weight, graph.topology))
        weight = graph.node_weight[:, None]
        mean = graph.episode_sum(z * weight) / graph.episode_sum(weight)
        away = (self.centring() * mean).index_select(0, graph.owner)
        return F.normalize(z.addcmul(graph.evenness, pull * near - away), dim=1)


class CosineScore(torch.nn.Module):
    """`sharpness * (z_i . z_j - threshold)` for each edge [E], with both learned."""

    def __init__(self, sharpness: float, threshold: float) -> None:
        super().__init__()
        self.sharpness = LearnableScalar(sharpness, positive=True)
        self.threshold = LearnableScalar(threshold)

    def forward(self, z: Tensor, graph: LabelledGraph) -> Tensor:
        return self.sharpness() * (pair_products(z, graph.topology) - self.threshold())
