"""Predictions as one self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Template
from PIL import Image

from graphfsl.classifier.estimator import FewShotClassifier
from graphfsl.classifier.report import Example, Prediction
from graphfsl.data import Dataset
from graphfsl.data.images import ImageFile
from graphfsl.models import KGProp
from knowledge.common.files import write_text

START = "<!doctype html><!-- graphfsl -->"
_THUMBNAIL = 144
_MOST_EXPLAINED_CLASSES = 50


def write_contact_sheet(
    fitted: FewShotClassifier,
    supports: Sequence[Example],
    queries: Dataset,
    found: Sequence[Prediction],
    path: Path,
) -> None:
    groups: dict[str, list[tuple[Prediction, str]]] = {}
    for row in sorted(
        range(len(found)), key=lambda row: (found[row].label, -(found[row].probability or 0))
    ):
        if not found[row].error:
            picture = _thumbnail(queries.files[row]) if queries.files else ""
            groups.setdefault(found[row].label, []).append((found[row], picture))
    shown = {row: supports[row] for prediction in found for row in prediction.nearest}
    page = Template(
        (files("graphfsl.classifier") / "contact_sheet.html").read_text("utf-8"), autoescape=True
    ).render(
        groups=groups,
        total=sum(map(len, groups.values())),
        errors=[prediction.error for prediction in found if prediction.error],
        method=fitted.supports_.model.name,
        supports={row: (example.label, example.path) for row, example in shown.items()},
        pictures={row: _thumbnail(example.file) for row, example in shown.items() if example.file},
        knowledge=_knowledge(fitted),
    )
    write_text(path, START + page.encode(errors="replace").decode())


def _thumbnail(file: ImageFile) -> str:
    Image.fromarray(file.thumbnail(_THUMBNAIL)).save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()


def _knowledge(fitted: FewShotClassifier) -> dict[str, list[tuple[str, float, str]]]:
    """For each class, the classes that its prior drew on most, the weight, and a path to each."""
    supports = fitted.supports_
    method, graph = supports.model.method, supports.model.graph
    if graph is None or not isinstance(method, KGProp):
        return {}
    names = list(map(str, fitted.classes_))
    senders = [*supports.model.base_classes, *names]
    weights, used = method.knowledge_used(supports.episode(supports.x[:1])), {}
    for name, row in zip(names, weights, strict=True):
        strongest = row.topk(min(3, len(row)))
        edges = [
            (senders[i], w)
            for w, i in zip(*(part.tolist() for part in strongest), strict=True)
            if w >= 0.01
        ]
        explain = len(names) <= _MOST_EXPLAINED_CLASSES
        used[name] = [
            (other, w, str(next(iter(graph.explain(name, other, 1) if explain else ()), "")))
            for other, w in edges
        ]
    return used
