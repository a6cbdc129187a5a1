"""TGG's network: a generated graph over a bank of labelled features, which queries read."""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.episodes import Topology
from graphfsl.kernels import full_precision, widen
from graphfsl.models.zero_shot.tgg_bank import Bank
from graphfsl.nn import LearnableScalar, MultiHeadSAGEConv, NeighbourSum, PairScore
from graphfsl.nn.conv.multi_head_sage import Aggregator
from graphfsl.nn.label_spreading import spread_labels

_GUESS_TEMPERATURE = 0.1
_CORRECTION_GAIN = 0.3
_KERNEL_WIDTH = 32


class Relation(NamedTuple):
    """Each query's share of each class's propagated label, and the bank's generated edges."""

    shares: Tensor
    edge_index: Tensor
    edge_weight: Tensor

    @property
    def logits(self) -> Tensor:
        return self.shares.clamp(min=1e-30).log()


class RelationGraph(nn.Module):
    r"""Aggregation over class-graph neighbours, graph convolutions, and label propagation.

    Edges weigh :math:`\exp(-\Phi)`, where :math:`\Phi` is the softplus of an MLP of
    :math:`|h_v - h_u|` plus a multiple of the cosine distance. The MLP starts at zero.
    Only bank nodes send messages, so no query affects another.

    Args:
        channels: The width of features.
        widths: Of the aggregation layers; none leaves aggregation out.
        gcn_widths: Of the graph convolutions; none leaves them out.
        sampled: The related classes that a node takes one neighbour from.
        neighbours: The bank nodes that a node has generated edges from.
    """

    def __init__(
        self,
        channels: int,
        widths: tuple[int, ...],
        gcn_widths: tuple[int, ...],
        aggregator: Aggregator = "attention",
        sampled: int = 10,
        neighbours: int = 20,
    ) -> None:
        super().__init__()
        self.sampled, self.neighbours, sizes = sampled, neighbours, (channels, *widths)
        self.hops = nn.ModuleList(MultiHeadSAGEConv(a, b, aggregator) for a, b in pairwise(sizes))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)
        sizes = (sizes[-1], *gcn_widths)
        self.convs = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairwise(sizes))
        self.kernels = nn.ModuleList(PairScore(width, [_KERNEL_WIDTH]) for width in sizes)
        for kernel in self.modules():
            if isinstance(kernel, PairScore):
                kernel.start_at_zero(_CORRECTION_GAIN)
        self.sharpness = nn.ModuleList(LearnableScalar(5.0, positive=True) for _ in sizes)
        self.readout_sharpness = LearnableScalar(20.0, positive=True)
        self.spreading = LearnableScalar(-4.0)
        self.gather = NeighbourSum()

    def forward(self, bank: Bank, queries: Tensor) -> Relation:
        classes, copies, _ = bank.items.shape
        size, device = classes * copies, queries.device
        label = torch.arange(classes, device=device).repeat_interleave(copies)
        h = torch.cat([bank.items.flatten(0, 1), queries]) * queries.shape[1] ** 0.5
        with full_precision(queries):
            # A bank node stands at its class's centre, since it knows its label.
            own = F.normalize(bank.centres, dim=1)
            cosine = torch.cat([(own @ own.T)[label], queries @ bank.centres.T + bank.bias])
            topology, class_weight = self._sample(bank, cosine[size:], label)
        for hop, norm in zip(self.hops, self.norms, strict=True):
            h = norm(hop(h, topology, class_weight)).relu()

        cosine = cosine.repeat_interleave(copies, 1).fill_diagonal_(-torch.inf)
        near, source = cosine.topk(min(self.neighbours, size - 1))
        topology = _from_sources(source)
        for conv, kernel, sharpness in zip(self.convs, self.kernels, self.sharpness, strict=False):
            weight = kernel(h, topology, sharpness() * (near.flatten() - 1)).sigmoid()
            scale = (1 + weight.view_as(near).sum(1, True)).rsqrt()
            sent = scale * conv(h)
            h = (scale * (sent + self.gather(sent, topology, weight))).relu()

        # The last kernel joins bank nodes to their nearest, and each query to the whole bank.
        among = _from_sources(source[:size]).edge_index
        everyone = torch.arange(size, device=device).expand(len(queries), -1)
        edges = torch.cat([among, _from_sources(everyone, first=size).edge_index], 1)
        bias = (
            self.sharpness[-1]() * (near[:size].flatten() - 1),
            self.readout_sharpness() * (cosine[size:].flatten() - 1),
        )
        log_weight = F.logsigmoid(self.kernels[-1](h, edges, torch.cat(bias)))
        weight, reading = log_weight[: among.shape[1]].exp(), log_weight[among.shape[1] :]
        with full_precision(queries):
            matrix = weight.new_zeros(size, size).index_put((among[1], among[0]), weight)
            seeds = F.one_hot(label, classes).to(matrix)
            spread = spread_labels(matrix.maximum(matrix.T), seeds, self.spreading().sigmoid())
            shares = widen(reading).view(-1, size).softmax(1) @ F.normalize(spread, p=1, dim=1)
        return Relation(shares, among, weight)

    @torch.no_grad()
    def _sample(self, bank: Bank, cosine: Tensor, label: Tensor) -> tuple[Topology, Tensor]:
        """One bank node from each class that the graph relates most to a node's likely class.

        A query's class is guessed from its cosines: its label is never known here.
        """
        classes, copies, _ = bank.items.shape
        guess = (cosine / _GUESS_TEMPERATURE).softmax(1)
        rank = reach = torch.cat([bank.related[label], guess @ bank.related])
        if self.training:  # an exponential race draws classes in proportion to their reach
            rank = reach / torch.empty_like(reach).exponential_()
        chosen = rank.topk(min(self.sampled, classes)).indices
        copy = torch.randint_like(chosen, copies) if self.training else torch.zeros_like(chosen)
        itself = chosen * copies + copy == torch.arange(len(chosen), device=label.device)[:, None]
        source = chosen * copies + (copy + itself) % copies
        return _from_sources(source), reach.gather(1, chosen).flatten()


def _from_sources(source: Tensor, first: int = 0) -> Topology:
    """The graph in which node `first + i` aggregates from the nodes `source[i]`."""
    target = torch.arange(first, first + len(source), device=source.device)[:, None]
    edge_index = torch.stack([source, target.expand_as(source)]).flatten(1)
    return Topology(edge_index, first + len(source), grouped=True, degree=source.shape[1])


def dual_loss(shares: Tensor, is_seen: Tensor, related: Tensor) -> Tensor:
    """How much the seen and the unseen labels disagree on where queries lie in the class graph."""
    places = F.normalize(related, p=1, dim=1)
    first, second = (shares * part for part in (is_seen, ~is_seen))
    both = (first.sum(1) > 1e-12) & (second.sum(1) > 1e-12)
    gap = (F.normalize(first, p=1, dim=1) - F.normalize(second, p=1, dim=1)) @ places
    return (gap.square().sum(1) * both).sum() / both.sum().clamp(min=1)


def graph_loss(relation: Relation, bank: Bank) -> Tensor:
    """The mean squared gap between generated edges and the class graph's."""
    source, target = relation.edge_index // bank.items.shape[1]
    return F.mse_loss(relation.edge_weight, bank.related[source, target])
