"""Episodes as PyG graphs: their sampler, topologies and transforms."""

from graphfsl.episodes.episode import Episode, Oracle, Shape
from graphfsl.episodes.protocol import Protocol
from graphfsl.episodes.sampler import EpisodeSampler
from graphfsl.episodes.topology import Topology
from graphfsl.episodes.transforms import Complete, NearestNeighbours, PerQuery
from graphfsl.episodes.wiring import complete, nearest_neighbours, per_query

__all__ = [
    "Complete",
    "Episode",
    "EpisodeSampler",
    "NearestNeighbours",
    "Oracle",
    "PerQuery",
    "Protocol",
    "Shape",
    "Topology",
    "complete",
    "nearest_neighbours",
    "per_query",
]
