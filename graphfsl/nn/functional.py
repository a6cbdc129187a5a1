"""Score pairs, normalise over neighbours, aggregate: each picks its kernel from the topology."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import torch
import torch_geometric.typing
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from torch_geometric.typing import Adj
from torch_geometric.utils import scatter, segment
from torch_geometric.utils import softmax as scatter_softmax

from graphfsl.episodes import Topology
from graphfsl.episodes.pairs import chunk_size, in_chunks
from graphfsl.kernels import widen
from graphfsl.kernels.affine import affine, working_type
from graphfsl.kernels.compiling import fusable
from graphfsl.nn.features import Features, SplitFeatures, joined
from graphfsl.nn.pair_network import Maps, PairNetwork

Graph: TypeAlias = Topology | Adj
Nodes: TypeAlias = Tensor | tuple[Tensor, Tensor]
"""Node features, or those of the sources and of the targets of a bipartite graph."""
Compare = Callable[[Tensor, Tensor], Tensor]


def as_topology(graph: Graph, x: Features | Nodes) -> Topology:
    """Accept a `Topology`, an `edge_index` or a transposed sparse matrix, as PyG layers do."""
    if isinstance(graph, Topology):
        return graph
    if isinstance(graph, Tensor) and graph.layout == torch.strided:
        targets = None if isinstance(x, Tensor | SplitFeatures) else len(x[1])
        return Topology(graph, len(x[0] if isinstance(x, tuple) else x), num_targets=targets)
    if isinstance(graph, Tensor):
        graph = graph.to_sparse_coo().coalesce()
    target, source = graph.indices() if isinstance(graph, Tensor) else graph.coo()[:2]
    edge_index, (targets, nodes) = torch.stack([source, target]), map(graph.size, (0, 1))
    return Topology(edge_index, nodes, grouped=True, num_targets=targets, adj_t=graph)


def ends(x: Nodes, topology: Topology) -> tuple[Tensor, Tensor]:
    """The features of the nodes that send, and of those that receive."""
    return x if isinstance(x, tuple) else (x, topology.at_receivers(x))


def edge_weights(edge_weight: Tensor | None, topology: Topology) -> Tensor:
    """The weights that were given, or else the values of the sparse matrix, or else ones."""
    if edge_weight is None and (adj_t := topology.adj_t) is not None:
        edge_weight = adj_t.values() if isinstance(adj_t, Tensor) else adj_t.storage.value()
    return torch.ones_like(topology.target).float() if edge_weight is None else edge_weight


def score_pairs(
    x: Features | Nodes, topology: Topology, compare: Compare, network: PairNetwork
) -> Tensor:
    """`network(compare(x_i, x_j))` for every edge [E], computed once per unordered pair.

    Args:
        compare: Maps features [n, c] and pairs [2, P] to [P, c]. It must be symmetric and treat
            each column on its own, as |x_i - x_j| does, so that shared columns can go first.
    """
    if isinstance(x, tuple) and not isinstance(x, SplitFeatures):
        (source, target), x = topology.edge_index, torch.cat(x)
        topology = Topology(torch.stack([source, topology.num_nodes + target]), len(x))
    scorer, pairs = _Scorer(compare, network, network.maps()), topology.pairs
    # Training needs all pairs at once, for batch norm's statistics.
    step = None if network.training else chunk_size(pairs.index)
    if isinstance(x, Tensor) or topology.origin is None:
        scores = partial(_scores, scorer, joined(x, topology))
        return in_chunks(scores, step, pairs.index).index_select(0, pairs.of)

    (shared, own), instance_pairs = x, topology.instance_pairs
    if own is None:
        score = in_chunks(partial(_scores, scorer, shared), step, instance_pairs.index)
        return score.index_select(0, instance_pairs.of).index_select(0, pairs.of)

    common = in_chunks(partial(_first_map, scorer, shared), step, instance_pairs.index)
    own_weight = scorer.maps[0][0][:, shared.shape[1] :].T.to(common.dtype).contiguous()
    scores = partial(_scores_of_copies, scorer, common, own, own_weight)
    return in_chunks(scores, step, pairs.index, instance_pairs.of).index_select(0, pairs.of)


class _Scorer(NamedTuple):
    compare: Compare
    network: PairNetwork
    maps: Maps


def _first_map(scorer: _Scorer, x: Tensor, pairs: Tensor) -> Tensor:
    weight, bias = scorer.maps[0]

    def mapped(values: Tensor, index: Tensor) -> Tensor:
        return affine(scorer.compare(values, index), weight[:, : values.shape[1]], bias)

    if scorer.network.training and working_type(weight).itemsize > 2 and x.is_cpu:
        # In float32 the differences are large, and cheap to take again in the backward pass.
        return checkpoint(mapped, x, pairs, use_reentrant=False, preserve_rng_state=False)
    return mapped(x, pairs)


@fusable
def _scores(scorer: _Scorer, x: Tensor, pairs: Tensor) -> Tensor:
    if scorer.network.training:
        return scorer.network.finish(scorer.maps, _first_map(scorer, x, pairs))
    return scorer.network.finish(scorer.maps, scorer.compare(x, pairs), mapped=False)


@fusable
def _scores_of_copies(
    scorer: _Scorer, common: Tensor, own: Tensor, own_weight: Tensor, pairs: Tensor, origin: Tensor
) -> Tensor:
    """`common` holds the shared columns' part of the first map, and `origin` each pair's row."""
    difference = scorer.compare(own, pairs).to(common.dtype)
    hidden = common.index_select(0, origin).addmm_(difference, own_weight)
    return scorer.network.finish(scorer.maps, hidden)


def softmax(score: Tensor, topology: Topology) -> Tensor:
    """Normalise edge scores [E] over each receiver's neighbours."""
    if topology.degree:
        return widen(score).view(-1, topology.degree).softmax(1).flatten()
    ptr = topology.ptr if _has_segments(topology) else None
    return scatter_softmax(widen(score), topology.target, ptr, topology.num_receivers)


def row_total(weight: Tensor, topology: Topology) -> Tensor:
    """For each edge [E], the sum of `weight` over all edges into its receiver."""
    if topology.degree:
        rows = weight.view(-1, topology.degree)
        return rows.sum(1, keepdim=True).expand_as(rows).flatten()
    if _has_segments(topology):
        return segment(weight, topology.ptr).index_select(0, topology.target)
    totals = scatter(weight, topology.target, 0, topology.num_receivers)
    return totals.index_select(0, topology.target)


def _has_segments(topology: Topology) -> bool:
    """PyG reduces sorted edges with torch-scatter, if that is installed."""
    return topology.grouped and torch_geometric.typing.WITH_TORCH_SCATTER


def row_share(weight: Tensor, topology: Topology) -> Tensor:
    """Non-negative weights [E] scaled to sum to 1 at each receiver, unless they are all zero."""
    return weight / row_total(weight, topology).clamp(min=1e-12)


def reweigh(weight: Tensor, gate: Tensor, topology: Topology) -> Tensor:
    """Multiply the weights [E] by their gates, keeping each receiver's total."""
    return row_share(weight * gate, topology) * row_total(weight, topology)
