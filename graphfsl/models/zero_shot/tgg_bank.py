"""The labelled features that TGG's graph is generated over."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.episodes import Episode
from graphfsl.kernels import full_precision
from graphfsl.models.zero_shot.semantic_space import SemanticSpace
from graphfsl.nn.shots import signal_share


class Bank(NamedTuple):
    """The labelled side of a task.

    Args:
        items: Real or synthetic features, equally many of each class, [classes, k, channels].
        centres: Where each class lies; a dot product with one is a cosine, [classes, channels].
        bias: Added to those cosines, [classes].
        related: The class graph, symmetric and in [0, 1], [classes, classes].
    """

    items: Tensor
    centres: Tensor
    bias: Tensor
    related: Tensor

    def of(self, classes: Tensor) -> "Bank":
        items, centres, bias, related = (part.index_select(0, classes) for part in self)
        return Bank(items, centres, bias, related.index_select(1, classes))


def class_graph(vectors: Tensor, min_weight: float) -> Tensor:
    """The cosines of centred class vectors, without the weak ones, and with a diagonal of 1."""
    unit = F.normalize(vectors, dim=1)
    with full_precision(unit):
        return F.threshold(unit @ unit.T, min_weight, 0).clamp(max=1).fill_diagonal_(1)


def first_of_each(y: Tensor, count: int, classes: int = 0) -> Tensor:
    """The first rows of each class [classes, count], repeated if it has fewer."""
    sizes = torch.bincount(y, minlength=classes)[:, None]
    places = sizes.cumsum(0) - sizes + torch.arange(count, device=y.device) % sizes.clamp(min=1)
    return y.argsort(stable=True)[places.clamp(max=len(y) - 1)]


def episode_banks(
    episode: Episode,
    vectors: Tensor,
    space: SemanticSpace,
    copies: int,
    prior_shots: Tensor | float,
    min_weight: float,
) -> Iterator[tuple[Bank, Tensor]]:
    """Each few-shot episode's bank and queries. A class with no shot has its predicted mean."""
    x, y = space(episode.x), episode.labels.argmax(1)
    ways, sizes = zip(*((shape.ways, shape.instances) for shape in episode.shapes), strict=True)
    with full_precision(x):
        predicted = space.predict_means(vectors, episode["category"].base_id).split(ways)
    parts = (x.split(sizes), y.split(sizes), episode.shots, predicted, vectors.split(ways))
    for shape, z, y, shots, prior, own_vectors in zip(episode.shapes, *parts, strict=True):
        y, shots = y[: shape.labelled], shots[: shape.ways, None]
        total = (prior * (prior_shots + (shots == 0))).index_add(0, y, z[: shape.labelled])
        signal = signal_share(total, space.noise * shots, least=0.25)
        centres = F.normalize(total, dim=1) * signal.rsqrt()
        centres = centres / centres.norm(dim=1).mean().clamp(min=1e-12)
        real = z[first_of_each(y, copies, shape.ways)]
        items = torch.where(shots[..., None] > 0, real, F.normalize(prior, dim=1)[:, None])
        related = class_graph(space.as_conditions(own_vectors), min_weight)
        yield Bank(items, centres, z.new_zeros(shape.ways), related), z[shape.supports :]
