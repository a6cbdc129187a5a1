"""A fitted classifier as one safetensors file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphfsl.classifier.support_set import SupportSet
from graphfsl.pipeline import Inputs, Pipeline
from graphfsl.pipeline.migrations import migrated, renamed
from graphfsl.pipeline.settings import FORMAT_VERSION
from graphfsl.pipeline.tensor_files import flattened, grouped, load_tensors, save_tensors
from graphfsl.runtime.fabric import make_fabric
from knowledge.common.errors import InputError, reading
from knowledge.common.files import refuse_foreign, refuse_newer
from knowledge.relations import Relations

_KEY = "graphfsl classifier"


def save(path: Path, supports: SupportSet, classes: list, parameters: dict[str, Any]) -> None:
    refuse_foreign(path, _KEY)
    model, parameters = supports.model, {name: _plain(v) for name, v in parameters.items()}
    for name in ("unknown_label", "unlabelled_label"):
        if not isinstance(value := parameters[name], str | int | float | None):
            raise InputError(f"{name} must be text or a number to be saved, not {value!r}.")
    inputs = {k: getattr(model.inputs, k) for k in ("encoder", "image_size", "image_fit")}
    record = {
        "format_version": FORMAT_VERSION,
        "parameters": {k: v for k, v in parameters.items() if isinstance(v, str | int | float)},
        "method": model.name,
        "options": model.options,
        "problem": asdict(model.method.problem),
        "example_shape": model.example_shape,
        "inputs": inputs | {"pretrained": model.inputs.name},
        "classes": classes,
        "known": model.base_classes,
    }
    arrays = supports.relations.to_arrays() if supports.relations else {}
    relations = {name: torch.from_numpy(values) for name, values in arrays.items()}
    tensors = flattened({"model": model.state_dict(), "relations": relations})
    tensors |= {"support": supports.x, "labels": supports.labels}
    save_tensors(path, tensors, {_KEY: json.dumps(record, default=_plain)})


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, Path) else value


def load(path: Path, changes: dict[str, Any]) -> tuple[SupportSet, list, dict[str, Any]]:
    """What `save` was given, with `changes` to the parameters."""
    with reading(path, "Give a file that FewShotClassifier.save wrote."):
        tensors, metadata = load_tensors(path)
        record, groups = json.loads(metadata[_KEY]), grouped(tensors)
        refuse_newer(path, record["format_version"], FORMAT_VERSION)
        record = migrated(record)
        name, options, classes = record["method"], record["options"], record["classes"]
        parameters = record["parameters"] | {"options": options, "device": "auto"} | changes
        fabric = make_fabric(parameters["device"], parameters["precision"])
        inputs = Inputs(**record["inputs"], fabric=fabric)
        model = Pipeline(name, options, inputs, record["example_shape"], **record["problem"])
        model.load_state_dict(renamed(groups["model"], name))
        model.base_classes = record["known"]
        arrays = {key: values.numpy() for key, values in renamed(groups["relations"]).items()}
        relations = Relations.from_arrays(arrays) if arrays else None
        x, labels = (tensors[key].to(fabric.device) for key in ("support", "labels"))
        supports = SupportSet(model.to(fabric.device), x, labels, len(classes), relations)
        return supports, classes, parameters
