"""Run folders: all that prediction needs, written so that a kill never leaves half a file."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import Tensor

from graphfsl.training.model import Model
from graphfsl.training.settings import FORMAT_VERSION, Settings, migrated
from graphfsl.training.tensor_files import load_tensors, save_tensors
from knowledge.common.errors import InputError, reading
from knowledge.common.files import (
    is_partial,
    refuse_newer,
    refuse_unwritable,
    scratch_beside,
    write_text,
)
from knowledge.graph import CategoryGraph

SETTINGS, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"
METRICS, CURVE, GRAPH = "metrics.jsonl", "curve.png", "graph.json"
_UNBEGUN = ".unbegun-run.json"
DAMAGED = "The run is damaged. Restore it from a copy, or train again."


@dataclass
class Run:
    """A trained model, its settings and its folder."""

    folder: Path
    settings: Settings
    model: Model
    graph: CategoryGraph | None = None

    @staticmethod
    def load(
        folder: str | Path,
        *,
        options: Mapping[str, Any] | None = None,
        transductive: bool | None = None,
    ) -> "Run":
        """Open a run, optionally changing method options that its weights do not depend on."""
        folder = Path(folder)
        settings = read_settings(folder)
        model = untrained_model(settings, options, transductive)
        with reading(folder / WEIGHTS, DAMAGED):
            weights = load_tensors(folder / WEIGHTS)[0]
        try:
            model.load_state_dict(weights)
        except RuntimeError:
            remedy = f"Train a new run to change {', '.join(options)}." if options else DAMAGED
            raise InputError(f"{folder / WEIGHTS} does not fit the model. {remedy}") from None
        return Run(folder, settings, model.eval(), read_graph(folder, settings))

    def summary(self) -> dict[str, Any]:
        """What `graphfsl train --json` prints."""
        return {
            "run": str(self.folder),
            "method": self.settings.method,
            "encoder": self.settings.data.encoder or self.settings.encoder,
            "parameters": sum(weight.numel() for weight in self.model.method.parameters()),
            "precision": self.settings.precision,
            **self.settings.outcome.model_dump(),
            **({"validation": self.settings.validation} if self.settings.validation else {}),
        }

    def create(self) -> None:
        """Make the folder, which appears whole or not at all."""
        refuse_to_overwrite(self.folder)
        if self.folder.exists():  # empty, and perhaps a mount point or the working directory
            self._begin()
            return
        with scratch_beside(self.folder) as draft:
            Run(draft, self.settings, self.model, self.graph)._begin()
            draft.rename(self.folder)

    def _begin(self) -> None:
        """The settings come first and get their name last, so they mark what a kill leaves."""
        write_text(self.folder / _UNBEGUN, self.settings.model_dump_json(indent=1))
        if self.graph is not None:
            self.graph.save(self.folder / GRAPH)
        save_tensors(self.folder / WEIGHTS, self.model.state_dict())
        (self.folder / _UNBEGUN).replace(self.folder / SETTINGS)

    def save(self, weights: Mapping[str, Tensor]) -> None:
        save_tensors(self.folder / WEIGHTS, weights)
        write_text(self.folder / SETTINGS, self.settings.model_dump_json(indent=1))


def untrained_model(
    settings: Settings, options: Mapping[str, Any] | None = None, transductive: bool | None = None
) -> Model:
    problem = asdict(settings.problem)
    if transductive is not None:
        problem["transductive"] = transductive
    merged = {**settings.options, **(options or {})}
    return Model(settings.method, merged, settings.encoder, settings.data.example_shape, **problem)


def read_graph(folder: Path, settings: Settings) -> CategoryGraph | None:
    return CategoryGraph.load(folder / GRAPH) if settings.has_graph else None


def is_run(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


def refuse_to_overwrite(folder: Path) -> None:
    if is_run(folder):
        raise InputError(f"{folder} already holds a run. Pass --resume, or choose another --out.")
    leftovers = (_UNBEGUN, GRAPH, WEIGHTS) if (folder / _UNBEGUN).exists() else ()
    if folder.is_file() or any(
        not is_partial(path) and path.name not in leftovers for path in folder.glob("*")
    ):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
    refuse_unwritable(folder / SETTINGS)


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    if not is_run(folder):
        raise InputError(f"{folder} has no {SETTINGS}. Give the --out folder of graphfsl train.")
    with reading(path, DAMAGED):
        record = json.loads(path.read_bytes())
        refuse_newer(folder, record["format_version"], FORMAT_VERSION)
        try:
            return Settings.model_validate(migrated(record))
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
