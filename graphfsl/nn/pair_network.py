"""The small network that turns a pair's difference into a score."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.kernels import widen
from graphfsl.kernels.affine import affine, working_type

Maps = list[tuple[Tensor, Tensor]]


class PairNetwork(nn.Module):
    """Linear, batch norm and leaky ReLU for each of `widths`, then a linear map to one score.

    Args:
        in_channels: The width of a pair's difference.
        widths: The hidden widths.
        dropout: Applied after the first stage.
        bias: Whether the hidden linear maps have one.
    """

    def __init__(
        self, in_channels: int, widths: Sequence[int], dropout: float = 0.0, bias: bool = True
    ) -> None:
        super().__init__()
        sizes = pairwise([in_channels, *widths])
        self.linears = nn.ModuleList(nn.Linear(a, b, bias) for a, b in sizes)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)
        self.score = nn.Linear(widths[-1], 1)
        self.widths, self.dropout = tuple(widths), dropout

    def reset_parameters(self) -> None:
        for layer in (*self.linears, *self.norms, self.score):
            layer.reset_parameters()

    def forward(self, difference: Tensor) -> Tensor:
        """[pairs, in_channels] to [pairs]."""
        return self.finish(self.maps(), difference, mapped=False)

    def maps(self) -> Maps:
        """The hidden linear maps. In evaluation mode each holds the batch norm that follows it."""
        return [self._affine(*stage) for stage in zip(self.linears, self.norms, strict=True)]

    def finish(self, maps: Maps, hidden: Tensor, mapped: bool = True) -> Tensor:
        """The scores. If `mapped`, the caller has applied `maps[0]`, perhaps in shared parts."""
        for depth, norm in enumerate(self.norms):
            if depth or not mapped:
                hidden = affine(hidden, *maps[depth], leaky=not self.training)
            elif not self.training:
                hidden = F.leaky_relu_(hidden)
            if self.training:
                hidden = F.leaky_relu_(norm(hidden))
            if depth == 0 and self.dropout:
                hidden = F.dropout(hidden, self.dropout, self.training)
        return widen(self.score(hidden))[:, 0]

    def _affine(self, linear: Any, norm: Any) -> tuple[Tensor, Tensor]:
        if self.training:
            return linear.weight, linear.bias
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = -norm.running_mean if linear.bias is None else linear.bias - norm.running_mean
        dtype = working_type(scale)  # once, not for every chunk of pairs
        return (linear.weight * scale[:, None]).to(dtype), (shift * scale + norm.bias).to(dtype)


def node_network(*widths: int) -> nn.Sequential:
    """The same stages for node features, from `widths[0]` channels to `widths[-1]`."""
    stages = (
        (nn.Linear(a, b, bias=False), nn.BatchNorm1d(b), nn.LeakyReLU(inplace=True))
        for a, b in pairwise(widths)
    )
    return nn.Sequential(*(layer for stage in stages for layer in stage))
