"""A cross-modality graph neural network, after CMGNN."""

from dataclasses import replace
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.episodes import LABELLED, Episode, pad, unpad
from graphfsl.kernels import full_precision
from graphfsl.models.few_shot.cmgnn_nodes import MetaKnowledge, mixup, mixup_draws
from graphfsl.models.few_shot.dpgn import DPGN
from graphfsl.models.few_shot.egnn import EGNN
from graphfsl.models.few_shot.labelled_graph import LabelledGraph
from graphfsl.models.few_shot.pairwise import PairwiseMethod
from graphfsl.models.method import Problem, Share, Traits, class_vectors
from graphfsl.models.registry import register
from graphfsl.models.stages import Examples, Stage, refreshed, trainable
from graphfsl.nn import CategoryToInstance, InstanceToCategory, LearnableScalar, class_means
from graphfsl.nn.regression import SourceWeights, VectorRegression
from graphfsl.nn.shots import fewest_shots
from knowledge.common.errors import InputError


@register("cmgnn")
class CMGNN(PairwiseMethod):
    """EGNN or DPGN, with a node for what each class's vector says, and blends of the supports.

    After Liu, Xie, Yuan and Ma, "Cross-Modality Graph Neural Network for Few-Shot Learning",
    ICME 2021. Only the paper's outline is public, so the equations are a reconstruction.

    Args:
        host: The network that propagates labels.
        layers: The host's layers or generations. Default: its own.
        hidden_channels: The host's width. Default: its own.
        mixup: Synthetic nodes per class.
        meta_nodes: Whether each class gets one.
        knowledge_rows: The size of the learnable knowledge matrix.
        distance_loss: The weight of the loss that draws visual and meta nodes together.
        neighbours: As in the host.
        metric_start: As in the host. Meta nodes then start as a regression of the base classes'
            means on their vectors, and exchange a message with their supports.
        edge_loss: As in the host.
    """

    traits = Traits(transductive=True, needs_class_vectors=True)

    def __init__(
        self,
        problem: Problem,
        *,
        host: Literal["egnn", "dpgn"] = "egnn",
        layers: PositiveInt | None = None,
        hidden_channels: PositiveInt | None = None,
        mixup: NonNegativeInt = 1,
        meta_nodes: bool = True,
        knowledge_rows: PositiveInt = 64,
        distance_loss: NonNegativeFloat = 0.1,
        neighbours: NonNegativeInt = 0,
        metric_start: bool = True,
        edge_loss: Share = 0.0,
        learning_rate: PositiveFloat = 2e-3,
    ) -> None:
        super().__init__(problem, neighbours)
        self.replayable = False  # the host draws its blends, and the category edges vary
        kind = EGNN if host == "egnn" else DPGN
        if not (problem.transductive or kind.traits.inductive):
            raise InputError(
                f"The {host} host uses an episode's queries together. Pass `transductive=True`."
            )
        self.traits = replace(kind.traits, needs_class_vectors=True)
        self.mixup, self.distance_loss, self.learning_rate = mixup, distance_loss, learning_rate
        wider = replace(problem, shots=problem.shots + mixup + meta_nodes)
        sized = {"layers" if host == "egnn" else "generations": layers}
        sized["hidden_channels"] = hidden_channels
        options: dict[str, Any] = {name: size for name, size in sized.items() if size}
        options |= {"neighbours": neighbours, "metric_start": metric_start, "edge_loss": edge_loss}
        self.host = kind(wider, **options)
        self.blend_weight = LearnableScalar(0.02, positive=True) if mixup and metric_start else None
        self.to_category, self.to_instance = InstanceToCategory(), CategoryToInstance()
        sizes = (problem.vector_channels, problem.channels)
        self.meta = MetaKnowledge(*sizes, knowledge_rows) if meta_nodes else None
        self.regression = VectorRegression(*sizes) if meta_nodes and metric_start else None
        if self.regression is not None:
            self.correction, self.trust = nn.Parameter(torch.zeros(())), LearnableScalar(2.5)
            self.meta_weight = LearnableScalar(0.2, positive=True)
            self.sources = SourceWeights(problem.vector_channels)

    def stages(self, encoder: nn.Module) -> list[Stage]:
        centred = self.host.metric_start and not trainable(encoder)

        def fit_base(base: Examples) -> None:
            if centred:
                self.host.normalise.fit(base.x)
            if self.regression is not None:
                x, y, vectors, widths = base.described
                means = class_means(self.host.normalise(x), y)
                self.sources.fit(vectors, widths, means)
                self.regression.fit(self.sources(vectors), means)

        return refreshed(fit_base, super().stages(encoder), encoder)

    def forward(self, episode: Episode) -> Tensor:
        return self.host.classify(self.graph_of(episode)[0])[0]

    def loss(self, episode: Episode) -> Tensor:
        graph, distance = self.graph_of(episode)
        return self.host.loss_on(graph, episode) + self.distance_loss * distance

    def meta_nodes(self, episode: Episode) -> Tensor:
        """[categories, channels]. Each depends on its own class alone."""
        assert self.meta is not None
        store = episode["category"]
        learned = self.meta(class_vectors(episode, self.problem))
        if self.regression is None:
            return learned
        correction = self.correction / learned.shape[1] ** 0.5
        return self.regression(self.sources(store.x), store.base_id) + correction * learned

    def graph_of(self, episode: Episode) -> tuple[LabelledGraph, Tensor | float]:
        """The host's graph with the extra nodes, and the distance loss."""
        graph, ways = self.host.graph_of(episode), [shape.ways for shape in episode.shapes]
        with full_precision(graph.x):
            if self.meta is None:
                return self._with_blends(graph, episode), 0.0
            meta = self.meta_nodes(episode)
            columns = torch.eye(episode.ways, dtype=meta.dtype, device=meta.device)
            labels = torch.cat([columns[:count] for count in ways])
            distance = self._distance(graph, meta, episode) if self.training else 0.0
            weight = 1.0
            if self.regression is not None:
                (graph, meta), weight = self._exchange(graph, meta, episode), self.meta_weight()
            return self._with_blends(graph, episode).joined_by(meta, labels, ways, weight), distance

    def _with_blends(self, graph: LabelledGraph, episode: Episode) -> LabelledGraph:
        if not self.mixup:
            return graph
        counts = [self.mixup * shape.ways for shape in graph.shapes]
        if self.training:
            draws = torch.rand(sum(counts), 3, device=graph.x.device)
        else:
            draws = mixup_draws(graph, episode["instance"].row, counts, self.problem.seed)
        node_weight = 1.0 if self.blend_weight is None else self.blend_weight()
        return graph.joined_by(*mixup(graph, counts, draws), counts, node_weight)

    def _distance(self, graph: LabelledGraph, meta: Tensor, episode: Episode) -> Tensor:
        """The mean squared distance from visual nodes to the meta nodes of their classes."""
        graph = self._with_blends(graph, episode)
        taught = graph.truth.sum(1)
        sizes, ways = zip(*((shape.instances, shape.ways) for shape in graph.shapes), strict=True)
        own = unpad(self.to_instance(pad(meta, ways), pad(graph.truth, sizes)), sizes)
        squares = (graph.x - own).square()
        per_node = squares.sum(1) if self.host.metric_start else squares.mean(1)
        return (per_node * taught).sum() / taught.sum()

    def _exchange(
        self, graph: LabelledGraph, meta: Tensor, episode: Episode
    ) -> tuple[LabelledGraph, Tensor]:
        """Supports and their meta node send each other a message.

        Vectors count for less as the smallest class grows, but alike for all classes: one whose
        supports were less noisy than the others would draw their queries.
        """
        edge_index, owner = episode[LABELLED].edge_index, episode.episode_of("category")
        prior = self.trust() * meta / fewest_shots(graph.shots)[owner]
        x = F.normalize(graph.x + self.to_instance((prior, graph.x), edge_index.flip(0)), dim=1)
        meta = F.normalize(prior + self.to_category((graph.x, meta), edge_index), dim=1)
        return replace(graph, x=x), meta
