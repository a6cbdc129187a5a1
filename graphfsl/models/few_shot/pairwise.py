"""What the methods that score pairs of instances with a network have in common."""

import torch
from torch import Tensor, nn

from graphfsl.episodes import Episode, Oracle, Shapes
from graphfsl.episodes.construction import (
    BYTES_PER_EDGE,
    check_neighbours,
    edge_count,
    refuse_too_many,
)
from graphfsl.episodes.shapes import split_queries
from graphfsl.models.method import Method, Problem, join_logits
from graphfsl.nn import PairNetwork

_EDGES_AT_ONCE = {"cpu": 1_000_000, "cuda": 16_000_000}


class PairwiseMethod(Method):
    """Its graphs are complete, unless `neighbours` is set. An inductive query has its own."""

    instances_at_once = 640

    def __init__(self, problem: Problem, neighbours: int) -> None:
        super().__init__(problem)
        check_neighbours(neighbours, problem.transductive)
        self.neighbours, self.replayable = neighbours, not neighbours

    def predict(self, episode: Episode, oracle: Oracle | None = None) -> Tensor:
        """Inductive queries take turns, if their copies of the supports would be too many."""
        if not self._takes_turns(episode):
            return super().predict(episode, oracle)
        most, shapes = _EDGES_AT_ONCE[episode.x.device.type], episode.shapes
        queries = max(1, most // (1 + max(shape.supports for shape in shapes)) ** 2)
        parts = (episode.of_parts([part]) for part in split_queries(shapes, queries))
        logits = (Method.predict(self, part, oracle) for part in parts)
        return join_logits(logits, episode.ways)

    def is_replayable(self, episode: Episode) -> bool:
        """Cutting a batch into parts waits for the device."""
        return self.replayable and not self._takes_turns(episode)

    def _takes_turns(self, episode: Episode) -> bool:
        if self.training or self.problem.transductive:
            return False
        return edge_count(episode.shapes, False) > _EDGES_AT_ONCE[episode.x.device.type]

    def refuse_large(self, shapes: Shapes, device: torch.device) -> None:
        edges = edge_count(shapes, self.problem.transductive, self.neighbours)
        refuse_too_many(edges, BYTES_PER_EDGE + _activation_bytes(self), device)


def _activation_bytes(method: nn.Module) -> float:
    """Per edge, at the least: two bfloat16 values for each hidden channel of half a pair."""
    networks = [part for part in method.modules() if isinstance(part, PairNetwork)]
    return 2 * sum(sum(network.widths) for network in networks)
