"""Messages between category nodes: where related classes say that a class should lie."""

import torch
from torch import Tensor, nn

from graphfsl.nn import CategoryConv, DenseBatch
from graphfsl.nn.regression import SourceKernel
from graphfsl.nn.scalars import Scalars

_FULL_TRUST = 0.5
_CHANCE_DEVIATIONS = 1.0


class ClassPrior(SourceKernel):
    r"""Gaussian process regression of class means over the category graph.

    .. math::
        m_c = \sum_{j \in base} [k_c (K + \lambda I)^{-1}]_j \, \mu_j

    Unlike attention, these edge weights discount base classes that repeat each other.
    """

    def __init__(self) -> None:
        super().__init__()
        self.related = nn.Buffer(torch.zeros(0, 0, 0))
        self.conv = CategoryConv()

    def fit(self, related: Tensor | None, means: Tensor) -> None:
        self.keep(related=means.new_zeros(0, 0, 0) if related is None else related)
        self.fit_kernel(self.related, means)

    def forward(
        self, batch: DenseBatch, means: Tensor, base: Tensor, scalars: Scalars
    ) -> tuple[Tensor, Tensor]:
        """What related classes add to each class's support mean, and the weights of the senders.

        Messages come from the `base` means [base, channels] and from the episode's other
        classes. Each kind is scaled by its regression on the support means, so that the messages
        of a wrong graph fade.
        """
        store, total = batch.episode["category"], torch.zeros_like(means)
        if "relatedness" not in store:
            return total, total[..., :0]
        shots, shown = batch.shots.clamp(min=1), (batch.shots > 0).to(means.dtype)

        def agreement(message: Tensor, target: Tensor) -> Tensor:
            a, b = ((v - batch.over_classes(v)) * shown for v in (message, target))
            products = a @ b.mT
            matched = products.diagonal(dim1=1, dim2=2)[..., None]
            # The other pairings show how much a shuffled graph would agree by chance.
            others = products.square().sum((1, 2), True) - matched.square().sum(1, True)
            chance = (others.clamp(min=0) / (shown.sum(1, True) - 1).clamp(min=1) + 1e-12).sqrt()
            excess = matched.sum(1, True) - _CHANCE_DEVIATIONS * chance
            return (excess / (a.square().sum((1, 2), True) + 1e-3)).clamp(0, 1)

        # A training episode's own classes are base classes, and must not predict themselves.
        related = store.base_relatedness
        usable = ~torch.isin(torch.arange(related.shape[1], device=means.device), store.base_id)
        residual, from_base = means - batch.over_classes(means), total[..., :0]
        if usable.any():
            among = self.noisy_kernel(self.related[usable][:, usable])
            weights = torch.linalg.solve(among, self.kernel(related[:, usable]).T)
            from_base = batch.by_class(weights.T)
            prior = self.conv(base[usable] - base[usable].mean(0), from_base)
            prior = prior - scalars["prior_centring"].sigmoid() * batch.over_classes(prior)
            trust = agreement(prior, means)
            share = self.reliability * _cautious(trust) * scalars["prior"].exp() / shots
            share = torch.where(shown > 0, share, 1)
            total, from_base = share * prior, share * from_base
            residual = residual - trust * (prior - batch.over_classes(prior))

        noise = scalars["peer_noise"].exp() / (batch.shots + 1e-4)
        from_peers = self._leave_one_out(batch, 1 + noise)
        peers = self.conv(residual * shown, from_peers)
        share = shown * _cautious(agreement(peers, residual)) * scalars["peers"] / shots
        share = share + (1 - shown) * scalars["blind_peers"].exp()
        return total + share * peers, torch.cat([from_base, share * from_peers], 2)

    def _leave_one_out(self, batch: DenseBatch, diagonal: Tensor) -> Tensor:
        """The weights that predict each class from the episode's others, [episodes, ways, ways]."""
        store, present = batch.episode["category"], batch.present
        peers = batch.by_class(store.column)[batch.episode.episode_of("category")]
        related = batch.by_class(store.relatedness.take_along_dim(peers[..., None], 1))
        related = related * (present & present.mT)[..., None]
        related.diagonal(dim1=1, dim2=2).zero_()
        inverse = torch.linalg.inv(self.kernel(related) + torch.diag_embed(diagonal[..., 0]))
        own = inverse.diagonal(dim1=1, dim2=2)
        return (torch.diag_embed(own) - inverse) / own[..., None]


def _cautious(agreement: Tensor) -> Tensor:
    """A message that agrees poorly fades faster.

    This is not learned: fitting would trade the harm of a wrong graph for the gain of a right one.
    """
    return agreement * (agreement / _FULL_TRUST).clamp(max=1)
