"""Dot products along edges, and other work on many pairs a cache-sized chunk at a time."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.episodes.topology import Topology
from graphfsl.kernels import full_precision

_PAIRS_AT_ONCE = {"cpu": 4096}
_PAIRS_AT_ONCE_ELSEWHERE = 2**16
GRAM_ENTRIES_PER_EDGE = 40  # up to here, one matrix product beats gathering both ends


def pair_products(x: Tensor, topology: Topology) -> Tensor:
    """The dot product of each edge's ends [E]. `x` has a row per node, or per instance."""
    per_node = topology.origin is None or len(x) == topology.num_nodes
    if topology.block and per_node and topology.receivers is None:
        blocks = x.unflatten(0, (-1, topology.block))
        with full_precision(x):
            return (blocks @ blocks.mT).flatten().index_select(0, topology.block_slots)
    ends = topology.edge_index if per_node else topology.instance_edges
    if len(x) ** 2 <= GRAM_ENTRIES_PER_EDGE * ends.shape[1]:
        with full_precision(x):
            return (x @ x.T).flatten().index_select(0, ends[0] * len(x) + ends[1])

    def dot(sources: Tensor, target: Tensor) -> Tensor:
        return F.embedding(sources.T, x).mul_(F.embedding(target[:, None], x)).sum(2).flatten()

    # Receivers of one degree are gathered once, not once per edge.
    degree = topology.degree or 1
    step = max(1, chunk_size(x) // 4 // degree) if x.is_cpu else chunk_size(x)
    return in_chunks(dot, step, ends[0].view(-1, degree).T, ends[1, ::degree])


def chunk_size(like: Tensor) -> int:
    return _PAIRS_AT_ONCE.get(like.device.type, _PAIRS_AT_ONCE_ELSEWHERE)


def in_chunks(function: Callable[..., Tensor], step: int | None, *indices: Tensor) -> Tensor:
    """`function(*indices)`, taking `step` entries of their last axis at a time."""
    if step is None or indices[0].shape[-1] <= step:
        return function(*indices)
    chunks = zip(*(index.split(step, -1) for index in indices), strict=True)
    return torch.cat([function(*chunk) for chunk in chunks])
