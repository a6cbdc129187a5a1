"""Random distortion of training images, on their device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.kernels import full_precision

_MOST_STRETCH = 0.12  # of each entry of the linear map, which also turns and shears
_MOST_SHIFT = 0.15  # of half the side


def jitter(images: Tensor) -> Tensor:
    """A small affine map of each of [n, height, width, channels]. None is mirrored."""
    draw = torch.empty(len(images), 2, 3, device=images.device).uniform_(-1, 1)
    change = torch.cat([_MOST_STRETCH * draw[..., :2], _MOST_SHIFT * draw[..., 2:]], 2)
    maps = images.float().permute(0, 3, 1, 2)
    with full_precision(maps):
        affine = torch.eye(2, 3, device=images.device) + change
        grid = F.affine_grid(affine, list(maps.shape), align_corners=False)
        moved = F.grid_sample(maps, grid, padding_mode="border", align_corners=False)
    return moved.permute(0, 2, 3, 1).contiguous()
