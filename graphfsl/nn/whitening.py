"""Square roots, main axes and whitening of features."""

import torch
import torch.nn.functional as F
from torch import Tensor

_NARROWEST_ROOTED = 32


def looks_rectified(x: Tensor) -> Tensor:
    """Whether the rows [..., n, d] are a ReLU's output, whose skew a square root removes."""
    return (x.flatten(-2).amin(-1) >= 0) & (x.shape[-1] >= _NARROWEST_ROOTED)


def signed_root(x: Tensor, where: Tensor) -> Tensor:
    return torch.where(where, x.sign() * (x.abs() + 1e-12).sqrt(), x)


def to_sphere(x: Tensor, root: Tensor) -> Tensor:
    return F.normalize(signed_root(x, root) if root.any() else x, dim=-1)


def main_axes(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The leading eigenvectors [..., d, r] and eigenvalues [..., r] of `rows.mT @ rows`."""
    count, width = rows.shape[-2:]
    if min(count, width) > 2 * most:
        with torch.random.fork_rng([rows.device] if rows.is_cuda else []):
            torch.manual_seed(0)
            _, singular, axes = torch.svd_lowrank(rows, most, niter=1)
        return axes, singular.square()
    gram = rows @ rows.mT if count < width else rows.mT @ rows
    values, vectors = torch.linalg.eigh(gram.double())  # float32 fails on many zero eigenvalues
    values, vectors = values[..., -most:].clamp(min=0).to(rows), vectors[..., -most:].to(rows)
    return (F.normalize(rows.mT @ vectors, dim=-2) if count < width else vectors), values


def whiten(x: Tensor, axes: Tensor, variance: Tensor, power: Tensor | float) -> Tensor:
    """Scale `x` along each axis by (1 + variance) ** -power, and leave the other directions."""
    return x + (x @ axes * ((1 + variance) ** -power - 1)) @ axes.mT
