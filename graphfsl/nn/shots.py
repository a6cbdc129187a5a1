"""Corrections that keep a class with more shots from taking the others' queries.

Classes lie along axis 1, and one with no shot counts for nothing.
"""

import torch
from torch import Tensor


def fewest_shots(shots: Tensor) -> Tensor:
    return shots.masked_fill(shots == 0, torch.inf).amin(1, keepdim=True)


def equal_weights(shots: Tensor) -> Tensor:
    """What an example of each class must count for all classes to count as the smallest does."""
    return fewest_shots(shots) / shots.clamp(min=1)


def extra_shots(shots: Tensor) -> Tensor:
    """The share of an effect that grows as 1 - 1 / shots which the smallest class does not have."""
    fewest = fewest_shots(shots)
    return ((shots - fewest) / (fewest * (shots - 1).clamp(min=1))).clamp(min=0)


def excess_noise(variance: Tensor, shots: Tensor, own_share: Tensor | float = 1.0) -> Tensor:
    """How much more squared error each prototype has than the best one of its episode.

    The mean of n examples is off by variance / n, and a prototype keeps `own_share` of that.
    """
    share = own_share / shots.clamp(min=1)
    return variance * (share - share.masked_fill(shots == 0, 1).amin(1, keepdim=True))


def signal_share(prototypes: Tensor, noise: Tensor, least: float) -> Tensor:
    """The part of their squared lengths that is not noise, which would lower their cosines."""
    return (1 - noise / prototypes.square().sum(-1, True).clamp(min=1e-6)).clamp(min=least)
