"""Transforms that fill an episode's empty edge types, for any PyG layer to use.

Each new edge has the cosine of its ends as its `edge_attr`.
"""

import copy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from graphfsl.episodes.construction import complete, nearest_neighbours
from graphfsl.episodes.edges import DESCRIBES, LABELLED, NEAR
from graphfsl.episodes.episode import Episode
from graphfsl.episodes.pairs import pair_products
from graphfsl.episodes.shapes import pad, pointers, split_queries, unpad
from graphfsl.episodes.topology import Topology
from graphfsl.kernels import full_precision, widen


@dataclass(frozen=True)
class Complete:
    """Connects every instance to every other of its episode."""

    def __call__(self, episode: Episode) -> Episode:
        return connect(episode, complete(episode.shapes, episode.x.device))


@dataclass(frozen=True)
class NearestNeighbours:
    """Gives each instance an edge from its `k` nearest, by Euclidean distance in `x`."""

    k: int

    def __call__(self, episode: Episode) -> Episode:
        return connect(episode, nearest_neighbours(episode.x.flatten(1), episode.shapes, self.k))


@dataclass(frozen=True)
class PerQuery:
    """Returns a batch of complete one-query episodes, each with its own copy of the rest."""

    def __call__(self, episode: Episode) -> Episode:
        return Complete()(episode.of_parts(list(split_queries(episode.shapes))))


@dataclass(frozen=True)
class CandidateClasses:
    """Gives each instance an edge from the `k` classes with the nearest means, or from all."""

    k: int | None = None

    def __call__(self, episode: Episode) -> Episode:
        sizes, ways = zip(*((shape.instances, shape.ways) for shape in episode.shapes), strict=True)
        x, (instance, category) = _unit_rows(episode), episode[LABELLED].edge_index
        means = F.normalize(scatter(x[instance], category, 0, sum(ways)), dim=1)
        with full_precision(x):
            cosine = unpad(pad(x, sizes) @ pad(means, ways).mT, sizes)
        numbers = pad(torch.arange(len(means), device=x.device), ways, -1)
        source = numbers[episode.episode_of("instance")]
        if self.k is not None:
            cosine, column = cosine.masked_fill(source < 0, -2).topk(min(self.k, episode.ways))
            source = source.gather(1, column)
        target, column = (source >= 0).nonzero().T
        edge_index = torch.stack([source[target, column], target])
        return _with_edges(episode, DESCRIBES, edge_index, cosine[target, column])


def connect(episode: Episode, topology: Topology) -> Episode:
    """The episode with this topology as its edges between instances."""
    cosine = pair_products(_unit_rows(episode), topology)
    return _with_edges(episode, NEAR, topology.edge_index, cosine)


def _unit_rows(episode: Episode) -> Tensor:
    return F.normalize(widen(episode.x.detach().flatten(1)), dim=1)


def _with_edges(episode: Episode, kind: tuple, edge_index: Tensor, cosine: Tensor) -> Episode:
    connected = copy.copy(episode)
    connected[kind].clear()
    connected[kind].update({"edge_index": edge_index, "edge_attr": cosine[:, None]})
    if isinstance(episode, Batch):
        slices = np.searchsorted(edge_index[1].cpu().numpy(), pointers(episode.shapes)["instance"])
        fields = dict.fromkeys(connected[kind], torch.as_tensor(slices))
        connected._slice_dict = episode._slice_dict | {kind: fields}
    return connected
