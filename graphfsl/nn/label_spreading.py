"""Labels diffused over a graph, and the nearest-neighbour graphs to diffuse them over."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.episodes import Topology
from graphfsl.episodes.pairs import GRAM_ENTRIES_PER_EDGE, pair_products
from graphfsl.kernels import squared_norms
from graphfsl.kernels.search import nearest

_MOST_DENSE_NODES = 512
_TOLERANCE = 1e-6


def neighbour_graph(points: Tensor, real: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """For padded points [sets, n, channels], the nearest others and their squared distances.

    Both are [sets, n, k]. The distance is infinite if either end is filling.
    """
    source = nearest(points, k, real)
    place = torch.arange(points.shape[:2].numel(), device=points.device).view(len(points), -1, 1)
    ends = torch.stack([source + place[:, :1], place.expand_as(source)]).flatten(1)
    flat, counts = points.flatten(0, 1), real.flatten()[ends].all(0) & (ends[0] != ends[1])
    if points.shape[1] <= GRAM_ENTRIES_PER_EDGE * source.shape[2]:
        dots = (points @ points.mT).gather(2, source).flatten()
    else:
        dots = pair_products(flat, Topology(ends, len(flat), degree=source.shape[2]))
    distance = squared_norms(flat)[ends, 0].sum(0) - 2 * dots
    return source, distance.masked_fill(~counts, torch.inf).view_as(source)


def adjacency(source: Tensor, weight: Tensor, symmetric: bool = False) -> Tensor:
    """Matrices [sets, n, n] for `torch.bmm`, whose row i has `weight[i]` at `source[i]`.

    They are sparse if large. `symmetric` adds the reverse of each edge that lacks one.
    """
    sets, count, _ = source.shape
    if count <= _MOST_DENSE_NODES:
        matrix = weight.new_zeros(sets, count, count).scatter_(2, source, weight)
        return matrix.maximum(matrix.mT) if symmetric else matrix
    owner, target, _ = torch.ones_like(source).nonzero().T
    index, weight = torch.stack([owner, target, source.flatten()]), weight.flatten()
    if symmetric:
        forth, back = (index[0] * count**2 + index[a] * count + index[3 - a] for a in (1, 2))
        lacking = ~torch.isin(back, forth)
        index = torch.cat([index, index[[0, 2, 1]][:, lacking]], 1)
        weight = torch.cat([weight, weight[lacking]])
    size = (sets, count, count)
    return torch.sparse_coo_tensor(index, weight, size, check_invariants=False).coalesce()


def spread_labels(weight: Tensor, seeds: Tensor, alpha: Tensor | float) -> Tensor:
    """(I - alpha D^-1/2 W D^-1/2)^-1 seeds, for symmetric weights [..., n, n]."""
    scale = weight.sum(-1).to_dense().clamp(min=1e-20).rsqrt()[..., None]
    if weight.is_sparse:
        return _by_conjugate_gradients(weight, scale, seeds, float(alpha))
    system = torch.eye(weight.shape[-1], device=weight.device) - alpha * scale * weight * scale.mT
    return torch.cholesky_solve(seeds, torch.linalg.cholesky(system))


def _by_conjugate_gradients(weight: Tensor, scale: Tensor, seeds: Tensor, alpha: float) -> Tensor:
    def dot(a: Tensor, b: Tensor) -> Tensor:
        return F.threshold((a * b).sum(1, True), 1e-30, 1e-30)

    condition = (1 + alpha) / (1 - alpha)
    solution, residual, direction = torch.zeros_like(seeds), seeds.clone(), seeds.clone()
    error = dot(residual, residual)
    for _ in range(math.ceil(math.sqrt(condition) / 2 * math.log(2 / _TOLERANCE))):
        image = direction.addcmul(scale, torch.bmm(weight, scale * direction), value=-alpha)
        stride, before = error / dot(direction, image), error
        solution.addcmul_(stride, direction)
        error = dot(residual.addcmul_(stride, image, value=-1), residual)
        direction.mul_(error / before).add_(residual)
    return solution
