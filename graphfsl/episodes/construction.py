"""Graph construction: the topologies that join the instances of episodes."""

from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from math import comb

import numpy as np
import torch
from torch import Tensor

from graphfsl.episodes.shapes import Shapes, pad, split_queries, unpad
from graphfsl.episodes.topology import Counts, Topology
from graphfsl.kernels import Device, capacity, constant, groups, upload
from graphfsl.kernels.devices import where_true
from graphfsl.kernels.search import DISTANCES_AT_ONCE, nearest
from knowledge.common.errors import InputError

BYTES_PER_EDGE = 200  # its ends, pair and slot, and a few weights, at prediction time


def edge_count(shapes: Shapes, transductive: bool, neighbours: int = 0) -> int:
    """The most edges that `complete`, `per_query` or `with_labelled` gives."""
    if neighbours:
        return sum(s.instances * min(s.instances, neighbours + s.labelled) for s in shapes)
    if transductive:
        return sum(2 * comb(s.instances, 2) for s in shapes)
    return sum(2 * comb(s.supports + 1, 2) * s.queries for s in shapes)


def check_neighbours(neighbours: int, transductive: bool) -> None:
    if neighbours and not transductive:
        raise InputError("neighbours joins queries to each other. Pass `transductive=True` too.")


def refuse_too_many(edges: int, bytes_per_edge: float, device: Device) -> None:
    if (needed := edges * bytes_per_edge) > capacity(device):
        raise InputError(
            f"These episodes have {edges:,} edges, which need about {needed / 1e9:,.0f} GB, and "
            f"the device has {capacity(device) / 1e9:,.0f} GB. Lower `batch` or the episode size, "
            "or use a top-k graph: `transductive=True` and `options={'neighbours': 10}`."
        )


@lru_cache(maxsize=4)
def complete(shapes: Shapes, device: Device = "cpu") -> Topology:
    """One complete graph per episode, so that queries see each other."""
    edges = edge_count(shapes, transductive=True)
    refuse_too_many(edges, BYTES_PER_EDGE, device)
    into = sum(s.queries * (s.instances - 1) for s in shapes)
    last = Counts(into, into - sum(comb(s.queries, 2) for s in shapes))
    same = len({(shape.supports, shape.queries) for shape in shapes}) == 1
    sizes, counts = [s.instances for s in shapes], Counts(edges, edges // 2, into_queries=last)
    blocks = _blocks(sizes, same, device)
    return replace(blocks, queries=_queries(shapes, device), sizes=sizes, counts=counts)


@lru_cache(maxsize=4)
def per_query(shapes: Shapes, device: Device = "cpu") -> Topology:
    """One complete graph per query: a copy of its episode's supports, then that query."""
    edges = edge_count(shapes, transductive=False)
    refuse_too_many(edges, BYTES_PER_EDGE, device)
    copies = [part.rows for part in split_queries(shapes)]
    sizes = list(map(len, copies))
    into = sum(s.supports * s.queries for s in shapes)
    shared = into + sum(comb(s.supports, 2) for s in shapes if s.queries)
    return replace(
        _blocks(sizes, len(set(sizes)) == 1, device),
        origin=upload(np.concatenate(copies), device),
        sizes=[shape.instances for shape in shapes],
        queries=constant(sizes, device).cumsum(0) - 1,
        counts=Counts(edges, edges // 2, shared, Counts(into, into, into)),
    )


def from_supports(shapes: Shapes, device: Device = "cpu") -> Topology:
    """Each instance receives from its episode's supports, so that no query affects another."""
    nodes = sum(shape.instances for shape in shapes)
    nothing = torch.empty(2, 0, dtype=torch.long, device=device)
    empty = Topology(nothing, nodes, grouped=True, queries=_queries(shapes, device))
    return with_labelled(
        empty, tuple(replace(s, labelled=s.supports, unlabelled=0) for s in shapes)
    )


def nearest_neighbours(x: Tensor, shapes: Shapes, k: int, rough: bool = False) -> Topology:
    """Each instance receives from the `k` others of its episode that are nearest in `x`."""
    sizes, x, device = [shape.instances for shape in shapes], x.detach(), x.device
    firsts, regular = [0, *accumulate(sizes)], min(sizes) > k
    if regular and max(sizes) ** 2 * len(sizes) <= DISTANCES_AT_ONCE:
        found = unpad(nearest(pad(x, sizes), k, pad(torch.ones_like(x[:, :1]), sizes)), sizes)
        source = (found + constant(firsts, device)[groups(sizes, device), None]).flatten()
    else:
        parts = zip(x.split(sizes), firsts, strict=False)
        source = torch.cat(
            [nearest(p[None], k, None, rough).flatten() + first for p, first in parts]
        )
    degree = constant([min(k, size - 1) for size in sizes], device)[groups(sizes, device)]
    return Topology(
        torch.stack([source, torch.repeat_interleave(degree, output_size=len(source))]),
        len(x),
        symmetric=x.is_cpu,  # finding the distinct pairs would make the host wait
        grouped=True,
        degree=k if regular else None,
        sizes=sizes,
        queries=_queries(shapes, device),
        counts=Counts(
            len(source),
            into_queries=Counts(sum(s.queries * min(k, s.instances - 1) for s in shapes)),
        ),
    )


def with_labelled(topology: Topology, shapes: Shapes) -> Topology:
    """Add an edge from each labelled support, which come first, to all others of its episode."""
    device, sizes = topology.edge_index.device, [shape.instances for shape in shapes]
    edges = sum(shape.instances * shape.labelled for shape in shapes)
    refuse_too_many(edges, BYTES_PER_EDGE, device)
    owner = groups(sizes, device)
    first = constant([0, *accumulate(sizes)], device)[owner]
    count = constant([shape.labelled for shape in shapes], device)[owner]
    source, target = _from_runs(first, count, edges)
    sender = topology.edge_index[0]
    old = topology.edge_index[:, sender >= (first + count)[sender]]
    joined = torch.cat([torch.stack([source, target])[:, source != target], old], 1)
    joined = joined[:, joined[1].argsort(stable=True)]
    return replace(topology, edge_index=joined, degree=None, counts=Counts())


def _queries(shapes: Shapes, device: Device) -> Tensor:
    runs = [count for shape in shapes for count in (shape.supports, shape.queries)]
    return where_true(groups(runs, device) % 2 == 1, sum(runs[1::2]))


def _from_runs(first: Tensor, count: Tensor, edges: int) -> tuple[Tensor, Tensor]:
    """The edges into each node `i` from the `count[i]` nodes that start at `first[i]`."""
    target = torch.repeat_interleave(count, output_size=edges)
    source = torch.arange(edges, device=first.device)
    return source.add_((first - count.cumsum(0) + count).index_select(0, target)), target


def _blocks(sizes: list[int], uniform: bool, device: Device) -> Topology:
    size, owner = constant(sizes, device), groups(sizes, device)
    edges = sum(n * (n - 1) for n in sizes)
    source, target = _from_runs((size.cumsum(0) - size)[owner], size[owner] - 1, edges)
    source += source >= target
    return Topology(
        torch.stack([source, target]),
        sum(sizes),
        symmetric=True,
        grouped=True,
        degree=sizes[0] - 1 if uniform else None,
        block=sizes[0] if uniform else None,
    )
