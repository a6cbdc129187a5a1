"""A fitted classifier as one safetensors file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from graphfsl.classifier.task import Task
from graphfsl.episodes.relations import Relations
from graphfsl.training.hardware import make_fabric
from graphfsl.training.model import Model
from graphfsl.training.settings import migrated_options
from graphfsl.training.tensor_files import load_tensors, save_tensors
from knowledge.common.errors import InputError, reading
from knowledge.common.files import refuse_foreign, refuse_newer

if TYPE_CHECKING:
    from graphfsl.classifier.estimator import FewShotClassifier

FORMAT_VERSION = 2
_KEY = "graphfsl classifier"


def save(fitted: "FewShotClassifier", path: Path) -> None:
    refuse_foreign(path, _KEY)
    task = fitted.task_
    parameters = {name: _plain(value) for name, value in fitted.get_params(deep=False).items()}
    for name in ("unknown_label", "unlabelled_label"):
        if not isinstance(parameters[name], str | int | float | None):
            raise InputError(
                f"{name} must be text or a number to be saved, not {parameters[name]!r}."
            )
    record = {
        "format_version": FORMAT_VERSION,
        "parameters": {k: v for k, v in parameters.items() if isinstance(v, str | int | float)},
        "method": fitted.method_,
        "options": fitted.options_,
        "problem": asdict(task.model.method.problem),
        "example_shape": task.model.example_shape,
        "inputs": fitted.inputs_,
        "classes": fitted.classes_.tolist(),
        "known": fitted.known_classes_,
    }
    tensors = {f"model/{name}": value for name, value in task.model.state_dict().items()}
    tensors |= {"support": task.support, "labels": task.labels}
    if task.relations:
        tables = vars(task.relations).items()
        tensors |= {f"relations/{k}": torch.from_numpy(v) for k, v in tables if v is not None}
    save_tensors(path, tensors, {_KEY: json.dumps(record, default=_plain)})


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, Path) else value


def load(
    kind: type["FewShotClassifier"], path: Path, changes: dict[str, Any]
) -> "FewShotClassifier":
    with reading(path, "Give a file that FewShotClassifier.save wrote."):
        tensors, metadata = load_tensors(path)
        record = json.loads(metadata[_KEY])
        refuse_newer(path, record["format_version"], FORMAT_VERSION)
        if record["format_version"] == 1:
            record["inputs"]["image_fit"] = "crop"
            record["options"] = migrated_options(record["method"], record["options"])

        def group(prefix: str) -> dict[str, torch.Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        fitted = kind(
            **record["parameters"] | {"options": record["options"], "device": "auto"} | changes
        )
        fitted.method_, fitted.options_, fitted.inputs_ = (
            record["method"],
            record["options"],
            record["inputs"],
        )
        fitted.classes_, fitted.known_classes_ = np.array(record["classes"]), record["known"]
        shape = tuple(record["example_shape"])
        model = Model(
            fitted.method_, fitted.options_, fitted.inputs_["encoder"], shape, **record["problem"]
        )
        model.load_state_dict(group("model/"))
        arrays = {name: value.numpy() for name, value in group("relations/").items()}
        device = make_fabric(fitted.device).device
        support, labels = (tensors[name].to(device) for name in ("support", "labels"))
        relations = Relations(**arrays) if arrays else None
        fitted.task_ = Task(
            model.to(device), support, labels, len(fitted.classes_), relations, fitted.precision
        )
        fitted.n_features_in_ = support.shape[1]
        return fitted
