"""The trainer. It runs a method's stages, and owns budgets, validation and checkpoints."""

import json
import math
import time
from collections.abc import Sequence
from functools import partial

import torch

from graphfsl.kernels.compiling import Forecast, compiling
from graphfsl.models import ClosedForm
from graphfsl.models.stages import Gradient
from graphfsl.pipeline import Run
from graphfsl.pipeline.run import CHECKPOINT, CURVE, DAMAGED, METRICS
from graphfsl.pipeline.settings import Outcome
from graphfsl.pipeline.tensor_files import Tensors
from graphfsl.runtime.distributed import all_gather, broadcast_state
from graphfsl.runtime.fabric import seeded
from graphfsl.training.checkpoint import Position, load_checkpoint
from graphfsl.training.curve import draw_curve
from graphfsl.training.few_shot_data import FewShotDataModule
from graphfsl.training.optimiser_step import OptimiserStep
from graphfsl.training.zero_shot_data import ZeroShotDataModule
from knowledge.common.errors import InputError, log, reading
from knowledge.common.files import write_text
from knowledge.common.progress import progress_bar

_STEPS_PER_LOG_LINE = 10
_SECONDS_PER_CHECKPOINT = 30
_STEPS_PER_REFRESH = 500

DataModule = FewShotDataModule | ZeroShotDataModule


def _refresh_is_due(step: int) -> bool:
    """An encoder changes fastest at first."""
    return step in (25, 100, 250) or (step > 0 and step % _STEPS_PER_REFRESH == 0)


class Trainer:
    """Trains `run.model` from the run's checkpoint, or from the start if it has none.

    It runs the stages of each data module in turn. One that `repeats_kept_steps` takes, in each
    gradient stage, only as many steps as the first module's stage kept.
    """

    def __init__(self, run: Run, modules: Sequence[DataModule]) -> None:
        self.run, self.modules, self.data = run, modules, modules[0]
        self.fabric = fabric = run.model.fabric
        self.schedule, self.seed = run.settings.schedule, run.settings.problem.seed
        self.position, self.saved = Position(), None
        if (run.folder / CHECKPOINT).exists():
            self.position, self.saved = load_checkpoint(run.folder / CHECKPOINT, run.model.name)
        elif run.settings.outcome.steps:
            raise InputError(f"{run.folder} has lost its {CHECKPOINT}. Train to a new `out`.")
        self.started = time.monotonic() - self.position.seconds
        self.last_saved = self.last_drawn = self.position.seconds
        self.losses = [torch.tensor(loss) for loss in self.position.unlogged_losses]
        self.clock, self.forecast = self.position.seconds, Forecast(fabric.device)
        fabric.barrier()  # all have read the run before the first process writes to it

    def fit(self) -> None:
        model = self.run.model
        with seeded(self.fabric.device, self.seed):
            plan = [(data, stage) for data in self.modules for stage in data.stages()]
        shares = [stage.share if isinstance(stage, Gradient) else 0 for _, stage in plan]
        if not any(shares) and len(self.modules) == 1:
            log.info("%s has no weights to train on this data.", self.run.settings.method)
        descents = [number for number, share in enumerate(shares) if share]
        for number in range(self.position.stage, len(plan)):
            self.data, stage = plan[number]
            if isinstance(stage, ClosedForm):
                stage.solve(self.data.base())
                broadcast_state(self.fabric, model)
                continue
            if self.saved is not None:
                with reading(self.run.folder / CHECKPOINT, DAMAGED):
                    model.load_state_dict(self.saved["current"])  # first, as it may resize buffers
            encode = partial(self.data.encode, stage)
            optimiser = OptimiserStep(model, stage, self.seed + number, encode)
            if self.saved is None:
                done = self.position
                self.position = Position(
                    number, done.step, kept_steps=done.kept_steps, history=done.history
                )
                self._validate(optimiser)
            else:
                with reading(self.run.folder / CHECKPOINT, DAMAGED):
                    optimiser.restore(self.saved, self.position.stage_step)
                self.saved = None
            most = math.inf
            if self.data.repeats_kept_steps:
                most = self.position.kept_steps[descents.index(number) - len(descents) // 2]
            self._descend(optimiser, sum(shares[: number + 1]) / sum(shares), most)
            self._finish(optimiser)
        self.run.settings.outcome.finished = True
        self.run.settings.outcome.seconds = round(self._seconds, 2)
        self._publish(model.eval().state_dict())
        self.fabric.barrier()

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def _spent(self) -> float:
        """The part of the budget that is used."""
        steps, minutes = self.schedule.steps, self.schedule.minutes
        by_steps = 0 if steps is None else self.position.step / steps if steps else 1
        return max(by_steps, self.clock / (60 * minutes) if minutes else 0)

    @property
    def _stalled(self) -> bool:
        return 0 < self.schedule.patience <= self.position.validations_since_best

    def _descend(self, optimiser: OptimiserStep, until: float, most_steps: float) -> None:
        position, every, note = self.position, self.schedule.validate_every, ""
        draw = partial(self.data.draw, optimiser.stage)
        with progress_bar("Training", 1) as show:
            while self._spent < until and position.stage_step < most_steps and not self._stalled:
                if _refresh_is_due(position.stage_step):
                    self._refresh(optimiser)
                with compiling(self.forecast.repays_compiling):
                    loss = optimiser.step(position.stage_step, draw)
                self.losses.append(loss)
                position.step, position.stage_step = position.step + 1, position.stage_step + 1
                if position.step % _STEPS_PER_LOG_LINE == 0:
                    mean = sum(self._read_losses()) / len(self.losses)
                    position.history.append({"step": position.step, "loss": round(mean, 5)})
                    self.losses, note = [], f"loss {mean:.3f}"
                validating = every and position.stage_step % every == 0
                if validating:
                    self._validate(optimiser)
                if validating or self._seconds > self.last_saved + _SECONDS_PER_CHECKPOINT:
                    self._checkpoint(optimiser)
                self._read_clock()
                show(self._spent, f"step {position.step} {note}")

    def _read_clock(self) -> None:
        """Several processes go by the first one's, so that they stop at the same step."""
        if self.fabric.world_size == 1 or self.position.step % _STEPS_PER_LOG_LINE == 0:
            self.clock = all_gather(self.fabric, self._seconds)[0]
            self.forecast.note(self.clock, self._spent)

    def _refresh(self, optimiser: OptimiserStep, to_validate: bool = False) -> None:
        if optimiser.stage.refresh is not None:
            optimiser.cuda_graph.forget()
            self.data.refresh(optimiser.stage.refresh, to_validate)
            broadcast_state(self.fabric, self.run.model)

    def _read_losses(self) -> list[float]:
        losses = [float(loss) for loss in self.losses]
        if not all(map(math.isfinite, losses)):
            raise InputError(
                f"The loss is not finite at step {self.position.step}. "
                "Train to a new `out` with a lower learning_rate, or with `precision='32'`."
            )
        return losses

    def _measure(self, optimiser: OptimiserStep) -> float | None:
        if not self.data.validates:
            return None
        with optimiser.averaged():
            self._refresh(optimiser, to_validate=True)
            accuracy = all_gather(self.fabric, self.data.validate())[0]
        step, seconds = self.position.step, round(self._seconds, 1)
        self.position.history.append({"step": step, "val_accuracy": accuracy, "seconds": seconds})
        log.info("step %d, %.0f s: validation accuracy %.2f%%", step, seconds, accuracy)
        return accuracy

    def _validate(self, optimiser: OptimiserStep) -> None:
        position, accuracy = self.position, self._measure(optimiser)
        if accuracy is None:
            return
        best = -1 if position.best_accuracy is None else position.best_accuracy
        since = position.validations_since_best + 1
        position.validations_since_best = 0 if accuracy > best else since
        if accuracy >= best:
            position.best_accuracy, position.best_step = accuracy, position.step
            optimiser.keep_as_best()

    def _checkpoint(self, optimiser: OptimiserStep) -> None:
        self.position.unlogged_losses = self._read_losses()
        self.position.seconds = self.last_saved = self._seconds
        if self.fabric.is_global_zero:
            self.position.save(self.run.folder / CHECKPOINT, optimiser.state())
        self._publish(self._choose(optimiser))

    def _finish(self, optimiser: OptimiserStep) -> None:
        """Leave the model with the stage's best weights."""
        self._checkpoint(optimiser)
        # A validation at the budget's end stays out of the checkpoint: a longer run has none there.
        if self.data.validates and self.position.stage_step % self.schedule.validate_every:
            self._validate(optimiser)
        self.run.model.load_state_dict(self._choose(optimiser))
        self.run.settings.outcome.stopped_early = self._stalled and self._spent < 1
        dropped = self.position.step - self.run.settings.outcome.best_step
        self.position.kept_steps.append(self.position.stage_step - dropped)

    def _choose(self, optimiser: OptimiserStep) -> Tensors:
        position = self.position
        validated = position.best_accuracy is not None
        self.run.settings.outcome = Outcome(
            steps=position.step,
            seconds=round(self._seconds, 2),
            best_step=position.best_step if validated else position.step,
            val_accuracy=position.best_accuracy,
        )
        return optimiser.best if validated else optimiser.average

    def _publish(self, weights: Tensors) -> None:
        if not self.fabric.is_global_zero:
            return
        folder, history = self.run.folder, self.position.history
        write_text(folder / METRICS, "".join(json.dumps(line) + "\n" for line in history))
        if self.run.settings.outcome.finished or self._seconds > self.last_drawn + 60:
            draw_curve(history, self.run.settings, folder / CURVE)
            self.last_drawn = self._seconds
        self.run.save(weights)
