"""The optimisation of one gradient stage: its steps, and the running average of its weights."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from graphfsl.models.stages import Gradient
from graphfsl.training.checkpoint import Tensors
from graphfsl.training.hardware import seeded

_WARM_UP_STEPS = 30
_BATCH_NORM_MOMENTUM = 0.1
_DECAY_STEPS = 500
_AVERAGE_RECENCY = 10  # the average covers about the last tenth of the steps


class Learner:
    """Runs a stage's updates.

    Neither the learning rate nor the average depends on the budget. A run that is stopped at any
    step, or extended later, therefore equals one that was given that many steps from the start.
    The average takes the place of a final decay of the learning rate.
    """

    def __init__(self, model: nn.Module, stage: Gradient, fabric: Fabric, seed: int) -> None:
        self.model, self.stage, self.fabric, self.seed = model, stage, fabric, seed
        self.current: Tensors = model.state_dict()
        self.average = _copy(self.current)
        self.best = _copy(self.current)
        self._norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        self._peak_rates = [group["lr"] for group in self._weight_groups()]

    def _weight_groups(self) -> list[dict[str, Any]]:
        return [group for update in self.stage.updates for group in update.optimizer.param_groups]

    def step(self, step: int, draw: Callable[[int], Any]) -> Tensor:
        """Take the stage's step number `step` on batches from `draw(number)`; return its loss."""
        rate = min(1, (step + 1) / _WARM_UP_STEPS) * (1 + step / _DECAY_STEPS) ** -0.5
        for group, peak in zip(self._weight_groups(), self._peak_rates, strict=True):
            group["lr"] = peak * rate
        for norm in self._norms:  # forget batch norm's arbitrary initial statistics at once
            norm.momentum = max(_BATCH_NORM_MOMENTUM, 4 / (step + 4))
        updates = [update for update in self.stage.updates for _ in range(update.repeats)]
        self.model.train()
        with seeded(self.fabric.device, self.seed, step):
            for number, update in enumerate(updates, step * len(updates)):
                update.optimizer.zero_grad()
                with self.fabric.autocast():
                    loss = update.loss(draw(number))
                self.fabric.backward(loss)
                update.optimizer.step()
        names = [
            name
            for name, value in self.current.items()
            if value.is_floating_point() and value.numel()
        ]
        average, current = ([part[name] for name in names] for part in (self.average, self.current))
        torch._foreach_lerp_(average, current, _AVERAGE_RECENCY / (step + _AVERAGE_RECENCY))
        return loss.detach()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the model its average weights for a while."""
        current = _copy(self.current)
        self.model.load_state_dict(self.average)
        yield
        self.model.load_state_dict(current)

    def keep_as_best(self) -> None:
        self.best = _copy(self.average)

    def state(self) -> dict[str, Tensors]:
        groups = {"current": self.current, "average": self.average, "best": self.best}
        groups["helpers"] = self.stage.helpers.state_dict()
        for number, update in enumerate(self.stage.updates):
            slots = update.optimizer.state_dict()["state"]
            groups[f"optimizer{number}"] = {
                f"{weight}.{name}": value
                for weight in slots
                for name, value in slots[weight].items()
            }
        return groups

    def restore(self, groups: dict[str, Tensors]) -> None:
        """Continue from `state`, given that the model already has the `current` weights."""
        self.stage.helpers.load_state_dict(groups["helpers"])
        for name in self.current:
            self.average[name].copy_(groups["average"][name])
            self.best[name].copy_(groups["best"][name])
        for number, update in enumerate(self.stage.updates):
            optimizer, slots = update.optimizer, defaultdict[int, Tensors](dict)
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            for key, value in groups[f"optimizer{number}"].items():
                place, name = key.split(".")
                weight = weights[int(place)]
                # Fused optimisers need their state laid out in memory like the weight.
                same = value.shape == weight.shape
                slots[int(place)][name] = torch.empty_like(weight).copy_(value) if same else value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})


def _copy(tensors: Tensors) -> Tensors:
    return {name: value.clone() for name, value in tensors.items()}
