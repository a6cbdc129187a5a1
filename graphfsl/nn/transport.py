"""Entropic optimal transport."""

import torch
from torch import Tensor

_MOST_ROUNDS = 1000
_ROUNDS_PER_CHECK = 5


def sinkhorn(
    logits: Tensor, mass: Tensor, quota: Tensor, start: Tensor, tolerance: float = 1e-4
) -> Tensor:
    """The log scaling of each class for which `(logits + scaling).softmax(1) * mass` meets `quota`.

    Rounds multiply in float64 a kernel that is normalised in the log domain, which is as safe as
    log-domain rounds and several times faster. Each episode stops on its own.

    Args:
        logits: [episodes, classes, points].
        mass: Of each point, [episodes, 1, points].
        quota: Of each class, [episodes, classes, 1].
        start: A scaling to begin from, such as that of a similar problem.
        tolerance: The relative error in a quota at which to stop.
    """
    kernel = (logits + start).double().softmax(1)
    mass, quota, floor = mass.double(), quota.double(), 1e-200
    scale, active = torch.ones_like(quota), torch.ones_like(quota[:, :1], dtype=torch.bool)
    for _ in range(_MOST_ROUNDS // _ROUNDS_PER_CHECK):
        fresh = scale
        for _ in range(_ROUNDS_PER_CHECK):
            previous, share = fresh, mass / torch.bmm(fresh.mT, kernel).clamp_(min=floor)
            fresh = quota / torch.bmm(kernel, share.mT).clamp_(min=floor)
        scale = torch.where(active, fresh, scale)
        active &= ((fresh - previous).abs() > tolerance * fresh).any(1, keepdim=True)
        if not active.any():
            break
    return start + scale.clamp(min=floor).log().to(start.dtype)
