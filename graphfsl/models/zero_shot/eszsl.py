"""The embarrassingly simple approach to zero-shot learning."""

from dataclasses import replace
from functools import cache
from itertools import product

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from graphfsl.kernels import full_precision
from graphfsl.models.method import ZERO_SHOT, Method, Problem
from graphfsl.models.registry import register
from graphfsl.models.stages import ClosedForm, Examples, Stage
from graphfsl.nn import Choice, Fitted

_FEATURE_RIDGES = (1.0, 0.01, 0.1, 0.3, 3.0, 10.0)
_VECTOR_RIDGES = (0.1, 0.001, 0.01, 0.03, 0.3, 1.0, 10.0)


@register("eszsl")
class ESZSL(Method, Fitted):
    """A bilinear map between features and class vectors, in closed form.

    Romera-Paredes and Torr, "An embarrassingly simple approach to zero-shot learning", ICML 2015.

    Args:
        feature_ridge: The paper's gamma, as a multiple of the mean eigenvalue that it is added
            to. Default: chosen on validation classes.
        vector_ridge: The paper's lambda, likewise.
    """

    traits = replace(ZERO_SHOT, works_untrained=True)

    def __init__(
        self,
        problem: Problem,
        *,
        feature_ridge: PositiveFloat | None = None,
        vector_ridge: PositiveFloat | None = None,
    ) -> None:
        super().__init__(problem)
        first = [feature_ridge] if feature_ridge else _FEATURE_RIDGES
        second = [vector_ridge] if vector_ridge else _VECTOR_RIDGES
        self.ridges = Choice(list(product(first, second)))
        self.weight = nn.Buffer(torch.zeros(problem.channels, 0))

    def stages(self, encoder: nn.Module) -> list[Stage]:
        return [ClosedForm(self.solve)]

    def solve(self, base: Examples) -> None:
        assert base.vectors is not None
        x, vectors = base.x.double(), base.vectors.double()
        seen, gram = vectors[: int(base.y.max()) + 1], x.T @ x
        sums = x.new_zeros(len(seen), x.shape[1]).index_add_(0, base.y, x).T
        by_features = cache(lambda ridge: _ridge_solve(gram, sums, ridge))

        def weight(ridges: tuple[float, float]) -> Tensor:
            # A (A^T A + l I)^-1 is (A A^T + l I)^-1 A, which has a row per class only.
            by_vectors = _ridge_solve(seen @ seen.T, seen @ vectors.T, ridges[1])
            return (by_features(ridges[0]) @ by_vectors).to(base.x)

        if validation := base.validation:
            self.ridges.tune(lambda ridges: validation.judge(validation.x @ weight(ridges)))
        self.keep(weight=weight(self.ridges.value))

    def score(self, x: Tensor) -> Tensor:
        with full_precision(x):
            return x @ self.weight


def _ridge_solve(gram: Tensor, targets: Tensor, ridge: float) -> Tensor:
    system = gram.clone()
    system.diagonal().add_(ridge * gram.diagonal().mean().clamp(min=1e-30))
    return torch.cholesky_solve(targets, torch.linalg.cholesky(system))
