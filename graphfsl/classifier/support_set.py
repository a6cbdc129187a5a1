"""One support set and the model that classifies against it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from graphfsl.episodes import Episode
from graphfsl.pipeline import Pipeline
from knowledge.common.errors import InputError
from knowledge.relations import Relations


@dataclass
class SupportSet:
    """Encoded supports [n, d], and their `labels` from 0 to `ways` - 1, or -1 if unlabelled."""

    model: Pipeline
    x: Tensor
    labels: Tensor
    ways: int
    relations: Relations | None

    def episode(self, query: Tensor) -> Episode:
        class_ids = torch.arange(self.ways, device=query.device)
        return Episode.from_examples(
            self.x, self.labels, query, class_ids=class_ids, relations=self.relations
        )

    def can_classify(self, queries: int) -> bool:
        """The methods that cannot be inductive expect queries of all classes."""
        return self.model.method.traits.inductive or queries >= self.ways

    @torch.no_grad()
    def probabilities(self, query: Tensor) -> np.ndarray:
        if not self.can_classify(len(query)):
            raise InputError(
                f"This method needs at least as many queries as classes, not {len(query)} for "
                f"{self.ways}. Use kgprop, which takes any number."
            )
        method = self.model.eval().method
        step = len(query) if method.problem.transductive else method.instances_at_once
        with self.model.fabric.autocast():
            logits = [method.predict(self.episode(part)) for part in query.split(step)]
        return torch.cat(logits).softmax(1).cpu().numpy()

    def without(self, held_out: Tensor) -> "SupportSet":
        return replace(self, x=self.x[~held_out], labels=self.labels[~held_out])
