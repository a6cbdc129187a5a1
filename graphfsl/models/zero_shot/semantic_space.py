"""The space that zero-shot methods work in, and where class vectors say that classes lie in it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.kernels import full_precision, widen
from graphfsl.nn import Fitted, class_means
from graphfsl.nn.regression import SourceWeights, VectorRegression
from graphfsl.nn.whitening import looks_rectified, main_axes, to_sphere, whiten

_HUB_SHARPNESS = 10.0
_VECTOR_WHITENING = 0.25
_MOST_VECTOR_AXES = 256


class SemanticSpace(Fitted):
    """Unit vectors along the seen examples' main axes, with within-class noise whitened.

    Classes are numbered with the seen ones first.

    Attributes:
        width: The channels of this space.
        vectors: The classes' unit vectors, with their sources weighted.
        conditions: Those vectors as input for a network.
        means: The seen classes' means, [seen, width].
        predicted: Each class's mean as the other seen classes predict it, [classes, width].
        hubness: How close the examples of other seen classes come to each predicted mean.
    """

    def __init__(self, channels: int, vector_channels: int, most_channels: int) -> None:
        super().__init__()
        self.width = min(channels, most_channels)
        self.regression = VectorRegression(vector_channels, self.width)
        self.sources = SourceWeights(vector_channels)
        self.root = nn.Buffer(torch.tensor(False))
        self.centre, self.projection, self.vectors, self.means, self.predicted, self.hubness = (
            nn.Buffer(torch.zeros(0)) for _ in range(6)
        )
        self.conditions, self.vector_axes, self.vector_variance = (
            nn.Buffer(torch.zeros(0)) for _ in range(3)
        )

    @torch.no_grad()
    def fit(self, x: Tensor, y: Tensor, vectors: Tensor, widths: Sequence[int] = ()) -> Tensor:
        """From seen examples and the vectors of all classes. Returns the examples in this space."""
        self.keep(root=looks_rectified(x))
        points = to_sphere(x, self.root)
        self.keep(centre=points.mean(0))
        points = points - self.centre
        axes = main_axes(points, self.width)[0]
        points = points @ axes
        turn, noise = main_axes(points - class_means(points, y)[y], self.width)
        # Relative to the mean, so that the quietest axes, whose noise is underestimated, stay put.
        whitening = whiten(turn.T, turn, noise / noise.mean().clamp(min=1e-12), 0.5).T
        self.keep(projection=F.pad(axes @ whitening, (0, self.width - len(turn))))

        z = F.pad(F.normalize(points @ whitening, dim=1), (0, self.width - len(turn)))
        self.keep(means=class_means(z, y))
        self.sources.fit(vectors, widths, self.means)
        self.keep(vectors=self.sources(vectors))
        self.keep(conditions=self.as_conditions(vectors))
        axes, variance = main_axes(self.conditions[: self.seen], _MOST_VECTOR_AXES)
        self.keep(vector_axes=axes, vector_variance=variance / variance.mean().clamp(min=1e-12))
        self.regression.fit(self._evened(vectors[: self.seen]), self.means)
        place = torch.arange(len(vectors), device=x.device)
        self.keep(predicted=self.predict_means(vectors, place.masked_fill(place >= self.seen, -1)))
        closeness = _HUB_SHARPNESS * z @ F.normalize(self.predicted, dim=1).T
        hubness = closeness.scatter_(1, y[:, None], -torch.inf).logsumexp(0) / _HUB_SHARPNESS
        self.keep(hubness=hubness - hubness.mean())
        return z

    @property
    def seen(self) -> int:
        return len(self.means)

    @property
    def prototypes(self) -> Tensor:
        """The seen classes' means, and then the unseen classes' predicted ones."""
        return torch.cat([self.means, self.predicted[self.seen :]])

    def as_conditions(self, vectors: Tensor) -> Tensor:
        """Any class vectors as input for a network: the seen have mean 0 and mean square 1."""
        seen = self.vectors[: self.seen]
        centred = self.sources(vectors) - seen.mean(0)
        return centred * seen.var(0, correction=0).mean().clamp(min=1e-12).rsqrt()

    def predict_means(self, vectors: Tensor, base_id: Tensor) -> Tensor:
        """The means of any classes, from their vectors and their places among the seen, or -1."""
        return self.regression(self._evened(vectors), base_id)

    def _evened(self, vectors: Tensor) -> Tensor:
        """Whitened along their main axes, so that attributes that repeat each other count less."""
        centred, power = self.as_conditions(vectors), _VECTOR_WHITENING
        return F.normalize(whiten(centred, self.vector_axes, self.vector_variance, power), dim=1)

    @property
    def noise(self) -> Tensor:
        """The mean squared distance of a seen class's examples from their mean."""
        return 1 - self.means.square().sum(1).mean()

    @property
    def prior_shots(self) -> Tensor:
        """How many real examples locate a class as well as its predicted mean does."""
        miss = self.means - self.means.mean(0) - self.predicted[: self.seen]
        return self.noise / miss.square().sum(1).mean().clamp(min=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x):
            points = to_sphere(widen(x), self.root) - self.centre
            return F.normalize(points @ self.projection, dim=1)
