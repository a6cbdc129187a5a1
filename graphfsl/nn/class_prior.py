"""Messages between category nodes: where related classes say that a class should lie."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import to_dense_adj

from graphfsl.episodes import Episode
from graphfsl.episodes.episode import RELATED
from graphfsl.nn.fitted import Fitted
from graphfsl.nn.padded import Padded

_FIT_STEPS = 60
_FULL_TRUST = 0.5
_CHANCE_DEVIATIONS = 1.0
_FEWEST_CLASSES_TO_JUDGE = 20
_USEFUL_SKILL = 0.15  # the cosine between known classes and their predictions from the others
_MOST_CLASSES_TO_FIT = 300


class ClassPrior(Fitted):
    r"""Gaussian process regression of class means over the category graph.

    .. math::
        k(a, b) = \sum_s w_s R_s(a, b)^{p_s}, \qquad
        m_c = \sum_{j \in known} [k_c (K + \lambda I)^{-1}]_j \, \mu_j

    Unlike attention, these edge weights discount known classes that repeat each other.
    """

    related: Tensor
    shape: Tensor
    ridge: Tensor
    reliability: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("related", torch.zeros(0, 0, 0))
        self.register_buffer("shape", torch.zeros(2, 0))
        self.register_buffer("ridge", torch.tensor(-1.0))
        self.register_buffer("reliability", torch.tensor(1.0))

    @torch.enable_grad()
    def fit(self, related: Tensor | None, means: Tensor) -> None:
        """Weigh the sources so that each known class is best predicted from the others."""
        self.related = means.new_zeros(0, 0, 0) if related is None else related
        self.shape = means.new_zeros(2, self.related.shape[2])
        self.ridge, self.reliability = means.new_tensor(-1.0), means.new_tensor(1.0)
        if len(self.related) < 3:
            return
        some = slice(None, None, -(-len(means) // _MOST_CLASSES_TO_FIT))
        related, means = self.related[some, some], F.normalize(means[some] - means.mean(0), dim=1)
        free = [self.shape.requires_grad_(), self.ridge.requires_grad_()]
        optimizer = torch.optim.Adam(free, 0.08)
        for _ in range(_FIT_STEPS):
            inverse = torch.linalg.inv(self._with_ridge(self.kernel(related)))
            held_out = means - inverse @ means / inverse.diagonal()[:, None]
            drift = (self.shape.square().sum() + (self.ridge + 1).square()) / len(means)
            optimizer.zero_grad()
            skill = F.cosine_similarity(held_out, means).mean()
            (0.05 * drift - skill).backward()
            optimizer.step()
        self.shape, self.ridge = self.shape.detach(), self.ridge.detach()
        if len(means) >= _FEWEST_CLASSES_TO_JUDGE:
            self.reliability = (skill.detach() / _USEFUL_SKILL).clamp(0, 1)

    def kernel(self, related: Tensor) -> Tensor:
        """Relatedness [..., sources] as one similarity [...]."""
        if self.shape.shape[1] != related.shape[-1]:  # not fitted: all sources count alike
            return related.mean(-1)
        return related.clamp(min=1e-9) ** self.shape[0].exp() @ self.shape[1].softmax(0)

    def _with_ridge(self, kernel: Tensor) -> Tensor:
        return kernel + (0.01 + self.ridge.exp()) * torch.eye(len(kernel), device=kernel.device)

    def forward(
        self,
        episode: Episode,
        batch: Padded,
        means: Tensor,
        known: Tensor,
        dial: Mapping[str, Tensor],
    ) -> tuple[Tensor, Tensor]:
        """What related classes add to each class's support mean, and the weights of the senders.

        Messages come from the `known` means [known, channels] and from the episode's other
        classes. Each kind is scaled by its regression on the support means, so that the messages
        of a wrong graph fade.
        """
        store, shots, total = episode["category"], batch.shots.clamp(min=1), torch.zeros_like(means)
        if "x" not in store:
            return total, total[..., :0]
        shown = (batch.shots > 0).to(means.dtype)

        def agreement(message: Tensor, target: Tensor) -> Tensor:
            a, b = ((v - batch.over_classes(v)) * shown for v in (message, target))
            products = a @ b.mT
            matched = products.diagonal(dim1=1, dim2=2)[..., None]
            # The other pairings show how much a shuffled graph would agree by chance.
            others = products.square().sum((1, 2), True) - matched.square().sum(1, True)
            chance = (others.clamp(min=0) / (shown.sum(1, True) - 1).clamp(min=1) + 1e-12).sqrt()
            excess = matched.sum(1, True) - _CHANCE_DEVIATIONS * chance
            return (excess / (a.square().sum((1, 2), True) + 1e-3)).clamp(0, 1)

        # A training episode's own classes are known, and must not predict themselves.
        usable = ~torch.isin(torch.arange(store.x.shape[1], device=means.device), store.known_id)
        residual, from_known = means - batch.over_classes(means), total[..., :0]
        if usable.any():
            among = self._with_ridge(self.kernel(self.related[usable][:, usable]))
            from_known = batch.by_class(
                torch.linalg.solve(among, self.kernel(store.x[:, usable]).T).T
            )
            prior = from_known @ (known[usable] - known[usable].mean(0))
            prior = prior - dial["prior_centring"].sigmoid() * batch.over_classes(prior)
            trust = agreement(prior, means)
            share = self.reliability * _cautious(trust) * dial["prior"].exp() / shots
            share = torch.where(shown > 0, share, 1)
            total, from_known = share * prior, share * from_known
            residual = residual - trust * (prior - batch.over_classes(prior))

        from_peers = self._leave_one_out(
            episode, 1 + dial["peer_noise"].exp() / (batch.shots + 1e-4)
        )
        peers = from_peers @ (residual * shown)
        share = shown * _cautious(agreement(peers, residual)) * dial["peers"] / shots
        share = share + (1 - shown) * dial["blind_peers"].exp()
        return total + share * peers, torch.cat([from_known, share * from_peers], 2)

    def _leave_one_out(self, episode: Episode, diagonal: Tensor) -> Tensor:
        """The weights that predict each class from the episode's others, [episodes, ways, ways]."""
        edges, sources = episode[RELATED], episode["category"].x.shape[2]
        by_source = edges.weight[:, None] * F.one_hot(edges.relation, sources)
        owner = episode.episode_of("category")
        related = to_dense_adj(edges.edge_index, owner, by_source, episode.ways, len(diagonal))
        inverse = torch.linalg.inv(self.kernel(related) + torch.diag_embed(diagonal[..., 0]))
        own = inverse.diagonal(dim1=1, dim2=2)
        return (torch.diag_embed(own) - inverse) / own[..., None]


def _cautious(agreement: Tensor) -> Tensor:
    """A message that agrees poorly fades faster.

    This is no dial: fitting would trade the harm of a wrong graph for the gain of a right one.
    """
    return agreement * (agreement / _FULL_TRUST).clamp(max=1)
