"""The edge-labelling graph neural network."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from graphfsl.models.few_shot.edge_method import CosineScore, EdgeMethod, MeanShift, Propagated
from graphfsl.models.few_shot.labelled_graph import LabelledGraph
from graphfsl.models.method import Dropout, Problem, Share, Traits
from graphfsl.models.registry import register
from graphfsl.nn import EdgeLabelConv, EdgeLabelUpdate

_EARLY_LAYER_WEIGHT = 0.5


@register("egnn")
class EGNN(EdgeMethod):
    """Predicts whether two nodes share a class, updating nodes and edges in turn.

    Kim, Kim, Kim and Yoo, "Edge-Labeling Graph Neural Network for Few-shot Learning", CVPR 2019.
    Labels enter through the edges alone, so the weights take any ways and shots.

    Args:
        layers: Rounds of node and edge updates.
        hidden_channels: The width of updated nodes. Pair networks are 2, 2, 1 and 1 times as wide.
        dropout: In the pair networks of all layers but the last.
        neighbours: If not 0, a node aggregates from this many nearest and from the labelled ones.
        metric_start: Begin as mean shift on cosines, and learn a correction to it.
        edge_loss: The share of the paper's edge loss; the rest is the vote's cross-entropy.
        embedding_loss: The weight of a batch-wide contrastive loss on an encoder that trains.
    """

    traits = Traits(transductive=True)

    def __init__(
        self,
        problem: Problem,
        *,
        layers: PositiveInt = 3,
        hidden_channels: PositiveInt = 96,
        dropout: Dropout = 0.0,
        neighbours: NonNegativeInt = 0,
        metric_start: bool = True,
        edge_loss: Share = 0.0,
        embedding_loss: NonNegativeFloat = 1.0,
        learning_rate: PositiveFloat = 2e-3,
    ) -> None:
        super().__init__(problem, neighbours, metric_start, edge_loss)
        self.embedding_loss, self.learning_rate = embedding_loss, learning_rate
        inputs = [problem.channels] + [hidden_channels] * (layers - 1)
        widths = [factor * hidden_channels for factor in (2, 2, 1, 1)]
        self.convs = nn.ModuleList(EdgeLabelConv(width, hidden_channels) for width in inputs)
        rates = [dropout] * (layers - 1) + [0.0]
        self.updates = nn.ModuleList(EdgeLabelUpdate(hidden_channels, widths, r) for r in rates)
        if metric_start:
            pull = 2.5 if problem.transductive else 0.0  # a lone query has no crowd to join
            later = [MeanShift(pull, pull, 0.0) for _ in range(layers - 1)]
            self.shifts = nn.ModuleList([MeanShift(0.5, 0.5, 0.9), *later])
            later_scores = [CosineScore(5.5, 1.2) for _ in later]
            self.cosines = nn.ModuleList([CosineScore(15, 0.45), *later_scores])
            self.start_corrections_at_zero()

    def propagate(self, graph: LabelledGraph, with_loss: bool) -> Propagated:
        topology, same, layers = graph.topology, graph.initial_edges(0.5), len(self.convs)
        x = z = graph.x
        bias, loss, into_queries = None, z.new_zeros(()), topology.query_edges
        for depth, (conv, update) in enumerate(zip(self.convs, self.updates, strict=True)):
            x, last = conv(x, topology, same), depth == layers - 1
            if self.metric_start:
                z = self.shifts[depth](z, graph, same)
                bias = self.cosines[depth](z, graph)
            if last and not with_loss:
                bias = None if bias is None else bias[into_queries]
                return Propagated(update(x, topology.into_queries, same[into_queries], bias))
            same = update(x, topology, same, bias)
            if with_loss:
                loss = loss + (1 if last else _EARLY_LAYER_WEIGHT) * graph.edge_loss(same) / layers
        return Propagated(same[into_queries], loss)
