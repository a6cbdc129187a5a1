"""The scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning_fabric import Fabric
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from torch import Tensor

from graphfsl.classifier import advice, storage
from graphfsl.classifier.examples import as_queries, data_sets, image_files, unlabelled
from graphfsl.classifier.support_set import SupportSet
from graphfsl.data import Dataset
from graphfsl.data.dataset import NO_LABEL
from graphfsl.data.joining import join
from graphfsl.encoders.pretrained import DEFAULT_ENCODER, EncoderLike
from graphfsl.episodes import Protocol
from graphfsl.models import find_method
from graphfsl.pipeline import DataLike, Inputs, Pipeline, Run, encode_rows
from graphfsl.pipeline.base_classes import fit_base_classes
from graphfsl.pipeline.graphs import GraphLike, check_coarse_labels
from graphfsl.pipeline.requests import check_request
from graphfsl.runtime.fabric import make_fabric
from knowledge.common.errors import InputError, some

DEFAULT_METHOD = "kgprop"


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Classifies from a few labelled examples of each class.

    `X` is a matrix of features, a list of image paths, or any data set. A label of None marks an
    unlabelled example.

    Args:
        method: One that needs no training. Default: `kgprop`, unless there is a `run`.
        run: A trained run, with its encoder, graph and known classes.
        options: The method's constructor options.
        encoder: For images: a Hugging Face name or folder, or a torch module. Default: DINOv2.
        graph: A category graph that holds the classes, and ideally the known ones.
        known: Labelled data of other classes, to shape priors and whitening.
        extra_classes: Classes with no example, to be placed by the graph.
        transductive: Let the examples of one `predict` call inform each other.
        unlabelled_label: Another label that marks an unlabelled example, such as -1.
        unknown_label: If given, `predict` returns it for examples that fit no class.
    """

    supports_: SupportSet
    classes_: np.ndarray
    n_features_in_: int

    def __init__(
        self,
        method: str | None = None,
        *,
        run: Run | str | Path | None = None,
        options: Mapping[str, Any] | None = None,
        encoder: EncoderLike | None = None,
        image_size: int | None = None,
        graph: GraphLike | None = None,
        known: DataLike | None = None,
        extra_classes: Sequence[Any] | None = None,
        transductive: bool = False,
        unlabelled_label: Any = None,
        unknown_label: Any = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.method, self.run, self.options = method, run, options
        self.encoder, self.image_size = encoder, image_size
        self.graph, self.known, self.extra_classes = graph, known, extra_classes
        self.transductive, self.unlabelled_label = transductive, unlabelled_label
        self.unknown_label, self.seed = unknown_label, seed
        self.device, self.precision = device, precision

    def fit(self, X: Any, y: Any = None, *, like: Dataset | None = None) -> Self:
        """Take the support set. A data set, or a list of them, brings its own labels.

        Args:
            like: Features that will be classified, so that images are embedded as they were.
        """
        if self.run is not None and self.method is not None:
            raise InputError("Give either `run` or `method`, and not both.")
        parts = data_sets(X)
        if y is None and not parts:
            raise InputError("FewShotClassifier requires y to be passed, but the target y is None.")
        parts = parts or [self._as_dataset(X, reset=True)]
        fabric = make_fabric(self.device, self.precision)
        if self.run is not None:
            changes: dict[str, Any] = {"options": self.options, "transductive": self.transductive}
            model = Run.load(self.run, **changes, fabric=fabric).model
            model.inputs.confirm(self.encoder, self.image_size)
            inputs, method = model.inputs, model.name
        else:
            inputs, method = self._choose_inputs(parts, like, fabric), self.method or DEFAULT_METHOD
        for part in parts if y is None else ():
            check_coarse_labels(part, method)
        data = join(parts, inputs.adapt)
        own = np.array([None if name == NO_LABEL else name for name in data.classes])[data.y]
        labels = self._encode_labels(own if y is None else y)
        check_consistent_length(data.y, labels)
        names = list(map(str, self.classes_))
        shots = np.bincount(labels[labels >= 0], minlength=len(names))
        sizes = Protocol(ways=len(names), shots=int(shots.max()))

        if self.run is None:
            options = {**find_method(method).options_for_uneven_classes, **(self.options or {})}
            problem = {"ways": sizes.ways, "shots": sizes.shots, "transductive": self.transductive}
            problem["seed"] = self.seed
            model = Pipeline.without_training(method, options, inputs, data, **problem)
        check_request(method, model.method, sizes)
        x = encode_rows(model, data)
        model.choose_graph(self.graph, data, names)
        fit_base_classes(model, data, names, self.known)
        if model.graph is None and not shots.all():
            empty = some(np.array(names)[shots == 0])
            raise InputError(
                f"{empty} has no example. Add one, or give kgprop a `graph` with that class."
            )

        model.inputs = replace(inputs, pretrained=inputs.name)  # so that a changed one is noticed
        targets = torch.from_numpy(labels).to(fabric.device)
        self.supports_ = SupportSet(model, x, targets, len(names), model.relations(names))
        self.n_features_in_ = x.shape[1]
        return self

    def _choose_inputs(self, parts: list[Dataset], like: Dataset | None, fabric: Fabric) -> Inputs:
        first = next((part for part in parts if part.holds_images), parts[0])
        others = [*parts, like, self.known]
        inputs = Inputs.choose(first, self.encoder, self.image_size, fabric, others=others)
        if self.encoder is None and inputs.encoder != "identity":  # drawings, too, get DINOv2
            return Inputs("identity", DEFAULT_ENCODER, self.image_size, fabric)
        if inputs.encoder != "identity" and first.files:  # one size for all the parts
            inputs.image_size = inputs.image_size or first.x.shape[1]
        return inputs

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities [examples, classes], in the order of `classes_`."""
        query = self.features(X)
        return self.supports_.probabilities(query)

    def predict(self, X: Any) -> np.ndarray:
        query = self.features(X)
        labels = self.classes_[self.supports_.probabilities(query).argmax(1)]
        if self.unknown_label is None:
            return labels
        is_unknown = advice.is_unfamiliar(self.supports_, query)
        return np.where(is_unknown, self.unknown_label, labels.astype(object))

    def mislabelled(self) -> list[tuple[int, Any, float]]:
        """Supports that look mislabelled, as (row, the likelier class, its probability)."""
        check_is_fitted(self)
        doubts = advice.likely_mislabelled(self.supports_)
        return [(row, self.classes_[label], p) for row, label, p in doubts]

    def worth_labelling(self, X: Any, count: int = 10) -> list[int]:
        """The rows of `X` whose labels would help most, best first."""
        query = self.features(X)
        return advice.worth_labelling(query, self.supports_.probabilities(query), count)

    def features(self, X: Any) -> Tensor:
        """`X` as the method sees it."""
        check_is_fitted(self)
        model, inputs = self.supports_.model, replace(self.supports_.model.inputs)
        inputs.confirm(None if isinstance(self.encoder, str) else self.encoder, None)
        return encode_rows(model, inputs.adapt(self._as_dataset(X, reset=False)))

    def save(self, path: str | Path) -> None:
        """Write all that prediction needs, but for a pretrained encoder, which is only named."""
        check_is_fitted(self)
        storage.save(Path(path), self.supports_, self.classes_.tolist(), self.get_params(False))

    @classmethod
    def load(cls, path: str | Path, **parameters: Any) -> "FewShotClassifier":
        """`parameters` may give the `device`, or the `encoder` if it was a torch module."""
        supports, classes, parameters = storage.load(Path(path), parameters)
        fitted = cls(**parameters)
        fitted.supports_, fitted.classes_ = supports, np.array(classes)
        fitted.n_features_in_ = supports.x.shape[1]
        return fitted

    def _as_dataset(self, X: Any, *, reset: bool) -> Dataset:
        if isinstance(X, DataLike):
            return as_queries(X)
        files = image_files(X)
        return unlabelled(files or validate_data(self, X, reset=reset, dtype=np.float32))

    def _encode_labels(self, y: Any) -> np.ndarray:
        """Set `classes_`, and return positions in it, with -1 for unlabelled examples."""
        y = column_or_1d(np.array(y, object) if isinstance(y, list) else y, warn=True)
        labelled = np.array([label not in (None, self.unlabelled_label) for label in y], bool)
        if y.dtype == object:  # pandas reads a blank cell as NaN
            labelled &= y == y
        given = np.array(y[labelled].tolist())
        check_classification_targets(given)
        extra = [] if self.extra_classes is None else list(self.extra_classes)
        self.classes_ = np.unique(np.concatenate([given, extra]) if extra else given)
        if len(self.classes_) < 2 or not len(given):
            raise InputError(
                f"Give labelled examples of two or more classes, not {len(self.classes_)} class."
            )
        labels = np.full(len(y), -1)
        labels[labelled] = np.searchsorted(self.classes_, given)
        return labels
