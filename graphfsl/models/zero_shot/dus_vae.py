"""Distributions on the unit sphere, and a variational autoencoder with them as its posterior."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Beta

from graphfsl.kernels import full_precision, widen
from graphfsl.nn.transport import sinkhorn

Family = Literal["power", "vmf"]

_QUADRATURE_POINTS = 128
_QUADRATURE_DEVIATIONS = 10
_SINKHORN_EPSILON = 0.1


def log_area(dimensions: int) -> float:
    return math.log(2) + dimensions / 2 * math.log(math.pi) - math.lgamma(dimensions / 2)


class Spherical:
    """A density around the unit vectors `direction` [n, d], with `concentration` [n]."""

    def __init__(self, direction: Tensor, concentration: Tensor) -> None:
        self.direction, self.concentration = direction, concentration
        self.half = (direction.shape[1] - 1) / 2

    def cosines(self, count: int) -> Tensor:
        """Draws [count, n] of a sample's cosine with its direction."""
        raise NotImplementedError

    def divergence(self) -> Tensor:
        """The Kullback-Leibler divergence from the uniform distribution, [n]."""
        raise NotImplementedError

    def rsample(self, count: int) -> Tensor:
        """Unit vectors [count, n, d], with a gradient for direction and concentration."""
        cosine, mu = self.cosines(count)[..., None].to(self.direction), self.direction
        noise = torch.randn(count, *mu.shape, dtype=mu.dtype, device=mu.device)
        # Projecting the noise needs no reflection, which is singular at one direction.
        tangent = F.normalize(noise - (noise * mu).sum(2, True) * mu, dim=2)
        return cosine * mu + (1 - cosine.square()).clamp(min=1e-10).sqrt() * tangent


class PowerSpherical(Spherical):
    """Density proportional to (1 + mu . z) ** kappa (https://arxiv.org/abs/2006.04437)."""

    def cosines(self, count: int) -> Tensor:
        alpha = self.half + self.concentration
        beta = torch.full_like(alpha, self.half)
        return 2 * Beta(alpha, beta, validate_args=False).rsample((count,)) - 1

    def divergence(self) -> Tensor:
        kappa, beta = self.concentration.double(), self.half
        alpha, log_two = beta + kappa, math.log(2)
        log_mass = (alpha + beta) * log_two + beta * math.log(math.pi)
        log_mass = log_mass + alpha.lgamma() - (alpha + beta).lgamma()
        mean_log = kappa * (log_two + alpha.digamma() - (alpha + beta).digamma())
        return (log_area(self.direction.shape[1]) - log_mass + mean_log).to(self.direction)


class VonMisesFisher(Spherical):
    """Density proportional to exp(kappa mu . z) (https://arxiv.org/abs/1804.00891)."""

    def cosines(self, count: int) -> Tensor:
        """Wood's rejection sampler, with the exact envelope. The gradient ignores the rejection."""
        kappa, free = self.concentration.double().expand(count, -1), 2 * self.half
        b = free / (2 * kappa + (4 * kappa.square() + free**2).sqrt())

        def cosine(draw: Tensor) -> Tensor:
            return (1 - (1 + b) * draw) / (1 - (1 - b) * draw)

        with torch.no_grad():
            peak, shape = (1 - b) / (1 + b), torch.full_like(b, self.half)
            kept, waiting = torch.zeros_like(b), kappa.isfinite()
            while waiting.any():
                draw = Beta(shape, shape).sample()
                t = cosine(draw)
                odds = kappa * (t - peak) + free * ((1 - peak * t) / (1 - peak.square())).log()
                kept = torch.where(waiting, draw, kept)
                waiting &= odds < torch.rand_like(b).log()
        return cosine(kept)

    def divergence(self) -> Tensor:
        """By quadrature over the angle in log space, where Bessel functions would underflow."""
        kappa, power = self.concentration.double()[:, None], 2 * self.half - 1
        with torch.no_grad():
            mode = (2 * kappa / (power + (power**2 + 4 * kappa.square()).sqrt())).acos()
            reach = _QUADRATURE_DEVIATIONS * (kappa + power).rsqrt()
            low, high = (mode - reach).clamp(min=0), (mode + reach).clamp(max=math.pi)
            steps = (torch.arange(_QUADRATURE_POINTS).to(kappa) + 0.5) / _QUADRATURE_POINTS
            angle = low.lerp(high, steps)
            log_ring = power * angle.sin().log() + ((high - low) / _QUADRATURE_POINTS).log()
        exponent, dimensions = kappa * angle.cos(), self.direction.shape[1]
        log_mass = (exponent + log_ring).logsumexp(1) + log_area(dimensions - 1)
        mean = ((exponent + log_ring).softmax(1) * exponent).sum(1)
        return (log_area(dimensions) - log_mass + mean).to(self.direction)


def wasserstein(first: Tensor, second: Tensor) -> Tensor:
    """The entropic transport cost [n] between sets of unit vectors [count, n, d]."""
    with full_precision(first):
        cost = 2 - 2 * first.transpose(0, 1) @ second.permute(1, 2, 0)
        with torch.no_grad():
            logits = -cost / _SINKHORN_EPSILON
            quota = torch.full_like(cost[..., :1], 1 / len(first))
            scaling = sinkhorn(logits, quota.mT, quota, torch.zeros_like(quota), tolerance=1e-2)
        return ((logits + scaling).softmax(1) * cost).sum((1, 2)) / len(first)


class SphericalVAE(nn.Module):
    """An encoder to a `Spherical` posterior, and a `decoder`. Each has one hidden layer."""

    def __init__(self, channels: int, hidden: int, latent: int, family: Family) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, latent + 1)
        )
        self.decoder = nn.Sequential(
            nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )
        # These floors give both families about the same spread.
        self.family: type[Spherical] = VonMisesFisher if family == "vmf" else PowerSpherical
        self.floor = 100 if family == "vmf" else 170

    def forward(self, x: Tensor) -> Spherical:
        out = widen(self.encoder(x))
        return self.family(F.normalize(out[:, 1:], dim=1), F.softplus(out[:, 0]) + self.floor)
