"""What a run records about itself: the content of `run.json`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from graphfsl.data.decoding import ImageFit
from graphfsl.episodes import Protocol
from graphfsl.models import Problem

FORMAT_VERSION = 2


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Schedule(_Record):
    """How long to train. Training stops at whichever budget runs out first.

    Args:
        steps: The budget in steps, counted from the run's start.
        minutes: The budget in minutes of training and validation, counted likewise.
        batch: Episodes per step.
        validate_every: Steps between validations, or 0 for none.
        patience: Stop after this many validations without a new best, or 0 never to.
        augment: Distort the images that the encoder trains on.
    """

    steps: int | None = Field(default=None, ge=0)
    minutes: float | None = Field(default=None, gt=0)
    batch: int = Field(default=1, ge=1)
    validate_every: int = Field(default=200, ge=0)
    patience: int = Field(default=10, ge=0)
    augment: bool = False


class DataRecord(_Record):
    """The training data: how to read it again, and how its classes were used.

    `encoder` is the frozen encoder that made its features, if that is known. `rows` is a digest of
    its labels and file names, and `test_rows` one of the rows that a zero-shot run left out.
    `split_seed` draws what the data does not settle: its class split, test rows and weak examples.
    """

    source: dict[str, str] | None
    fingerprint: str
    encoder: str | None
    image_size: int | None
    image_fit: ImageFit | None
    example_shape: tuple[int, ...]
    split_seed: int
    class_split: dict[str, str]
    known_classes: list[str]
    known_source: dict[str, str] | None
    drop_small_classes: bool
    rows: str | None = None
    test_rows: str | None = None


class Outcome(_Record):
    """How far training got. The stored weights are those of `best_step`."""

    finished: bool = False
    steps: int = 0
    seconds: float = 0.0
    stopped_early: bool = False
    best_step: int = 0
    val_accuracy: float | None = None


class Settings(_Record):
    """`protocol` is the run's default for evaluation; it trains on `training_protocol`.

    `validation` holds the zero-shot scores with the validation classes as unseen.
    """

    format_version: int = FORMAT_VERSION
    method: str
    options: dict[str, Any]
    problem: Problem
    encoder: str
    protocol: Protocol
    training_protocol: Protocol
    schedule: Schedule
    precision: str
    has_graph: bool
    data: DataRecord
    outcome: Outcome = Outcome()
    validation: dict[str, float] | None = None
