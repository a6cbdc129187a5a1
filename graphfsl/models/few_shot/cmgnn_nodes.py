"""The nodes that CMGNN adds to an episode."""

import math
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.data.keyed import keyed_bits, keyed_uniform
from graphfsl.kernels import constant, groups
from graphfsl.models.few_shot.labelled_graph import LabelledGraph


class MetaKnowledge(nn.Module):
    r"""Mixes the rows of a learnable knowledge matrix by attention from a class vector.

    .. math::
        m_c = \mathrm{softmax}(W w_c H^\top / \sqrt d) \, H

    Shapes:
        Class vectors [classes, vector_channels] give meta nodes [classes, channels].
    """

    def __init__(self, vector_channels: int, channels: int, rows: int = 64) -> None:
        super().__init__()
        self.knowledge = nn.Parameter(torch.empty(rows, channels))
        self.projection = nn.Parameter(torch.empty(channels, vector_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.knowledge)
        nn.init.normal_(self.projection)

    def forward(self, vectors: Tensor) -> Tensor:
        keys = F.linear(F.normalize(vectors, dim=1), self.projection)
        return (keys @ self.knowledge.T / math.sqrt(keys.shape[1])).softmax(1) @ self.knowledge


def mixup_draws(graph: LabelledGraph, rows: Tensor, counts: list[int], seed: int) -> Tensor:
    """Three uniform numbers for each synthetic node, keyed by its episode's labelled `rows`."""
    bits = keyed_bits(seed, rows[graph.is_labelled].cpu().numpy())
    sizes = np.array([shape.labelled for shape in graph.shapes])
    keys = np.add.reduceat(bits, sizes.cumsum() - sizes).repeat(counts)
    numbers = np.concatenate([np.arange(count) for count in counts])
    return graph.x.new_tensor(keyed_uniform(keys[:, None], numbers[:, None], np.arange(3)))


def mixup(graph: LabelledGraph, counts: list[int], draws: Tensor) -> tuple[Tensor, Tensor]:
    """Features and labels of `counts[e]` blends of two distinct labelled nodes of each episode.

    Args:
        draws: For each blend, uniform numbers that pick the parents and the first one's share.
    """
    owner = groups(counts, draws.device)
    first = constant([0, *accumulate(s.instances for s in graph.shapes)], draws.device)[owner]
    labelled = constant([shape.labelled for shape in graph.shapes], draws.device)[owner]
    a = (draws[:, 0] * labelled).long() % labelled
    b = (a + 1 + (draws[:, 1] * (labelled - 1)).long()) % labelled
    x, labels = (v[first + b].lerp(v[first + a], draws[:, 2:]) for v in (graph.x, graph.labels))
    return x, labels
