"""Single settings that are learned, or chosen on validation classes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

_PACE = 10

Scalars = dict[str, Tensor]


class AdaptiveScalars(nn.Module):
    """Named values, each a learnable linear function of an episode's evidence.

    Args:
        coefficients: For each name, one coefficient per item of evidence.

    Shapes:
        evidence [episodes, items] gives a value [episodes, 1, 1] for each name.
    """

    def __init__(self, coefficients: Mapping[str, Sequence[float]]) -> None:
        super().__init__()
        self.names = list(coefficients)
        self.weight = nn.Parameter(torch.tensor(list(coefficients.values())))

    def forward(self, evidence: Tensor) -> dict[str, Tensor]:
        values = (self.weight @ evidence.T)[..., None, None]
        return dict(zip(self.names, values, strict=True))

    def constant(self, name: str) -> Tensor:
        """A value that must be the same for all episodes: its first coefficient."""
        return self.weight[self.names.index(name), 0]


class LearnableScalar(nn.Module):
    """One learned number. It moves faster than a network's weights at the same learning rate."""

    def __init__(self, start: float, positive: bool = False) -> None:
        super().__init__()
        self.positive = positive
        self.value = nn.Parameter(torch.tensor((math.log(start) if positive else start) / _PACE))

    def forward(self) -> Tensor:
        return (_PACE * self.value).exp() if self.positive else _PACE * self.value


Value = TypeVar("Value")


class Choice(nn.Module, Generic[Value]):
    """One of `values`: the first until `tune` is called. The choice is saved with the weights."""

    def __init__(self, values: Sequence[Value]) -> None:
        super().__init__()
        self.values = list(values)
        self.place = nn.Buffer(torch.tensor(0))

    @property
    def value(self) -> Value:
        return self.values[int(self.place)]

    def tune(self, merit: Callable[[Value], float]) -> None:
        """Take the value of highest merit; of equals, the earliest."""
        self.place.fill_(max(range(len(self.values)), key=lambda i: merit(self.values[i])))
