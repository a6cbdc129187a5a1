"""How a method learns. It describes stages; the trainer runs them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from graphfsl.kernels import upload
from graphfsl.nn import CL2N
from knowledge.graph import CategoryGraph


class Examples(NamedTuple):
    """Encoded examples [n, channels] and their classes [n], numbered from 0.

    Known classes also come with what the method's traits ask for: their relatedness
    [classes, classes, sources], their `vectors` [classes, width], and their hierarchy. For a
    zero-shot method the last two also cover the unseen classes, which follow the seen ones, and
    there is a `validation` while validation classes play the unseen.
    """

    x: Tensor
    y: Tensor
    related: Tensor | None = None
    vectors: Tensor | None = None
    coarse: "Coarse | None" = None
    validation: "Validation | None" = None
    widths: tuple[int, ...] = ()  # of each source in `vectors`

    @property
    def described(self) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...]]:
        assert self.vectors is not None
        return self.x, self.y, self.vectors, self.widths


class Validation(NamedTuple):
    """Validation examples, and `judge(scores[, gate])`, which is higher for better scores."""

    x: Tensor
    judge: Callable[..., float]


class Coarse(NamedTuple):
    """The coarse classes of a hierarchy.

    Args:
        weak: Their examples.
        above: Which of them are ancestors of each coarse and then each base class.
        level: Each one's distance from the leaves.
    """

    weak: Examples
    above: Tensor
    level: Tensor

    @staticmethod
    def of(graph: CategoryGraph, names: Sequence[str], weak: Examples) -> "Coarse":
        taxonomy = graph.taxonomy
        above = np.concatenate([taxonomy.above, taxonomy.ancestors[graph.positions(names)]])
        return Coarse(weak, *(upload(v, weak.x.device) for v in (above, taxonomy.level)))


@dataclass(frozen=True)
class Update:
    """`repeats` optimiser steps on `loss`, each on a fresh batch. A WGAN has two updates."""

    loss: Callable[[Any], Tensor]
    optimizer: torch.optim.Optimizer
    repeats: int = 1


@dataclass(frozen=True)
class ClosedForm:
    """Solves something once from all examples of the base classes, of which there may be none."""

    solve: Callable[[Examples], object]


@dataclass(frozen=True, kw_only=True)
class Gradient:
    """A stage whose every step runs its `updates` in order.

    Args:
        share: This stage's part of the step or minute budget, relative to the other stages.
        helpers: Modules that only training needs. They are checkpointed but not kept in the run.
        refresh: Solved again before each validation and, ever more rarely, as an encoder trains.
    """

    updates: Sequence[Update]
    share: float = 1.0
    helpers: nn.Module = field(default_factory=nn.Module)
    refresh: ClosedForm | None = None


@dataclass(frozen=True, kw_only=True)
class Episodic(Gradient):
    """Each loss takes a batch of encoded episodes."""


@dataclass(frozen=True, kw_only=True)
class LevelWise(Gradient):
    """Each loss takes a batch of encoded episodes, and weak `Examples` of their ancestors."""

    examples_per_ancestor: int = 10


@dataclass(frozen=True, kw_only=True)
class MiniBatch(Gradient):
    """Each loss takes `batch_size` encoded `Examples`, after a fixed map `prepare`."""

    batch_size: int = 128
    prepare: Callable[[Tensor], Tensor] = field(default_factory=nn.Identity)


Stage = ClosedForm | Gradient


def refreshed(
    solve: Callable[[Examples], None], stages: Sequence[Stage], encoder: nn.Module
) -> list[Stage]:
    """The stages, with what `solve` remembers of the base classes kept up to date."""
    fit_base = ClosedForm(solve)
    middle = (replace(s, refresh=fit_base) if isinstance(s, Gradient) else s for s in stages)
    return [fit_base, *middle, *([fit_base] if trainable(encoder) else [])]


def fit_cl2n_first(normalise: CL2N, stages: list[Stage], encoder: nn.Module) -> list[Stage]:
    """The stages, after taking the base classes' mean. An encoder that trains would move it."""
    centre = ClosedForm(lambda base: normalise.fit(base.x))
    return stages if trainable(encoder) else [centre, *stages]


def trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [weight for module in modules for weight in module.parameters() if weight.requires_grad]


def adam(
    parameters: Iterable[nn.Parameter],
    learning_rate: float,
    momentum: float = 0.9,
    weight_decay: float = 0.0,
) -> torch.optim.Optimizer:
    betas = (momentum, 0.999)
    return torch.optim.Adam(parameters, learning_rate, betas, weight_decay=weight_decay, fused=True)
