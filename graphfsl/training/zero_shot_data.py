"""What a zero-shot method learns from: first with validation classes as unseen, then anew."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphfsl.data import Dataset
from graphfsl.data.keyed import keyed_integers
from graphfsl.data.splits import hold_out
from graphfsl.data.zero_shot import is_test_row, seen_first
from graphfsl.kernels import upload
from graphfsl.models import ClosedForm, Examples, MiniBatch, Stage
from graphfsl.models.stages import Coarse, Gradient, Validation
from graphfsl.pipeline import Run, encode_rows
from graphfsl.pipeline.scoring import Scored
from knowledge.common.errors import log
from knowledge.descriptions import descriptions, source_widths

_MOST_TO_CHECK = 2000
_VALIDATION_SHARE, _CALIBRATION_SHARE = 0.2, 0.1


def zero_shot_data_modules(run: Run, data: Dataset) -> list["ZeroShotDataModule"]:
    """Test rows are dropped here, before anything is encoded."""
    seed, order = run.settings.data.split_seed, seen_first(data)
    rows = np.flatnonzero(~is_test_row(data, seed))
    y, names = np.argsort(order)[data.y[rows]], [data.classes[i] for i in order]
    x = encode_rows(run.model, data, rows)
    training = len(data.class_ids("train"))
    seen = training + len(data.class_ids("val"))
    held = (y >= training) | hold_out(y, _VALIDATION_SHARE, seed, 1)
    validation_fit = ValidationFit(run, x, y, held, names[:seen])
    if run.settings.problem.task == "few-shot":
        return [validation_fit]
    held = hold_out(y, _CALIBRATION_SHARE, seed, 2) & run.model.method.traits.gated
    return [validation_fit, FinalFit(run, x, y, held, names)]


class ZeroShotDataModule:
    """Examples `x` of the first of the classes `names`. The `held` rows are not trained on."""

    validates = repeats_kept_steps = False

    def __init__(
        self, run: Run, x: Tensor, y: np.ndarray, held: np.ndarray, names: list[str]
    ) -> None:
        self.run, self.names = run, names
        self._x, self._y = x, torch.from_numpy(y).to(x.device)
        self._held, self.seen = torch.from_numpy(held).to(x.device), int(y[~held].max()) + 1
        self._start = [weight.detach().clone() for weight in run.model.parameters()]
        self._prepared: tuple[Gradient, Tensor] | None = None

    @cached_property
    def held(self) -> Examples:
        return Examples(self._x[self._held], self._y[self._held])

    @cached_property
    def _base(self) -> Examples:
        graph = self.run.graph
        assert graph is not None
        x, y = self._x[~self._held], self._y[~self._held]
        vectors = torch.from_numpy(descriptions(graph, self.names)).to(x)
        coarse = Coarse.of(graph, self.names, Examples(x[:0], y[:0]))
        return Examples(x, y, vectors=vectors, coarse=coarse, widths=source_widths(graph))

    def base(self) -> Examples:
        return self._base

    def stages(self) -> list[Stage]:
        return self.run.model.method.stages(self.run.model.encoder)

    def draw(self, stage: Gradient, number: int) -> Examples:
        if not isinstance(stage, MiniBatch):
            raise TypeError("A zero-shot method's stages must be ClosedForm or MiniBatch.")
        if self._prepared is None or self._prepared[0] is not stage:
            with torch.no_grad():
                self._prepared = stage, stage.prepare(self._base.x)
        x, slots = self._prepared[1], np.arange(stage.batch_size)
        picks = keyed_integers(0, len(x) - 1, self.run.settings.problem.seed, number, slots)
        rows = upload(picks, x.device)
        return Examples(x[rows], self._base.y[rows])

    def encode(self, stage: Gradient, batch: Examples) -> Examples:
        return batch

    def refresh(self, stage: ClosedForm, to_validate: bool) -> None:
        if to_validate:
            stage.solve(self.base())

    def validate(self) -> float:
        return self._merit(self._score_held())

    def _score_held(self) -> Scored:
        return Scored.by(self.run.model, self.held.x, self.seen)

    def _merit(self, scored: Scored) -> float:
        """The mean of the zero-shot accuracy and the best harmonic mean."""
        result = scored.against(self.held.y)
        return float(result.zsl + result.curve.harmonic.max()) / 2


class ValidationFit(ZeroShotDataModule):
    """Validation classes play the unseen ones, to choose settings, steps and the threshold."""

    @property
    def validates(self) -> bool:  # type: ignore[override]
        return self.run.settings.schedule.validate_every > 0

    def base(self) -> Examples:
        def judge(scores: Tensor, gate: Tensor | None = None) -> float:
            return self._merit(Scored(scores, self.seen, gate))

        return self._base._replace(validation=Validation(self.held.x, judge))

    def stages(self) -> list[Stage]:
        return [*super().stages(), ClosedForm(self._calibrate)]

    def _calibrate(self, _: Examples) -> None:
        scored, model = self._score_held(), self.run.model
        result = scored.against(self.held.y)
        threshold = result.curve.threshold[result.curve.harmonic.argmax()]
        if model.method.acceptance is not None:
            threshold = np.quantile(result.margin[result.is_seen], 1 - model.method.acceptance)
        accepted = (result.margin[result.is_seen] >= threshold).mean()
        model.decision.threshold.fill_(threshold)
        model.decision.acceptance.fill_(model.method.acceptance or accepted)
        model.decision.fit_sharpness(scored.scores, self.seen, scored.margin, self.held.y)
        result = replace(result, threshold=threshold)
        self.run.settings.validation = result.scores
        log.info("With the validation classes as unseen: %s", result)


class FinalFit(ZeroShotDataModule):
    """Starts afresh on all seen classes, for as many steps as the validation fit kept."""

    repeats_kept_steps = True

    def stages(self) -> list[Stage]:
        return [ClosedForm(self._restart), *super().stages(), ClosedForm(self._place_threshold)]

    @torch.no_grad()
    def _restart(self, _: Examples) -> None:
        """Weights go back to their start. Buffers stay, since they hold the validated choices."""
        for weight, start in zip(self.run.model.parameters(), self._start, strict=True):
            weight.copy_(start)

    def _place_threshold(self, _: Examples) -> None:
        """Held-out examples set a gate's, since training ones lie nearer their anchors.

        Otherwise the validated one stands, but a few classes can put it far too high. So the
        training examples must pass it at least as often as held-out ones did.
        """
        model, gated = self.run.model, len(self.held.y) > 0
        x = self.held.x if gated else self._base.x[:: 1 + len(self._base.y) // _MOST_TO_CHECK]
        margin = Scored.by(model, x, self.seen).margin
        passing = margin.quantile(1 - model.decision.acceptance) - 1e-6
        threshold = model.decision.threshold
        threshold.copy_(passing if gated else threshold.minimum(passing))
