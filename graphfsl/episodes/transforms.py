"""Transforms that write a topology into an episode's instance edges, for any PyG layer to use.

The built-in methods do not need them: they take the `Topology` itself, which is faster.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.data.storage import NodeStorage

from graphfsl.episodes.episode import NEAR, RELATED, Episode, assemble, pad
from graphfsl.episodes.topology import Topology
from graphfsl.episodes.wiring import complete, nearest_neighbours, per_query


@dataclass(frozen=True)
class Complete:
    """Connects every instance to every other of its episode."""

    def __call__(self, episode: Episode) -> Episode:
        return _connect(episode, complete(episode.shapes, episode.x.device))


@dataclass(frozen=True)
class NearestNeighbours:
    """Gives each instance an edge from its `k` nearest, by Euclidean distance in `x`."""

    k: int

    def __call__(self, episode: Episode) -> Episode:
        x = episode.x[episode.supports_first].flatten(1)
        return _connect(episode, nearest_neighbours(x, episode.shapes, self.k))


@dataclass(frozen=True)
class PerQuery:
    """Returns a batch of complete one-query episodes, each with its own copy of the supports.

    Knowledge edges are copied too.
    """

    def __call__(self, episode: Episode) -> Episode:
        topology = per_query(episode.shapes, episode.x.device)
        nodes = topology.at_nodes(episode.supports_first)
        shapes = [replace(s, queries=1) for s in episode.shapes for _ in range(s.queries)]
        class_ids = episode.class_ids[episode.episode_of("instance")[episode.queries]]
        category = (class_ids >= 0).flatten().cumsum(0).view_as(class_ids) - 1
        graph = torch.repeat_interleave(nodes.new_tensor([shape.instances for shape in shapes]))
        known, column = episode.labels[nodes].nonzero().T
        fields = _rows(episode["instance"], nodes)
        labelled = torch.stack([known, category[graph[known], column]])
        copies = pad(
            torch.arange(episode["category"].num_nodes, device=nodes.device),
            [s.ways for s in episode.shapes],
        )
        categories = _rows(
            episode["category"],
            copies[episode.episode_of("instance")[episode.queries]][class_ids >= 0],
        )
        related = _copy_knowledge(episode, category[:, 0])
        return Complete()(assemble(shapes, fields, categories, labelled, related))


def _rows(store: NodeStorage, nodes: Tensor) -> dict[str, Tensor]:
    return {key: store[key][nodes] for key in store.node_attrs() if key not in ("batch", "ptr")}


def _copy_knowledge(episode: Episode, first_category: Tensor) -> dict[str, Tensor]:
    """Each query's own copy of its episode's knowledge edges, numbered from `first_category`."""
    store, owner = episode[RELATED], episode.episode_of("category")
    edge_owner = owner[store.edge_index[0]]
    query, edge = (episode.episode_of("instance")[episode.queries, None] == edge_owner).nonzero().T
    local = store.edge_index - torch.searchsorted(owner, edge_owner)
    edge_index = local[:, edge] + first_category[query]
    return {
        "edge_index": edge_index,
        "relation": store.relation[edge],
        "weight": store.weight[edge],
    }


def _connect(episode: Episode, topology: Topology) -> Episode:
    edges = episode.supports_first[topology.edge_index]
    connected = episode.with_x(episode.x)
    connected[NEAR].edge_index = edges
    if isinstance(episode, Batch):
        owner = episode.episode_of("instance")[edges[1]]
        slices = torch.searchsorted(owner.cpu(), torch.arange(len(episode.shapes) + 1))
        connected._slice_dict = episode._slice_dict | {NEAR: {"edge_index": slices}}
    return connected
