"""Nearest neighbours, in memory that grows with the points and not with their square."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.kernels.affine import affine, products, squared_norms
from graphfsl.kernels.devices import full_precision

DISTANCES_AT_ONCE = 2**22
_FEWEST_ROWS = 256  # fewer would leave the matrix product waiting for memory
_BUCKET = 64


@torch.no_grad()
def nearest(points: Tensor, k: int, real: Tensor | None = None, rough: bool = False) -> Tensor:
    """For points [sets, n, channels], each one's nearest others, [sets, n, min(k, n - 1)].

    Points that `real` [sets, n, 1] marks 0 are filling. They come last, tied with the point itself.
    If `rough`, or under autocast, a large set is shortlisted in bfloat16 and then ranked exactly.
    """
    sets, count, _ = points.shape
    k, real = min(k, count - 1), torch.ones_like(points[..., :1]) if real is None else real
    rough = rough or torch.is_autocast_enabled(points.device.type)
    dtype = torch.bfloat16 if rough else torch.float32
    with full_precision(points):
        points = points.float()
        points = points - real.float().mT @ points / real.sum(1, True)
        offset = (squared_norms(points) / -2).masked_fill_(real == 0, -torch.inf).mT
        if count**2 > DISTANCES_AT_ONCE:
            return torch.stack([_in_rows(points[i], offset[i, 0], k, dtype) for i in range(sets)])
        found, step = [], DISTANCES_AT_ONCE // count**2
        for some, their_offset in zip(points.split(step), offset.split(step), strict=True):
            closeness = products(some, some).add_(their_offset)
            closeness.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
            found.append(closeness.topk(k).indices)
        return torch.cat(found)


def _in_rows(points: Tensor, offset: Tensor, k: int, dtype: torch.dtype) -> Tensor:
    count, filling = len(points), -len(points) % _BUCKET
    points = F.pad(points, (0, 0, 0, filling))
    offset = F.pad(offset, (0, filling), value=-torch.inf)
    rough, step = points.to(dtype), max(_FEWEST_ROWS, DISTANCES_AT_ONCE // count)
    found = points.new_empty(count, k, dtype=torch.long)
    for start in range(0, count, step):
        rows = slice(start, min(count, start + step))
        closeness = affine(rough[rows], rough, offset.to(dtype))
        closeness.diagonal(start).fill_(-torch.inf)
        if dtype == points.dtype:
            found[rows] = _highest(closeness, k)
            continue
        shortlist = _highest(closeness, min(2 * k + 4, count - 1))
        exact = torch.baddbmm(
            offset[shortlist, None], F.embedding(shortlist, points), points[rows, :, None]
        )
        exact = exact[..., 0].masked_fill_(closeness.gather(1, shortlist).isneginf(), -torch.inf)
        found[rows] = shortlist.gather(1, exact.topk(k).indices)
    return found.clamp_(max=count - 1)


def _highest(values: Tensor, k: int) -> Tensor:
    """The k highest lie in the k buckets with the highest maxima, and maxima are cheap."""
    buckets = values.unflatten(1, (-1, _BUCKET))
    best = buckets.amax(2).topk(min(k, buckets.shape[1]), sorted=False).indices
    place = buckets.gather(1, best[..., None].expand(-1, -1, _BUCKET)).flatten(1).topk(k).indices
    return best.gather(1, place // _BUCKET) * _BUCKET + place % _BUCKET
