"""What base classes teach about a feature space: its centre, and which directions are noise."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.nn import Fitted, class_means
from graphfsl.nn.whitening import looks_rectified, main_axes, to_sphere, whiten

_MOST_AXES = 384


class BaseClassSpace(Fitted):
    """The base classes' means and within-class scatter, on the unit sphere."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.root = nn.Buffer(torch.tensor(False))
        self.means = nn.Buffer(torch.zeros(0, channels))
        self.axes = nn.Buffer(torch.zeros(channels, 0))
        self.variance = nn.Buffer(torch.zeros(0))
        self.scarcity = nn.Buffer(torch.tensor(0.0))

    @torch.no_grad()
    def fit(self, x: Tensor, y: Tensor) -> None:
        """`y` numbers the classes from 0. With no examples, the space is left as it is."""
        width = x.shape[1]
        if not len(x):
            self.keep(means=x, axes=x.T, variance=x.new_zeros(0))
            return
        self.keep(root=looks_rectified(x))
        x = to_sphere(x, self.root)
        self.keep(means=class_means(x, y))
        residual = x - self.means[y]
        axes, variance = main_axes(residual, _MOST_AXES)
        self.keep(axes=axes, variance=variance * width / residual.square().sum().clamp(min=1e-12))
        self.scarcity.fill_(width / max(1, len(x) - len(self.means)))

    @property
    def evidence(self) -> float:
        """From 0 with no base class towards 1 with many."""
        return len(self.means) / (len(self.means) + 8)

    def noise_dimensions(self, floor: Tensor, power: Tensor) -> Tensor:
        """Over how many directions the noise is in effect spread once it is whitened.

        With more of them, unrelated examples have smaller cosines, so a given cosine means more.
        """
        width, rank = self.axes.shape
        whitened = self.variance * (1 + self.variance / (floor + self.scarcity)) ** (-2 * power)
        rest = (width - self.variance.sum()).clamp(min=1e-6)
        return (whitened.sum() + rest) ** 2 / (
            whitened.square().sum() + rest**2 / max(1, width - rank)
        )

    def forward(self, x: Tensor, floor: Tensor, power: Tensor) -> Tensor:
        """Centre and whiten points of the sphere, and put them back on it.

        Few base examples exaggerate their main axes, so these are then whitened less.
        """
        if not len(self.means):
            return x
        x = x - self.evidence * self.means.mean(0)
        variance = self.variance / (floor + self.scarcity)
        return F.normalize(whiten(x, self.axes, variance, power), dim=-1)
