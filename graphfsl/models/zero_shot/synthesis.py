"""The feature generator of f-CLSWGAN and TGG (https://arxiv.org/abs/1712.00981)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.kernels import widen
from graphfsl.models.stages import ClosedForm, Examples, MiniBatch, Update, adam
from graphfsl.models.zero_shot.semantic_space import SemanticSpace

_PENALTY_WEIGHT = 10.0


class Conditional(nn.Module):
    """A hidden layer over [x; a] and a linear map. Each class's part is mapped once."""

    def __init__(self, channels: int, vector_channels: int, hidden: int, out_channels: int) -> None:
        super().__init__()
        self.own = nn.Linear(channels, hidden)
        self.condition = nn.Linear(vector_channels, hidden, bias=False)
        self.out = nn.Linear(hidden, out_channels)

    def forward(self, x: Tensor, vectors: Tensor, y: Tensor) -> Tensor:
        """x [n, channels] of classes y [n], which number the rows of `vectors`."""
        return widen(self.out(F.leaky_relu(self.hidden(x, vectors, y), 0.2)))

    def hidden(self, x: Tensor, vectors: Tensor, y: Tensor) -> Tensor:
        return self.own(x) + self.condition(vectors).index_select(0, y)


class Critic(Conditional):
    """The critic of a Wasserstein GAN with a gradient penalty."""

    def __init__(self, channels: int, vector_channels: int, hidden: int) -> None:
        super().__init__(channels, vector_channels, hidden, 1)

    def loss(self, real: Tensor, fake: Tensor, vectors: Tensor, y: Tensor) -> Tensor:
        r"""mean D(fake) - mean D(real) + 10 mean (|grad D(blend)| - 1)^2."""
        hidden = self.hidden(torch.cat([real, fake]), vectors, y.repeat(2))
        on_real, on_fake = widen(self.out(F.leaky_relu(hidden, 0.2))).chunk(2)
        # The first layer is linear, so a blend's hidden values are the blend of its ends'.
        start, end = hidden.detach().chunk(2)
        blend = start.lerp(end, torch.rand_like(start[:, :1]))
        penalty = (self.slope(blend).norm(dim=1) - 1).square().mean()
        return on_fake.mean() - on_real.mean() + _PENALTY_WEIGHT * penalty

    def slope(self, hidden: Tensor) -> Tensor:
        """The gradient by x, in closed form, which spares a second backward pass."""
        return widen((torch.where(hidden > 0, 1.0, 0.2) * self.out.weight) @ self.own.weight)


_CRITIC_STEPS = 5
_CLASSIFIER_SHARPNESS = 20.0
_CENTRE_DRAWS = 64


class Synthesis(nn.Module):
    """A conditional Wasserstein GAN in a `SemanticSpace`.

    Args:
        metric_start: Generate a correction to Gaussian noise around each class's real or predicted
            mean. Otherwise the network generates the whole feature, as published.
    """

    def __init__(self, width: int, vector_channels: int, hidden: int, metric_start: bool) -> None:
        super().__init__()
        self.sizes, self.metric_start = (width, vector_channels, hidden), metric_start
        self.generator, self.scale = Conditional(*self.sizes, width), width**0.5
        if metric_start:
            for weight in self.generator.out.parameters():
                nn.init.zeros_(weight)

    def forward(
        self,
        space: SemanticSpace,
        y: Tensor,
        noise: Tensor | None = None,
        means: Tensor | None = None,
    ) -> Tensor:
        """A unit vector for each class in `y`. `means` stands in for the space's prototypes."""
        noise = torch.randn(len(y), space.width, device=y.device) if noise is None else noise
        out = self.generator(noise, space.conditions, y)
        if self.metric_start:
            spread = space.noise.clamp(min=0).sqrt()
            start = (space.prototypes if means is None else means).index_select(0, y)
            out = out + self.scale * start + spread * noise
        return F.normalize(out, dim=1)

    @torch.no_grad()
    def draws(self, space: SemanticSpace, seed: int, means: Tensor | None = None) -> Tensor:
        """Fixed samples [classes, draws, width]. Noise comes in opposite pairs, so it cancels."""
        generator, device = torch.Generator().manual_seed(seed), space.means.device
        noise = torch.randn(
            len(space.vectors), _CENTRE_DRAWS // 2, space.width, generator=generator
        )
        noise = torch.cat([noise, -noise], 1).to(device)
        y = torch.arange(len(noise), device=device).repeat_interleave(_CENTRE_DRAWS)
        return self(space, y, noise.flatten(0, 1), means).view_as(noise)

    def stage(
        self,
        space: SemanticSpace,
        *,
        classification: float,
        regression: float,
        centroid: float,
        learning_rate: float,
        share: float,
        refresh: ClosedForm,
    ) -> MiniBatch:
        """The weights are of classifying samples, regressing their vectors and matching means."""
        width, vector_channels, hidden = self.sizes
        critic = Critic(*self.sizes)
        regressor = nn.Sequential(
            nn.Linear(width, hidden), nn.LeakyReLU(), nn.Linear(hidden, vector_channels)
        )
        helpers = nn.ModuleList([critic, regressor]).to(self.generator.out.weight.device)

        def critic_loss(real: Examples) -> Tensor:
            with torch.no_grad():
                fake = self(space, real.y)
            return critic.loss(self.scale * real.x, self.scale * fake, space.conditions, real.y)

        def generator_loss(real: Examples) -> Tensor:
            fake, vectors = self(space, real.y), space.conditions
            logits = _CLASSIFIER_SHARPNESS * fake @ F.normalize(space.means, dim=1).T
            loss = classification * F.cross_entropy(logits, real.y)
            if regression:
                guess = regressor(self.scale * fake)
                loss = loss + regression * (guess - vectors[real.y]).abs().mean()
            if centroid:  # opposite noise cancels, so two draws estimate a class's mean
                y, noise = real.y.repeat(2), torch.randn_like(real.x)
                pairs = self(space, y, torch.cat([noise, -noise])).view(2, *noise.shape).mean(0)
                gap = self.scale * (pairs - space.means[real.y])
                loss = loss + centroid * gap.square().sum(1).mean()
            return loss - critic(self.scale * fake, vectors, real.y).mean()

        generating = [*self.parameters(), *regressor.parameters()]
        updates = [
            Update(critic_loss, adam(critic.parameters(), learning_rate, 0.5), _CRITIC_STEPS),
            Update(generator_loss, adam(generating, learning_rate, 0.5)),
        ]
        return MiniBatch(
            updates=updates, helpers=helpers, share=share, refresh=refresh, prepare=space
        )
