"""The few-shot GNN of Garcia and Bruna."""

import math
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.data.keyed import keyed_uniform
from graphfsl.episodes import Episode, Oracle, Topology, complete, nearest_neighbours, per_query
from graphfsl.episodes.pairs import pair_products
from graphfsl.kernels import widen
from graphfsl.models.few_shot.gnn_active import LabelRequest
from graphfsl.models.few_shot.pairwise import PairwiseMethod
from graphfsl.models.method import Dropout, Problem, Traits
from graphfsl.models.registry import register
from graphfsl.models.stages import Stage, fit_cl2n_first
from graphfsl.nn import CL2N, GraphConv, LabelVote, MLPDistance, SplitFeatures
from graphfsl.nn.shots import equal_weights
from knowledge.common.errors import InputError


@register("gnn")
class GNN(PairwiseMethod):
    """Graph convolutions over learned edges, with labels as node features.

    Garcia and Bruna, "Few-Shot Learning with Graph Neural Networks", ICLR 2018. Each query gets a
    graph of its own, unless the problem is transductive. Unlabelled supports are ordinary nodes.

    Args:
        layers: Hidden layers, before the output layer.
        hidden_channels: What each hidden layer appends to the node features.
        widths: The hidden widths of each layer's pair network.
        dropout: In the output layer's pair network.
        unknown_label: The label slots of queries and unlabelled supports.
        active: How each query's graph chooses one support label to ask for, after layer 1.
        neighbours: If not 0, a transductive graph joins each node to this many nearest ones.
        metric_start: Begin as a cosine nearest-neighbour vote and learn a correction to it.
            False gives the network as published.
        embedding_loss: The weight of a batch-wide contrastive loss on an encoder that trains.
    """

    traits = Traits(transductive=True, fixed_ways=True)

    def __init__(
        self,
        problem: Problem,
        *,
        layers: PositiveInt = 2,
        hidden_channels: PositiveInt = 48,
        widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (192, 192, 96, 96),
        dropout: Dropout = 0.0,
        unknown_label: Literal["zeros", "uniform"] = "zeros",
        active: Literal["off", "nearest", "attention", "random"] = "off",
        neighbours: NonNegativeInt = 0,
        metric_start: bool = True,
        embedding_loss: NonNegativeFloat = 1.0,
        learning_rate: PositiveFloat = 2e-3,
    ) -> None:
        super().__init__(problem, neighbours)
        if active != "off" and problem.transductive:
            raise InputError("active asks for a label per query's own graph. Omit `transductive`.")
        self.metric_start = metric_start
        self.blank = 1 / problem.ways if unknown_label == "uniform" else 0.0
        self.embedding_loss, self.learning_rate = embedding_loss, learning_rate

        first = problem.channels + problem.ways
        *hidden, last = (first + depth * hidden_channels for depth in range(layers + 1))
        self.normalise = CL2N(problem.channels)
        self.edges = nn.ModuleList(MLPDistance(width, widths) for width in hidden)
        self.convs = nn.ModuleList(GraphConv(width, hidden_channels) for width in hidden)
        self.norms = nn.ModuleList(nn.BatchNorm1d(hidden_channels) for _ in hidden)
        self.output_edges = MLPDistance(last, widths, dropout)
        self.output = GraphConv(last, problem.ways)
        self.asks_oracle = active != "off"
        if active != "off":
            self.replayable = False
            self.request = LabelRequest(hidden[0] + hidden_channels, active)
        if metric_start:
            self.log_sharpness = nn.Parameter(torch.full([layers + 1], math.log(12)))
            self.vote = LabelVote()
            for edges in (*self.edges, self.output_edges):
                edges.start_at_zero()
            for weight in self.output.parameters():
                nn.init.zeros_(weight)

    def forward(self, episode: Episode, oracle: Oracle | None = None) -> Tensor:
        z = self.normalise(episode.x) if self.metric_start else widen(episode.x)
        spare = (0, self.problem.ways - episode.ways)
        labels, shots = (F.pad(part, spare).to(z.dtype) for part in (episode.labels, episode.shots))
        topology = self._topology(z, episode)
        readout, x = topology.into_queries, SplitFeatures(torch.cat([z, self._slots(labels)], 1))

        shots = shots[topology.at_nodes(episode.episode_of("instance"))]
        labels = topology.at_nodes(labels)
        given, node_weight = labels, equal_weights(shots)
        belief, votes = labels * node_weight, shots * node_weight
        cosine = pair_products(z, topology) if self.metric_start else None

        for depth, layer in enumerate(zip(self.edges, self.convs, self.norms, strict=True)):
            edges, conv, norm = layer
            weight = edges(x, topology, self._bias(cosine, depth))
            hidden = F.leaky_relu(norm(conv(x, topology, weight)))
            x = x.append(hidden)
            if depth == 0 and oracle is not None:
                labels = self._ask(oracle, episode, x, readout, labels)
                x = SplitFeatures(z, torch.cat([self._slots(labels), hidden], 1))
            if self.metric_start:
                guess = self.vote(belief, topology, weight, votes).softmax(1)
                belief = torch.where(labels.any(1, keepdim=True), labels * node_weight, guess)

        cosine = pair_products(z, readout) if self.metric_start else None
        weight = self.output_edges(x, readout, self._bias(cosine, -1))
        logits, shots = self.output(x, readout, weight), readout.at_receivers(shots)
        if self.metric_start:
            logits = logits + self.vote(belief, readout, weight, readout.at_receivers(votes))
            if not self.neighbours:  # only the supports' part of the vote has that advantage
                direct, total = (
                    self.vote.neighbour_sum(part, readout, weight).sum(1, keepdim=True)
                    for part in (given * node_weight, belief)
                )
                share = (direct / total.clamp(min=1e-12)).sqrt().detach()
                logits = logits - share * self.vote.size_advantage(given, readout, weight, shots)
        return logits.masked_fill(shots == 0, -torch.inf)[:, : episode.ways]

    def _topology(self, z: Tensor, episode: Episode) -> Topology:
        if episode.ways > self.problem.ways:
            raise InputError(
                f"This gnn takes at most the {self.problem.ways} ways that it was built for, not "
                f"{episode.ways}. Train it with more ways, or use protonet or simpleshot."
            )
        if self.neighbours:
            return nearest_neighbours(z, episode.shapes, self.neighbours)
        return (complete if self.problem.transductive else per_query)(episode.shapes, z.device)

    def _slots(self, labels: Tensor) -> Tensor:
        return labels + self.blank * ~labels.any(1, keepdim=True)

    def _bias(self, cosine: Tensor | None, depth: int) -> Tensor | None:
        return None if cosine is None else self.log_sharpness[depth].exp() * cosine

    def _ask(
        self, oracle: Oracle, episode: Episode, x: SplitFeatures, readout: Topology, labels: Tensor
    ) -> Tensor:
        """`labels`, with one more per graph. The oracle is told the chosen rows only."""
        rows = readout.at_nodes(episode["instance"].row)
        if self.training:
            uniform = torch.rand(readout.edge_index.shape[1], device=rows.device)
        else:
            keys = rows[readout.edge_index].cpu().numpy()
            uniform = labels.new_tensor(keyed_uniform(self.problem.seed, *keys))
        candidate = ~labels.any(1)[readout.edge_index[0]]
        nodes, gate = self.request(x, readout, candidate, uniform.clamp(1e-9, 1 - 1e-7))
        if not len(nodes):
            return labels
        instance = readout.at_nodes(torch.arange(len(episode.x), device=rows.device))
        asked, place = instance[nodes].unique(return_inverse=True)
        class_ids = episode.class_ids[episode.episode_of("instance")[instance[nodes]]]
        answer = class_ids == oracle(episode["instance"].row[asked])[place, None]
        answer = F.pad(answer, (0, labels.shape[1] - episode.ways))
        return labels.index_add(0, nodes, answer * gate[:, None])

    def stages(self, encoder: nn.Module) -> list[Stage]:
        stages = super().stages(encoder)
        return fit_cl2n_first(self.normalise, stages, encoder) if self.metric_start else stages
