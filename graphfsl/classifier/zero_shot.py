"""Naming examples with a zero-shot run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphfsl.classifier.examples import as_queries
from graphfsl.encoders.pretrained import EncoderLike
from graphfsl.evaluation.zero_shot import zero_shot_classes
from graphfsl.pipeline import Run, encode_rows
from graphfsl.pipeline.scoring import Scored
from graphfsl.runtime.fabric import make_fabric
from knowledge.common.errors import InputError, unknown_name
from knowledge.names import NameIndex


class ZeroShotClassifier:
    """Classifies features or images among the classes of a zero-shot run. It needs no `fit`.

    Args:
        candidates: The classes to choose among: names, `seen` or `unseen`. Default: all.
        encoder: The run's encoder, if that was a torch module or is not recorded.

    Attributes:
        classes_: The candidates, in the order of `predict_proba`'s columns.
    """

    def __init__(
        self,
        run: Run | str | Path,
        *,
        candidates: str | Sequence[str] | None = None,
        encoder: EncoderLike | None = None,
        image_size: int | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        run = Run.load(run, fabric=make_fabric(device, precision))
        run.model.inputs.confirm(encoder, image_size)
        self._model, (names, self._seen) = run.model, zero_shot_classes(run)
        index, places = NameIndex(names), range(len(names))
        groups = {"all": places, "seen": places[: self._seen], "unseen": places[self._seen :]}
        wanted = [candidates] if isinstance(candidates, str) else candidates
        found = []
        for name in wanted or ():
            if (place := index.find(name)) is None and name not in groups:
                error = unknown_name("class", name, [*names, *groups])
                raise InputError(f"{error} For a new class, train with `extra_classes`.")
            found.append(groups[name] if place is None else places[place : place + 1])
        self._columns = sorted({place for group in found for place in group}) or list(places)
        self.classes_ = np.array(names)[self._columns]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities [examples, candidates] of a feature matrix, image paths or a data set."""
        model = self._model
        scored = Scored.by(model, encode_rows(model, model.inputs.adapt(as_queries(X))), self._seen)
        logits = model.decision(scored.scores, self._seen, scored.margin)
        return logits[:, self._columns].softmax(1).cpu().numpy()

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(1)]
