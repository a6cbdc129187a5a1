"""The optimisation of one gradient stage: its steps, and the running average of its weights."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import get_ema_multi_avg_fn

from graphfsl.models import Episodic, Update
from graphfsl.models.stages import Gradient
from graphfsl.pipeline import Pipeline
from graphfsl.pipeline.tensor_files import Tensors
from graphfsl.runtime.cuda_graph import CUDAGraph
from graphfsl.runtime.fabric import seeded

_WARM_UP_STEPS = 30
_BATCH_NORM_MOMENTUM = 0.1
_DECAY_STEPS = 500
_AVERAGE_RECENCY = 10  # the average covers about the last tenth of the steps


def _rate(step: int) -> float:
    return min(1, (step + 1) / _WARM_UP_STEPS) * (1 + step / _DECAY_STEPS) ** -0.5


class _Loss(nn.ModuleList):
    """Runs any loss as the `forward` of all trained modules, which DDP needs to see."""

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


class OptimiserStep:
    """Runs a stage's updates.

    Neither the learning rate nor the average depends on the budget. A run that is stopped at any
    step, or extended later, therefore equals one that was given that many steps from the start.
    The average takes the place of a final decay of the learning rate.
    """

    def __init__(
        self, model: Pipeline, stage: Gradient, seed: int, encode: Callable[[Any], Any]
    ) -> None:
        self.model, self.stage, self.fabric, self.seed = model, stage, model.fabric, seed
        self.encode, self._updates = encode, [u for u in stage.updates for _ in range(u.repeats)]
        self.current: Tensors = model.state_dict()
        self.average, self.best = _copy(self.current), _copy(self.current)
        self._norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        names = [name for name, v in self.current.items() if v.is_floating_point() and v.numel()]
        self._tracked = [[part[name] for name in names] for part in (self.average, self.current)]
        self._loss: nn.Module = _Loss([model, stage.helpers])
        if self.fabric.world_size > 1:
            self._loss = self.fabric.setup_module(self._loss, move_to_device=False)
        plain = isinstance(stage, Episodic) and len(self._updates) == self.fabric.world_size == 1
        update = partial(self._update, self._updates[0])
        self.cuda_graph = CUDAGraph(update, self.fabric.device, plain and model.method.replayable)
        self._schedule(0)

    def _schedule(self, step: int) -> None:
        optimizers = dict.fromkeys(update.optimizer for update in self._updates)
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group.setdefault("initial_lr", group["lr"])
            if self.cuda_graph.enabled:  # a recording reads the rate from the device
                group.update(capturable=True, lr=torch.zeros((), device=self.fabric.device))
        self._schedulers = [LambdaLR(o, lambda n: _rate(step + n)) for o in optimizers]

    def step(self, step: int, draw: Callable[[int], Any]) -> Tensor:
        """Take the stage's step number `step` on batches from `draw(number)`; return its loss."""
        momentum = max(_BATCH_NORM_MOMENTUM, 4 / (step + 4))
        for norm in self._norms:  # forget batch norm's arbitrary initial statistics at once
            if norm.momentum != momentum:
                norm.momentum = momentum
                self.cuda_graph.forget()
        self.model.train()

        rank, processes = self.fabric.global_rank, self.fabric.world_size
        with seeded(self.fabric.device, self.seed, step * processes + rank):
            for number, update in enumerate(self._updates, step * len(self._updates)):
                take = self.cuda_graph if self.cuda_graph.enabled else partial(self._update, update)
                loss = take(draw(number * processes + rank))
        for scheduler in self._schedulers:
            scheduler.step()
        if processes > 1:
            statistics = (b for norm in self._norms for b in norm.buffers())
            for value in (loss, *filter(torch.is_floating_point, statistics)):
                value.copy_(self.fabric.strategy.all_reduce(value.clone()))
        get_ema_multi_avg_fn(step / (step + _AVERAGE_RECENCY))(*self._tracked, None)
        return loss

    def _update(self, update: Update, batch: Any) -> Tensor:
        update.optimizer.zero_grad()
        with self.fabric.autocast():
            loss = self._loss(lambda: update.loss(self.encode(batch)))
        self.fabric.backward(loss)
        update.optimizer.step()
        return loss.detach()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the model its average weights for a while."""
        self.cuda_graph.forget()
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

    def restore(self, groups: dict[str, Tensors], step: int) -> None:
        """Continue from `state` at `step`, once the model has the `current` weights."""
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
        self._schedule(step)


def _copy(tensors: Tensors) -> Tensors:
    return {name: value.clone() for name, value in tensors.items()}
