"""Node features whose first columns are stored once for all copies of an instance."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.episodes import Topology


class SplitFeatures(NamedTuple):
    """Stands for `cat([shared[topology.origin], own], 1)` without building it.

    Args:
        shared: Columns that are the same in every query's graph, [instances, channels].
        own: Columns that differ between those graphs, [nodes, channels], if there are any.
    """

    shared: Tensor
    own: Tensor | None = None

    def append(self, columns: Tensor) -> "SplitFeatures":
        own = columns if self.own is None else torch.cat([self.own, columns], 1)
        return SplitFeatures(self.shared, own)


Features = Tensor | SplitFeatures


def joined(x: Features, topology: Topology) -> Tensor:
    """The features as one matrix [nodes, channels]."""
    if isinstance(x, Tensor):
        return x
    shared = topology.at_nodes(x.shared)
    return shared if x.own is None else torch.cat([shared, x.own], 1)


def linear(x: Features, weight: Tensor, topology: Topology) -> Tensor:
    """`x @ weight.T` for every node, mapping shared columns once per instance."""
    if isinstance(x, Tensor):
        return F.linear(x, weight)
    width = x.shared.shape[1]
    out = topology.at_nodes(F.linear(x.shared, weight[:, :width]))
    return out if x.own is None else out + F.linear(x.own, weight[:, width:])
