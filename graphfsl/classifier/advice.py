"""What the supports say about themselves and about the queries, beyond a label."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.classifier.support_set import SupportSet

_FOLDS = 5
_REFUSED_SHARE = 0.05
_COPY, _MOST_COPIES = 0.99, 20  # a copy of a support says nothing about its class's spread
_DOUBT = 0.05


def nearest_supports(
    supports: SupportSet, query: Tensor, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and rows of each query's most similar labelled supports."""
    rows = (supports.labels >= 0).nonzero()[:, 0]
    support = F.normalize(supports.x[rows], dim=1)
    found = [
        (F.normalize(part, dim=1) @ support.T).topk(min(count, len(rows)))
        for part in query.split(1024)
    ]
    cosine, place = (torch.cat(parts) for parts in zip(*found, strict=True))
    return cosine.cpu().numpy(), rows[place].cpu().numpy()


def is_unfamiliar(supports: SupportSet, query: Tensor) -> np.ndarray:
    """Whether each query is farther from every support than 19 in 20 supports are from another.

    Where classes have one shot those neighbours are of other classes, which errs towards accepting.
    """
    cosines = nearest_supports(supports, supports.x[supports.labels >= 0], _MOST_COPIES)[0]
    usual = np.where(cosines < _COPY, cosines, -1).max(1)
    return nearest_supports(supports, query, 1)[0][:, 0] < np.quantile(usual, _REFUSED_SHARE)


def likely_mislabelled(supports: SupportSet) -> list[tuple[int, int, float]]:
    """Supports that the others confidently place elsewhere, as (row, class, probability).

    Only classes with three or more shots are checked: of two that disagree, either may be wrong.
    """
    labels = supports.labels.cpu().numpy()
    fold = np.full(len(labels), -1)
    for label in np.flatnonzero(np.bincount(labels[labels >= 0]) >= 3):
        fold[labels == label] = np.arange((labels == label).sum()) % _FOLDS
    doubts = []
    for number in range(fold.max() + 1):
        held_out = torch.from_numpy(fold == number).to(supports.labels.device)
        if not supports.can_classify(int(held_out.sum())):
            continue
        chances = supports.without(held_out).probabilities(supports.x[held_out])
        for row, chance in zip(np.flatnonzero(fold == number).tolist(), chances, strict=True):
            if chance[labels[row]] < _DOUBT and chance.max() > 0.7:
                doubts.append((row, int(chance.argmax()), float(chance.max())))
    return sorted(doubts, key=lambda doubt: -doubt[2])


def worth_labelling(query: Tensor, probabilities: np.ndarray, count: int) -> list[int]:
    """Uncertain queries that resemble other uncertain ones, and that differ from each other."""
    unit = F.normalize(query - query.mean(0), dim=1).cpu()
    doubt = torch.from_numpy(1 - probabilities.max(1))
    chosen: list[int] = []
    candidates = doubt.topk(min(len(doubt), max(500, count))).indices
    likeness = (unit[candidates] @ unit.T).clamp(min=0).square()
    for _ in range(min(count, len(query))):
        gain = (likeness @ doubt) * doubt[candidates]
        gain[torch.isin(candidates, torch.tensor(chosen))] = -1
        chosen.append(int(candidates[gain.argmax()]))
        doubt = doubt * (1 - likeness[gain.argmax()].sqrt().clamp(max=1))
    return chosen
