"""The keywords of `train` and `evaluate`, checked once."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from graphfsl.data import Dataset, load_dataset
from graphfsl.episodes import Protocol
from graphfsl.pipeline import DataLike
from graphfsl.pipeline.scoring import episodes_per_batch
from graphfsl.pipeline.settings import Schedule
from knowledge.common.errors import InputError, unknown_name

_INDUCTIVE_QUERIES = 3
_INSTANCES_PER_STEP = 160
_ZERO_SHOT_VALIDATE_EVERY = 100


class Config(BaseModel):
    """What `train` and `evaluate` both take. None stands for a keyword that is left out.

    Args:
        options: The method's constructor options.
        encoder: For images. Default: `conv4` to train a method that trains encoders, or else
            facebook/dinov2-small for image files and raw pixels for drawings.
        known: Data of base classes, which shape priors. Default: the run's, or the training split.
        task: Default: the run's or the method's own, or few-shot if episodes are described.
        text: Whether a text encoder may describe classes for which there are no vectors.
        seed: Draws the first weights and the episodes, but never the split.
        split_seed: Splits data that has no split, by class.
        protocol: Fields of `Protocol`, which are given as keywords, such as `ways=20`.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    method: str | None = None
    options: Mapping[str, Any] = {}
    encoder: Any = None
    graph: Any = None
    known: Any = None
    transductive: bool | None = None
    task: str | None = None
    text: bool = True
    root: str | Path | None = None
    image_size: int | None = None
    drop_small_classes: bool = False
    batch: int = Field(default=1, ge=1)
    seed: int = 0
    split_seed: int = 0
    device: str = "auto"
    precision: str = "auto"
    protocol: dict[str, Any] = {}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        sizes = asdict(Protocol())
        for name in keywords.keys() - (valid := {*cls.model_fields, *sizes} - {"protocol"}):
            raise unknown_name("option", name, valid)
        given = {name: value for name, value in keywords.items() if value is not None}
        protocol = {name: given.pop(name) for name in sizes if name in given}
        try:
            return cls.model_validate(given | {"protocol": protocol})
        except ValidationError as error:
            first = error.errors()[0]
            reason = f"cannot be {first['input']!r}. {first['msg']}."
            raise InputError(f"`{first['loc'][0]}` {reason}") from None

    def given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}

    def load(self, data: DataLike | None) -> Dataset:
        data = "glyphs" if data is None else data
        return load_dataset(data, root=self.root, image_size=self.image_size)


class TrainingConfig(Config, Schedule):
    """The keywords of `Config` and of `Schedule`, and these.

    Args:
        resume: Continue the run in `out`. Keywords that are left out come from that run, and only
            the budget, the patience and the device may differ from it.
        extra_classes: For the zero-shot task, unseen classes of which there is no example.
    """

    resume: bool = False
    extra_classes: list[str] = []

    def training_protocol(self, sizes: Protocol, transductive: bool) -> Protocol:
        """A transductive model must not learn how many queries each class has, so both their
        number and their spread vary. An inductive one learns more from few queries."""
        if transductive:
            imbalanced = self.protocol.get("imbalanced", True)
            return replace(sizes, imbalanced=imbalanced, min_queries=sizes.min_queries or 1)
        if "queries" not in self.protocol and sizes.min_queries is None:
            return replace(sizes, queries=_INDUCTIVE_QUERIES)
        return sizes

    def schedule(self, training: Protocol, default_steps: int, zero_shot: bool) -> Schedule:
        defaults = {"batch": episodes_per_batch(training, _INSTANCES_PER_STEP)}
        defaults |= {"validate_every": _ZERO_SHOT_VALIDATE_EVERY} if zero_shot else {}
        defaults |= {} if self.minutes else {"steps": default_steps}
        return Schedule.model_validate(defaults | self.given(*Schedule.model_fields))


class EvaluationConfig(Config):
    """The keywords of `Config`, and these.

    Args:
        split: Default: `test`, but all classes of data that neither it nor the run splits.
    """

    split: str | None = None
    episodes: int = Field(default=1000, ge=1)
