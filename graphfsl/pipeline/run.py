"""Run folders: all that prediction needs, written so that a kill never leaves half a file."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lightning_fabric import Fabric
from pydantic import ValidationError
from torch import Tensor

from graphfsl.pipeline.inputs import Inputs
from graphfsl.pipeline.migrations import migrated, renamed
from graphfsl.pipeline.pipeline import Pipeline
from graphfsl.pipeline.settings import FORMAT_VERSION, Settings
from graphfsl.pipeline.tensor_files import load_tensors, save_tensors
from graphfsl.runtime.fabric import make_fabric
from knowledge.common.errors import InputError, log, reading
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
    model: Pipeline

    @staticmethod
    def load(
        folder: "str | Path | Run",
        *,
        options: Mapping[str, Any] | None = None,
        transductive: bool | None = None,
        fabric: Fabric | None = None,
    ) -> "Run":
        """Open a run from disk, optionally changing options that its weights do not depend on."""
        folder = folder.folder if isinstance(folder, Run) else Path(folder)
        run = Run.untrained(folder, fabric or make_fabric("cpu"), options, transductive)
        with reading(folder / WEIGHTS, DAMAGED):
            weights = renamed(load_tensors(folder / WEIGHTS)[0], run.model.name)
        try:
            run.model.eval().load_state_dict(weights)
        except RuntimeError:
            remedy = f"Train a new run to change {', '.join(options)}." if options else DAMAGED
            raise InputError(f"{folder / WEIGHTS} does not fit the model. {remedy}") from None
        if not run.settings.outcome.finished:
            log.warning("%s did not finish training. Continue it with `resume=True`.", folder)
        return run

    @staticmethod
    def untrained(
        folder: Path,
        fabric: Fabric,
        options: Mapping[str, Any] | None = None,
        transductive: bool | None = None,
    ) -> "Run":
        """The run in `folder`, with the weights that it began with."""
        settings = read_settings(folder)
        record, problem = settings.data, asdict(settings.problem)
        problem |= {} if transductive is None else {"transductive": transductive}
        inputs = Inputs(
            settings.encoder, record.encoder, record.image_size, fabric, record.image_fit
        )
        options = {**settings.options, **(options or {})}
        model = Pipeline(settings.method, options, inputs, record.example_shape, **problem)
        model.graph = CategoryGraph.load(folder / GRAPH) if settings.has_graph else None
        return Run(folder, settings, model.to(fabric.device))

    def __post_init__(self) -> None:
        self.model.record = self.settings.data
        self.model.base_classes, self.graph = self.model.record.known_classes, self.model.graph

    def summary(self) -> dict[str, Any]:
        """The outcome of training, ready for JSON."""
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
            replace(self, folder=draft)._begin()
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


def is_run(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


def refuse_to_overwrite(folder: Path) -> None:
    if is_run(folder):
        raise InputError(
            f"{folder} already holds a run. Pass `resume=True`, or choose another `out`."
        )
    leftovers = (_UNBEGUN, GRAPH, WEIGHTS) if (folder / _UNBEGUN).exists() else ()
    if folder.is_file() or any(
        not is_partial(path) and path.name not in leftovers for path in folder.glob("*")
    ):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another `out`.")
    refuse_unwritable(folder / SETTINGS)


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    if not is_run(folder):
        raise InputError(f"{folder} has no {SETTINGS}. Give the `out` folder of `graphfsl.train`.")
    with reading(path, DAMAGED):
        record = json.loads(path.read_bytes())
        refuse_newer(folder, record["format_version"], FORMAT_VERSION)
        try:
            return Settings.model_validate(migrated(record))
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
