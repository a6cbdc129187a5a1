"""How a method learns. It describes stages; the one fit loop runs them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Examples(NamedTuple):
    """Encoded examples [n, channels] and their classes [n], numbered from 0.

    With a graph, `related` is those classes' relatedness [classes, classes, sources].
    """

    x: Tensor
    y: Tensor
    related: Tensor | None = None


@dataclass(frozen=True)
class Update:
    """`repeats` optimiser steps on `loss`, each on a fresh batch. A WGAN has two updates."""

    loss: Callable[[Any], Tensor]
    optimizer: torch.optim.Optimizer
    repeats: int = 1


@dataclass(frozen=True)
class ClosedForm:
    """Solves something once from all examples of the known classes, of which there may be none."""

    solve: Callable[[Examples], None]


@dataclass(frozen=True, kw_only=True)
class Gradient:
    """A stage whose every step runs its `updates` in order.

    Args:
        share: This stage's part of the step or minute budget, relative to the other stages.
        helpers: Modules that only training needs. They are checkpointed but not kept in the run.
    """

    updates: Sequence[Update]
    share: float = 1.0
    helpers: nn.Module = field(default_factory=nn.Module)


@dataclass(frozen=True, kw_only=True)
class Episodic(Gradient):
    """Each loss takes a batch of encoded episodes."""


@dataclass(frozen=True, kw_only=True)
class MiniBatch(Gradient):
    """Each loss takes `batch_size` encoded `Examples`."""

    batch_size: int = 128


Stage = ClosedForm | Gradient


def trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [weight for module in modules for weight in module.parameters() if weight.requires_grad]


def adam(parameters: Iterable[nn.Parameter], learning_rate: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, learning_rate, fused=True)
