"""The protocol that every method follows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from graphfsl.episodes import Episode, Oracle, Shapes
from graphfsl.models.stages import Episodic, Stage, Update, adam, trainable
from graphfsl.nn import embedding_loss
from knowledge.common.errors import InputError
from knowledge.relations import TOP_K

Task = Literal["few-shot", "zero-shot"]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a method can do and needs, for the commands and the contract suite to read.

    Args:
        tasks: The tasks that it serves; the first is its default.
        inductive: It can score each query on its own.
        transductive: It can use an episode's queries together.
        fixed_ways: Its weights cannot take more classes than it was built for.
        fixed_shots: Its weights have a slot per labelled support, so they take one size of episode.
        reads_graph: It uses a category graph if there is one.
        needs_graph: It cannot do without one.
        trains_encoder: It can train an image encoder from scratch.
        works_untrained: It needs no gradient steps to be a sound classifier.
        needs_class_vectors: It reads a vector per class, which its graph supplies.
        hierarchy: For which classes it needs parents in the graph, and weak examples of those.
        gated: Its `gate`, not its scores, tells seen examples from unseen ones.
        exemptions: The contract checks that it cannot meet, by name, each with the reason.
    """

    tasks: tuple[Task, ...] = ("few-shot",)
    inductive: bool = True
    transductive: bool = False
    fixed_ways: bool = False
    fixed_shots: bool = False
    reads_graph: bool = False
    needs_graph: bool = False
    trains_encoder: bool = True
    works_untrained: bool = False
    needs_class_vectors: bool = False
    hierarchy: Literal["none", "training", "all"] = "none"
    gated: bool = False
    exemptions: Mapping[str, str] = field(default_factory=dict)

    @property
    def takes_graph(self) -> bool:
        wishes = (self.reads_graph, self.needs_graph, self.needs_class_vectors)
        return any(wishes) or self.hierarchy != "none"

    def learns_zero_shot(self, task: str) -> bool:
        """Whether, for this task, it trains to tell classes from their descriptions."""
        return "zero-shot" in (task, self.tasks[0])


ZERO_SHOT = Traits(tasks=("zero-shot",), needs_class_vectors=True, trains_encoder=False)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What a method is built for.

    Args:
        channels: The width of encoded examples.
        ways: Classes per training episode.
        shots: Labelled supports per class in training episodes.
        known_classes: The number of training classes.
        vector_channels: The width of class vectors, for a method that needs them.
        transductive: Whether an episode's queries may inform each other.
        seed: Keys any random draw at prediction time.
        task: What it is trained for.
        classes: For a method that learns zero-shot, the number of seen and unseen classes.
        weighted_edges: False in files of format version 1, whose layers trained on bare edges.
    """

    channels: int
    ways: int = 5
    shots: int = 1
    known_classes: int = 0
    vector_channels: int = 0
    transductive: bool = False
    seed: int = 0
    task: Task = "few-shot"
    classes: int = 0
    weighted_edges: bool = True

    @property
    def learns_zero_shot(self) -> bool:
        return self.classes > 0


def class_vectors(episode: Episode, problem: Problem) -> Tensor:
    if episode["category"].x.shape[1] != problem.vector_channels:
        raise InputError(
            "This method needs its own class vectors. Give the sampler the run's graph."
        )
    return episode["category"].x


def join_logits(parts: Iterable[Tensor], ways: int) -> Tensor:
    """The parts' rows in order, with -inf beyond each part's own ways."""
    return torch.cat([F.pad(part, (0, ways - part.shape[1]), value=-torch.inf) for part in parts])


class Method(nn.Module):
    """Maps a batch of encoded episodes to logits [queries, ways].

    A subclass takes a `Problem` and typed keyword-only options, and defines `forward(episode)`.
    Rows follow `episode.queries`, and columns `episode.class_ids`, with -inf beyond an episode's
    ways. A method that sets `asks_oracle` defines `forward(episode, oracle)`.

    A zero-shot method defines `stages` and `score` instead, and if it is gated, `gate`.
    """

    traits = Traits()
    asks_oracle = False
    replayable = False  # its kernels depend on the episodes' shapes alone, so a GPU may record them
    instances_at_once = 3200  # in a batch of evaluation episodes
    learning_rate = 1e-3
    embedding_loss = 0.0  # the weight of a contrastive loss on an encoder that trains
    default_steps = 2000
    top_k, hops = TOP_K, 0  # how much of a category graph its episodes hold; see `EpisodeSampler`
    # The published options may assume as many queries of each class, which users never have.
    options_for_uneven_classes: Mapping[str, Any] = MappingProxyType({})
    acceptance: float | None = None  # if set, the share of seen examples that the gate must pass

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem

    def predict(self, episode: Episode, oracle: Oracle | None = None) -> Tensor:
        """The logits. The true labels are removed first, so that `forward` cannot read them."""
        question = episode.without_answers()
        return self(question, oracle or episode.oracle()) if self.asks_oracle else self(question)

    def is_replayable(self, episode: Episode) -> bool:
        """Whether a GPU may record the work on this batch."""
        return self.replayable

    def refuse_large(self, shapes: Shapes, device: torch.device) -> None:
        """Raise `InputError` if a training step on such a batch cannot fit in memory."""

    def score(self, x: Tensor) -> Tensor:
        """For encoded examples, zero-shot scores [n, classes], with the seen classes first."""
        raise NotImplementedError

    def gate(self, x: Tensor) -> Tensor:
        """For each encoded example, a number that is higher if its class is likelier seen."""
        raise NotImplementedError

    def diagnostics(self) -> dict[str, float]:
        """Figures about the trained model, for the report of a zero-shot evaluation."""
        return {}

    def loss(self, episode: Episode) -> Tensor:
        loss = F.cross_entropy(self.predict(episode), episode.answers)
        return loss + embedding_loss(episode, self.embedding_loss)

    def stages(self, encoder: nn.Module) -> list[Stage]:
        """By default, episodic training of this method and the encoder, if either has weights."""
        if not (weights := trainable(self, encoder)):
            return []
        return [Episodic(updates=[Update(self.loss, adam(weights, self.learning_rate))])]
