"""Distinguishing unseen from seen."""

from dataclasses import replace
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.kernels import full_precision
from graphfsl.models.method import ZERO_SHOT, Method, Problem
from graphfsl.models.registry import make_method, methods, register
from graphfsl.models.stages import ClosedForm, Examples, MiniBatch, Stage, Update, adam, trainable
from graphfsl.models.zero_shot.dus_expert import AttentionExpert
from graphfsl.models.zero_shot.dus_vae import Family, SphericalVAE, wasserstein
from graphfsl.models.zero_shot.semantic_space import SemanticSpace
from graphfsl.nn import Choice
from knowledge.common.errors import unknown_name

_DIVERGENCE_WEIGHT = 1e-4
_TRANSPORT_SAMPLES = 10
_CONTRASTS = (0.0, 0.25, 0.5, 0.75, 1.0)


@register("dus")
class DUS(Method):
    """A gate in a hyperspherical latent space sends each example to a seen or an unseen expert.

    Su, Li, Chen, Zhu and Lu, "Distinguishing Unseen from Seen for Generalized Zero-shot Learning",
    CVPR 2022.

    Args:
        expert: `attention`, the paper's own, or any other zero-shot method.
        channels: Wider features are reduced to this many main axes.
        family: The latent distribution: `power` spherical or von Mises-Fisher (`vmf`).
        classification: The weight of classifying latents.
        cross_reconstruction: That of decoding each side from the other's latent.
        alignment: That of the Wasserstein distance between the two sides' latents.
        fictitious: Whether stage 2 trains on fictitious classes.
        acceptance: The share of held-out seen examples that pass the gate (the paper's eta).
            Default: chosen on validation classes.
        contrast: How much the nearest unseen anchor's cosine lowers the gate's score. 0 as
            published. Default: chosen on validation classes.
        metric_start: The attention expert learns a correction to the means that kgprop predicts.
    """

    traits = replace(ZERO_SHOT, gated=True)
    default_steps = 1800

    def __init__(
        self,
        problem: Problem,
        *,
        expert: str = "attention",
        channels: PositiveInt = 256,
        hidden_channels: PositiveInt = 512,
        latent_channels: Annotated[int, Field(ge=3)] = 64,
        family: Family = "power",
        classification: NonNegativeFloat = 1.0,
        cross_reconstruction: NonNegativeFloat = 1.0,
        alignment: NonNegativeFloat = 0.2,
        fictitious: bool = True,
        acceptance: Annotated[float, Field(gt=0, le=1)] | None = None,
        contrast: NonNegativeFloat | None = None,
        metric_start: bool = True,
        learning_rate: PositiveFloat = 1e-3,
    ) -> None:
        super().__init__(problem)
        self.classification, self.cross = classification, cross_reconstruction
        self.alignment, self.fictitious, self.acceptance = alignment, fictitious, acceptance
        self.learning_rate = learning_rate
        self.contrast = Choice(_CONTRASTS if contrast is None else [contrast])
        self.space = SemanticSpace(problem.channels, problem.vector_channels, channels)
        sizes = (hidden_channels, latent_channels, family)
        self.visual = SphericalVAE(self.space.width, *sizes)
        self.semantic = SphericalVAE(problem.vector_channels, *sizes)
        self.seen_expert, self.all_classes = (
            nn.Linear(latent_channels, problem.classes) for _ in range(2)
        )
        others = [n for n, m in methods().items() if "zero-shot" in m.traits.tasks and m is not DUS]
        if expert not in ("attention", *others):
            raise unknown_name("unseen expert", expert, ["attention", *others])
        self.expert = (
            AttentionExpert(problem, self.space, hidden_channels, metric_start)
            if expert == "attention"
            else make_method(expert, problem)
        )

    def stages(self, encoder: nn.Module) -> list[Stage]:
        both, semantic = (
            adam(trainable(self.semantic, *others), self.learning_rate)
            for others in ((self.visual, self.seen_expert), (self.all_classes,))
        )
        updates = [Update(self.fictitious_loss, semantic)] * self.fictitious
        updates.append(Update(self.seen_loss, both, repeats=3))
        tune = ClosedForm(self._tune_contrast)
        gate = MiniBatch(updates=updates, prepare=self.space, refresh=tune)
        fit_base = ClosedForm(lambda base: self.space.fit(*base.described))
        return [fit_base, *self.expert.stages(encoder), gate, tune]

    def seen_loss(self, batch: Examples) -> Tensor:
        """Stage 1 aligns the two latent spaces on the seen classes."""
        x, a = batch.x * self.space.width**0.5, self.space.conditions[batch.y]
        posteriors = self.visual(x), self.semantic(a)
        from_x, from_a = (side.rsample(_TRANSPORT_SAMPLES) for side in posteriors)
        latents = torch.stack([from_x[0], from_a[0]])
        to_x, to_a = self._errors(self.visual, latents, x), self._errors(self.semantic, latents, a)
        loss = to_x[0] + to_a[1] + self.cross * (to_x[1] + to_a[0])
        loss = loss + _DIVERGENCE_WEIGHT * sum(side.divergence().mean() for side in posteriors)
        logits = self._classify(self.seen_expert, latents.flatten(0, 1))[:, : self.space.seen]
        loss = loss + self.classification * 2 * F.cross_entropy(logits, batch.y.repeat(2))
        return loss + self.alignment * wasserstein(from_x, from_a).mean()

    def fictitious_loss(self, _: Examples) -> Tensor:
        """Stage 2 moves only the semantic side, towards features decoded for unseen classes."""
        a, seen = self.space.conditions, self.space.seen
        posterior = self.semantic(a)
        latents = posterior.rsample(_TRANSPORT_SAMPLES)
        with torch.no_grad():
            made = F.normalize(self.visual.decoder(latents[0, seen:]), dim=1)
            from_made = self.visual(made * self.space.width**0.5).rsample(_TRANSPORT_SAMPLES)
        loss = self._errors(self.semantic, latents[:1, seen:], a[seen:])[0]
        loss = loss + _DIVERGENCE_WEIGHT * posterior.divergence()[seen:].mean()
        logits = self._classify(self.all_classes, latents[0])[:, : len(a)]
        errors = -logits.log_softmax(1).diagonal()
        loss = loss + self.classification * (errors[:seen].mean() + errors[seen:].mean())
        return loss + self.alignment * wasserstein(from_made, latents[:, seen:]).mean()

    def _errors(self, side: SphericalVAE, latents: Tensor, target: Tensor) -> Tensor:
        return (side.decoder(latents) - target).abs().mean((1, 2))

    def _classify(self, classifier: nn.Linear, latents: Tensor) -> Tensor:
        return classifier(latents * latents.shape[1] ** 0.5)

    @torch.no_grad()
    def _tune_contrast(self, base: Examples) -> None:
        if validation := base.validation:
            scores, nearest = self.eval().score(validation.x), self._nearest_anchors(validation.x)
            self.contrast.tune(
                lambda value: validation.judge(scores, nearest[0] - value * nearest[1])
            )

    def latents(self, x: Tensor) -> Tensor:
        """The mean directions of examples."""
        return self.visual(self.space(x) * self.space.width**0.5).direction

    def _nearest_anchors(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each example's highest cosine with a seen and with an unseen anchor."""
        with full_precision(x):
            cosine = self.latents(x) @ self.semantic(self.space.conditions).direction.T
        return cosine[:, : self.space.seen].amax(1), cosine[:, self.space.seen :].amax(1)

    def gate(self, x: Tensor) -> Tensor:
        seen, unseen = self._nearest_anchors(x)
        return seen - self.contrast.value * unseen

    def score(self, x: Tensor) -> Tensor:
        seen = self._classify(self.seen_expert, self.latents(x))[:, : self.space.seen]
        return torch.cat([seen, self.expert.score(x)[:, self.space.seen :]], 1)
