"""Distances to class means, and a loss that shapes an embedding for them."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.episodes import Episode, unpad
from graphfsl.kernels import full_precision, widen
from graphfsl.nn.conv.class_instance import CategoryToInstance, InstanceToCategory
from graphfsl.nn.dense_batch import DenseBatch
from graphfsl.nn.shots import excess_noise


class CL2N(nn.Module):
    """Subtract the base classes' mean feature, then scale to unit length."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(channels))

    def fit(self, base: Tensor) -> None:
        """With no base examples, features are not centred."""
        self.centre.copy_(base.sum(0) / max(1, len(base)))

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(widen(x) - self.centre, dim=1)


def class_means(x: Tensor, y: Tensor) -> Tensor:
    """[classes, channels], for classes `y` that are numbered from 0."""
    counts = torch.bincount(y)
    return x.new_zeros(len(counts), x.shape[1]).index_add_(0, y, x) / counts.clamp(min=1)[:, None]


class NearestMean(nn.Module):
    """Supports send their mean to their category, which scores each query by its distance."""

    def __init__(self) -> None:
        super().__init__()
        self.to_category, self.to_instance = InstanceToCategory(), CategoryToInstance()

    def forward(self, x: Tensor, episode: Episode) -> Tensor:
        with full_precision(x):
            batch = DenseBatch(episode, x, self.to_category)
            logits = self.closeness(batch, batch.queries(batch.x), batch.class_means(batch.x))
        return unpad(logits, [shape.queries for shape in episode.shapes])

    def closeness(
        self, batch: DenseBatch, query: Tensor, prototypes: Tensor, own_share: Tensor | float = 1.0
    ) -> Tensor:
        """Minus the squared distances, less their `excess_noise`, [episodes, queries, ways]."""
        logits = self.to_instance.score((prototypes, query))
        if any(shape.labelled > shape.ways for shape in batch.shapes):
            logits.add_(excess_noise(batch.variance(batch.x), batch.shots, own_share).mT)
        return logits.masked_fill_(batch.shots.mT == 0, -torch.inf)


_nearest_mean = cache(NearestMean)


def prototype_logits(x: Tensor, episode: Episode) -> Tensor:
    """Minus the squared distance from each query to each class's mean, [queries, ways]."""
    return _nearest_mean()(x, episode)


def neighbour_loss(
    x: Tensor, class_id: Tensor, row: Tensor, labelled: Tensor, scale: float = 12.0
) -> Tensor:
    """How unlikely each example is to pick one of its own class, by cosine, from the whole batch.

    This is the supervised contrastive loss (Khosla et al., 2020). It contrasts the classes
    of all episodes in a batch, so an encoder learns more per image than from few-way losses.
    """
    with full_precision(x):
        unit = F.normalize(widen(x), dim=1)
        other = (row[:, None] != row) & labelled[:, None] & labelled
        log_chance = (scale * unit @ unit.T).masked_fill(~other, -1e4).log_softmax(1)
        match = other & (class_id[:, None] == class_id)
        return -((log_chance * match).sum(1) / match.sum(1).clamp(min=1)).sum() / labelled.sum()


def embedding_loss(episode: Episode, weight: float) -> Tensor | float:
    """`weight` times the batch's `neighbour_loss`, if its encoder trains."""
    if not (episode.x.requires_grad and weight):
        return 0.0
    store = episode["instance"]
    class_id = episode.class_ids[episode.episode_of("instance"), store.y]
    return weight * neighbour_loss(episode.x, class_id, store.row, episode.taught)
