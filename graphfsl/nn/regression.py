"""Gaussian process regression of class means on how classes relate."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.nn.conv.class_instance import CategoryConv
from graphfsl.nn.fitted import Fitted
from graphfsl.nn.whitening import looks_rectified, signed_root

_FIT_STEPS = 60
_FEWEST_CLASSES_TO_JUDGE = 20
_USEFUL_SKILL = 0.15  # the cosine between base classes and their predictions from the others
_MOST_CLASSES_TO_FIT = 300


class SourceKernel(Fitted):
    r"""A kernel :math:`\sum_s w_s R_s(a, b)^{p_s}` and a ridge, fitted to base classes."""

    def __init__(self) -> None:
        super().__init__()
        self.shape = nn.Buffer(torch.zeros(2, 0))
        self.ridge = nn.Buffer(torch.tensor(-1.0))
        self.reliability = nn.Buffer(torch.tensor(1.0))

    def fit_kernel(self, related: Tensor, means: Tensor) -> None:
        """Weigh the sources so that each base class is best predicted from the others."""
        shape, ridge = means.new_zeros(2, related.shape[2]), means.new_tensor(-1.0)
        reliability = means.new_tensor(1.0)
        if len(related) >= 3:
            some = slice(None, None, -(-len(means) // _MOST_CLASSES_TO_FIT))
            related, means = related[some, some], F.normalize(means[some] - means.mean(0), dim=1)

            def skill(shape: Tensor, ridge: Tensor) -> Tensor:
                inverse = torch.linalg.inv(_with_ridge(_kernel(related, shape), ridge))
                return F.cosine_similarity(_held_out(inverse, means), means).mean()

            def loss(shape: Tensor, ridge: Tensor) -> Tensor:
                drift = (shape.square().sum() + (ridge + 1).square()) / len(means)
                return 0.05 * drift - skill(shape, ridge)

            shape, ridge = minimise(loss, [shape, ridge], _FIT_STEPS, 0.08)
            if len(means) >= _FEWEST_CLASSES_TO_JUDGE:
                reliability = (skill(shape, ridge) / _USEFUL_SKILL).clamp(0, 1)
        self.keep(shape=shape, ridge=ridge, reliability=reliability)

    def kernel(self, related: Tensor) -> Tensor:
        """Relatedness [..., sources] as one similarity [...]."""
        if self.shape.shape[1] != related.shape[-1]:  # not fitted: all sources count alike
            return related.mean(-1)
        return _kernel(related, self.shape)

    def noisy_kernel(self, related: Tensor) -> Tensor:
        """The matrix to invert, for relatedness [classes, classes, sources]."""
        return _with_ridge(self.kernel(related), self.ridge)


class VectorRegression(SourceKernel):
    """Predicts a class's mean, less the mean of all, from its unit vector and the base classes."""

    def __init__(self, vector_channels: int, channels: int) -> None:
        super().__init__()
        self.vectors = nn.Buffer(torch.zeros(0, vector_channels))
        self.coefficients = nn.Buffer(torch.zeros(0, channels))
        self.held_out = nn.Buffer(torch.zeros(0, channels))
        self.from_base = CategoryConv()

    @torch.no_grad()
    def fit(self, vectors: Tensor, means: Tensor) -> None:
        self.keep(vectors=vectors)
        related, means = self._related(vectors), means - means.mean(0)
        self.fit_kernel(related, means)
        inverse = torch.linalg.inv(self.noisy_kernel(related))
        self.keep(coefficients=inverse @ means, held_out=_held_out(inverse, means))

    def forward(self, vectors: Tensor, base_id: Tensor | None = None) -> Tensor:
        """A class with a `base_id` of 0 or more is predicted from the other base classes."""
        means = self.from_base(self.coefficients, self.kernel(self._related(vectors)))
        if base_id is None or not len(self.held_out):
            return means
        return torch.where(base_id[:, None] >= 0, self.held_out[base_id], means)

    def _related(self, vectors: Tensor) -> Tensor:
        centre = self.vectors.sum(0) / max(1, len(self.vectors))
        spread = (1 - centre.square().sum()).clamp(min=1e-6)  # half the mean squared distance
        return ((vectors @ self.vectors.T - 1) / spread).exp()[..., None]


def _kernel(related: Tensor, shape: Tensor) -> Tensor:
    return related.clamp(min=1e-9) ** shape[0].exp() @ shape[1].softmax(0)


def _with_ridge(kernel: Tensor, ridge: Tensor) -> Tensor:
    return kernel + (0.01 + ridge.exp()) * torch.eye(len(kernel), device=kernel.device)


def _held_out(inverse: Tensor, means: Tensor) -> Tensor:
    return means - inverse @ means / inverse.diagonal()[:, None]


class SourceWeights(Fitted):
    """Joins the sources into one unit vector, weighted by how well they predict class means.

    A source with no negative value goes under a square root first.
    """

    def __init__(self, vector_channels: int) -> None:
        super().__init__()
        self.root = nn.Buffer(torch.zeros(vector_channels, dtype=torch.bool))
        self.scale = nn.Buffer(torch.ones(vector_channels))

    @torch.no_grad()
    def fit(self, vectors: Tensor, widths: Sequence[int], means: Tensor) -> None:
        """The first rows of `vectors` are those of the classes with `means`."""
        widths = list(widths or [vectors.shape[1]])
        roots = [looks_rectified(part).expand(part.shape[1]) for part in vectors.split(widths, 1)]
        self.keep(root=torch.cat(roots), scale=torch.ones_like(self.scale))
        if len(widths) == 1 or len(means) < 3:
            return
        parts = self(vectors[: len(means)]).split(widths, 1)
        spreads = torch.stack([part.var(0).sum() for part in parts]).clamp(min=1e-12)
        distances = torch.stack([torch.cdist(part, part).square() / 2 for part in parts], 2)
        kernel = SourceKernel()
        kernel.fit_kernel((-distances / spreads).exp(), means)
        weights = kernel.shape[1].softmax(0) * kernel.shape[0].exp() / spreads
        columns = torch.tensor(widths, device=weights.device)
        self.keep(scale=(weights / weights.max()).sqrt().repeat_interleave(columns))

    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(signed_root(vectors, self.root) * self.scale, dim=1)


@torch.enable_grad()
def minimise(
    loss: Callable[..., Tensor], start: Sequence[Tensor], steps: int, rate: float
) -> list[Tensor]:
    """Where `steps` of Adam take the arguments of `loss`."""
    values = [value.detach().clone().requires_grad_() for value in start]
    optimizer = torch.optim.Adam(values, rate)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(*values).backward(inputs=values)
        optimizer.step()
    return [value.detach() for value in values]
