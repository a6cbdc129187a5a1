"""Episodes as PyG graphs: their sampler, topologies and transforms."""

from graphfsl.episodes.construction import complete, nearest_neighbours, per_query
from graphfsl.episodes.edges import DESCRIBES, LABELLED, NEAR, RELATED
from graphfsl.episodes.episode import Episode, Oracle
from graphfsl.episodes.protocol import Protocol
from graphfsl.episodes.sampler import EpisodeSampler
from graphfsl.episodes.shapes import Shape, Shapes, pad, unpad
from graphfsl.episodes.topology import Topology
from graphfsl.episodes.transforms import CandidateClasses, Complete, NearestNeighbours, PerQuery
from knowledge.neighbourhoods import RELATIONS
