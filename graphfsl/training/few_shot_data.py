"""The episodes that few-shot stages learn from and are validated on. None has a test class."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphfsl.data import Dataset
from graphfsl.data.keyed import keyed_bits, keyed_integers
from graphfsl.data.weak import Weak, weak_rows
from graphfsl.encoders.augment import jitter
from graphfsl.episodes import Episode, EpisodeSampler, Protocol
from graphfsl.kernels import upload
from graphfsl.models import ClosedForm, Examples, LevelWise, MiniBatch, Stage
from graphfsl.models.stages import Gradient, trainable
from graphfsl.pipeline import Run
from graphfsl.pipeline.base_classes import base_examples
from graphfsl.pipeline.rows import Rows
from graphfsl.pipeline.scoring import score_episodes
from knowledge.common.errors import InputError, log

_VALIDATION_EPISODES = 200

Batch = Episode | Examples | tuple[Episode, Examples]


class FewShotDataModule:
    """Training batches, base examples and validation episodes for `run`."""

    repeats_kept_steps = False

    def __init__(self, run: Run, data: Dataset, base: Dataset | None) -> None:
        self.model, self.settings, self.device = run.model, run.settings, run.model.fabric.device
        self.data, self.base_data, settings = data, base or data, run.settings
        self.model.check(self.base_data)
        self.seed, self.examples = settings.problem.seed, Rows(data, self.device, resident=True)

        def sampler(sizes: Protocol, split: str) -> EpisodeSampler:
            drop = settings.data.drop_small_classes
            made = EpisodeSampler(data, sizes, split=split, seed=self.seed, drop_small_classes=drop)
            made.relations = self.model.relations(made.classes)
            return made

        self.episodes = sampler(settings.training_protocol, split="train").encoded_by(self.examples)
        self.model.method.refuse_large(self.episodes.largest(settings.schedule.batch), self.device)
        self.rows = data.rows_of(self.episodes.class_ids)
        self.y = np.searchsorted(data.class_ids("train"), data.y[self.rows])
        self.weak = self._weak_rows("train")

        self.validation: EpisodeSampler | None = None
        if settings.schedule.validate_every and not len(data.class_ids("val")):
            log.warning("%s has no validation classes, so the last weights are kept.", data.name)
        elif settings.schedule.validate_every:
            # Inductive accuracy does not depend on the number of queries, so few will do.
            transductive = settings.problem.transductive
            sizes = settings.protocol if transductive else settings.training_protocol
            if 2 <= (classes := len(data.class_ids("val"))) < sizes.ways:
                log.info("Validating %d-way, since there are no more validation classes.", classes)
                sizes = sizes.changed(ways=classes)
            try:
                self.validation = sampler(sizes, split="val")
            except InputError as error:
                raise InputError(f"{error} Or train with `validate_every=0`.") from None
        self.validates = self.validation is not None

    def stages(self) -> list[Stage]:
        return self.model.method.stages(self.model.encoder)

    def draw(self, stage: Gradient, number: int) -> Batch:
        """The stage's batch with this number."""
        if isinstance(stage, MiniBatch):
            slots = np.arange(stage.batch_size)
            picks = keyed_integers(0, len(self.rows) - 1, self.seed, number, slots)
            x = self.examples(torch.from_numpy(self.rows[picks]))
            return Examples(x, upload(self.y[picks], x.device))
        batch = self.settings.schedule.batch
        episode = self.episodes.sample(batch, start=number * batch)
        if isinstance(stage, LevelWise):
            return episode, self._weak_batch(episode, stage.examples_per_ancestor, number)
        return episode

    def encode(self, stage: Gradient, batch: Any) -> Any:
        """A drawn batch with features for examples. Gradients reach the encoder."""
        if isinstance(batch, Episode):
            return batch.with_x(self._encode(batch.x))
        if not isinstance(batch, Examples):
            return tuple(self.encode(stage, part) for part in batch)
        x = self._encode(batch.x) if len(batch.x) else batch.x
        return batch._replace(x=stage.prepare(x) if isinstance(stage, MiniBatch) else x)

    def _weak_batch(self, episode: Episode, count: int, number: int) -> Examples:
        """Up to `count` weak examples of each ancestor of the batch's classes."""
        wanted, device = episode["category"].ancestors.any(0).cpu().numpy(), self.device
        for data, rows, coarse in self.weak:
            order = np.lexsort((keyed_bits(self.seed, number, rows), coarse))
            rank = np.arange(len(order)) - np.searchsorted(coarse[order], coarse[order])
            if len(picks := order[(rank < count) & wanted[coarse[order]]]):
                return Examples(upload(data.x[rows[picks]], device), upload(coarse[picks], device))
        return Examples(episode.x[:0], episode.answers[:0])

    def _weak_rows(self, *splits: str) -> list[Weak]:
        levelled = self.model.method.traits.hierarchy != "none"
        return weak_rows(self.data, self.model.graph, splits) if levelled else []

    def base(self) -> Examples:
        return base_examples(self.model, self.base_data, self.weak)

    def refresh(self, stage: ClosedForm, to_validate: bool) -> None:
        """Solve a closed form again, if its answer can have changed."""
        if to_validate and self.model.method.traits.hierarchy == "all":
            stage.solve(base_examples(self.model, self.base_data, self._weak_rows("train", "val")))
        elif trainable(self.model.encoder):
            stage.solve(self.base())

    def validate(self) -> float:
        assert self.validation is not None
        return score_episodes(self.model, self.validation, _VALIDATION_EPISODES).accuracy

    def _encode(self, x: Tensor) -> Tensor:
        return self.model.encode(jitter(x) if self.settings.schedule.augment else x)
