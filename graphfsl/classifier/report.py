"""All that `graphfsl predict` finds out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphfsl.classifier import advice
from graphfsl.classifier.estimator import FewShotClassifier
from graphfsl.classifier.examples import unlabelled
from graphfsl.data import Dataset
from graphfsl.data.images import ImageFile, UnreadableImages
from graphfsl.data.joining import distinct_rows

COLUMNS = ("path", "label", "probability", "second_label", "second_probability", "error")


@dataclass(frozen=True)
class Prediction:
    """An unknown example has probability 0, and its likeliest class comes second.

    One that could not be read has only its `error`.
    """

    path: str
    label: str = ""
    probability: float | None = None
    second_label: str = ""
    second_probability: float | None = None
    nearest: Sequence[int] = ()
    label_next: int | None = None
    error: str | None = None


class Example(NamedTuple):
    label: str
    path: str
    file: ImageFile | None


def supports_of(parts: Sequence[Dataset]) -> list[Example]:
    """The rows of a classifier that was fitted on these parts."""
    examples = [
        Example(part.classes[part.y[row]], path, part.files[row] if part.files else None)
        for part in parts
        for row, path in enumerate(row_names(part))
    ]
    return [examples[row] for row in distinct_rows(parts)] if len(parts) > 1 else examples


def row_names(data: Dataset) -> list[str]:
    return list(data.paths or (f"{data.name}[{row}]" for row in range(len(data))))


def despite_bad_files(
    classify: Callable[[Dataset], list[Prediction]], queries: Dataset
) -> list[Prediction]:
    """`classify` for the images that can be read, and a row with its error for each other one."""
    try:
        return classify(queries)
    except UnreadableImages as error:
        faults = error.faults
        if not (readable := [file for file in queries.files or () if str(file) not in faults]):
            raise
    found = iter(classify(unlabelled(readable)))
    return [
        Prediction(path, error=faults[path]) if path in faults else next(found)
        for path in row_names(queries)
    ]


def predictions(fitted: FewShotClassifier, worth: int, queries: Dataset) -> list[Prediction]:
    """Each query's prediction. The `worth` most worth labelling get a `label_next`."""
    supports, features = fitted.supports_, fitted.features(queries)
    chances = supports.probabilities(features)
    nearest = advice.nearest_supports(supports, features, 3)[1]
    unknown = np.zeros(len(features), bool)
    if fitted.unknown_label is not None:
        unknown = advice.is_unfamiliar(supports, features)
    found = ranked(row_names(queries), fitted.classes_, chances)
    for row, prediction in enumerate(found):
        if unknown[row]:
            likeliest = (prediction.label, prediction.probability)
            prediction = Prediction(prediction.path, fitted.unknown_label, 0.0, *likeliest)
        found[row] = replace(prediction, nearest=nearest[row].tolist())
    for rank, row in enumerate(advice.worth_labelling(features, chances, worth) if worth else ()):
        found[row] = replace(found[row], label_next=rank)
    return found


def ranked(paths: list[str], classes: np.ndarray, chances: np.ndarray) -> list[Prediction]:
    """Each row's two likeliest classes. With one class, the second is blank."""
    names, chances = [*map(str, classes), ""], np.pad(chances, ((0, 0), (0, 1)))
    order = np.argsort(-chances, kind="stable")[:, :2].tolist()
    return [
        Prediction(path, names[a], float(row[a]), names[b], float(row[b]))
        for path, row, (a, b) in zip(paths, chances, order, strict=True)
    ]
