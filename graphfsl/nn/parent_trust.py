"""How far the supports bear out the parents that a hierarchy gives their classes."""

import torch
import torch.nn.functional as F
from torch import Tensor

_SHARPNESS = 2.0
_ROUNDS = 10
_DOUBT = 0.5  # wrong links that every episode is presumed to have


@torch.no_grad()
def parent_trust(own: Tensor, coarse: Tensor, is_parent: Tensor, episode: Tensor) -> Tensor:
    """The chance that each class's parents are its true ones, [classes, 1].

    A link is either right or as good as random. The evidence is how much better the class's mean
    matches its parents than it matches any coarse class. The share of right links is estimated
    for each episode by expectation-maximisation, so a hierarchy that is wrong throughout is not
    believed where it fits by chance.

    Args:
        own: The supports' means [classes, channels].
        coarse: The means of all coarse classes [nodes, channels].
        is_parent: [classes, nodes].
        episode: Each class's episode [classes].
    """
    centre, links = coarse.mean(0), is_parent.sum(1, keepdim=True)
    cosine = F.normalize(own - centre, dim=1) @ F.normalize(coarse - centre, dim=1).T
    match = (
        _SHARPNESS * cosine / cosine.std(1, correction=0, keepdim=True).clamp(min=1e-6)
    ).softmax(1)
    ratio = len(coarse) * (match * is_parent).sum(1, keepdim=True) / links.clamp(min=1)
    linked = (links > 0).to(own)

    def episode_sum(values: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add_(0, episode, values)[episode]

    right = torch.full_like(ratio, 0.5)
    for _ in range(_ROUNDS):
        trust = right * ratio / (right * ratio + 1 - right)
        right = episode_sum(trust) / (episode_sum(linked) + _DOUBT)
    return trust
