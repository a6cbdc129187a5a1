"""Tries a user's layers on small episodes, to find what would leak between queries or episodes."""

import copy
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import HeteroConv

from graphfsl.data import Dataset
from graphfsl.episodes import Episode, EpisodeSampler, Protocol
from graphfsl.episodes.shapes import split_queries
from graphfsl.models.method import Problem
from knowledge.common.errors import InputError, reading, some
from knowledge.descriptions import STRUCTURE
from knowledge.graph import CategoryGraph
from knowledge.parts import Concept, Edge

_TOLERANCE = 2e-5


def prepare_layers(layers: nn.Module, edge_types: Sequence[tuple[str, str, str]]) -> None:
    for part in layers.modules():
        if isinstance(part, HeteroConv) and (lacking := set(part.convs.keys()) - set(edge_types)):
            raise InputError(
                f"The layer reads {some(lacking)}, but there are only {some(edge_types, 8)}. Set "
                "traits = Traits(transductive=True, reads_graph=True), and for concepts also hops."
            )
        if getattr(part, "cached", False):  # every episode is another graph
            part.cached = False  # type: ignore[assignment]


def trial_episodes(problem: Problem, hops: int) -> Episode:
    random, names = np.random.default_rng(0), list("abcd")
    x = random.normal(size=(24, problem.channels)) / problem.channels**0.5
    links = [Edge(a, b, "IsA", 1, "edges") for a, b in ("ap", "bp", "cq", "dq", "pr", "qr")]
    vectors = {STRUCTURE: random.normal(size=(4, problem.vector_channels or 1))}
    graph = CategoryGraph(names, [Concept(name, name) for name in "pqr"], links, vectors)
    data = Dataset(x, np.arange(24) % 4, names)
    protocol = Protocol(ways=3, shots=3, min_shots=1, queries=2)
    return EpisodeSampler(data, protocol, graph=graph, hops=hops).sample(2)


@torch.no_grad()
def find_mixing(model: nn.Module, classify: Callable, batch: Episode) -> tuple[bool, bool]:
    """Whether a query's logits depend on the other episodes, and on the other queries."""
    probe = copy.deepcopy(model).eval()
    for weight in probe.parameters():  # one that starts at zero could hide the mixing
        weight.add_(torch.randn_like(weight), alpha=0.5 / (weight.shape or [1])[-1] ** 0.5)

    def logits(episodes: Iterable[Episode]) -> Tensor:
        return torch.cat([classify(probe, episode) for episode in episodes])

    def gap(first: Tensor, second: Tensor) -> float:
        return float((first - second).abs().max() / first.abs().max())

    with reading("the layer's output", "It must keep nothing from one call to the next."):
        together, alone = logits([batch]), logits(batch.to_data_list())
        one_by_one = logits(batch.of_parts([part]) for part in split_queries(batch.shapes))
        if gap(together, logits([batch])) > _TOLERANCE:
            raise ValueError("it changes in evaluation mode")
    # NaN counts as mixing, which is the safe side.
    return not gap(together, alone) <= _TOLERANCE, not gap(alone, one_by_one) <= _TOLERANCE
