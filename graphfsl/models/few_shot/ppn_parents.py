"""The prototypes of a hierarchy's nodes, and how far the supports bear out their parents."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphfsl.nn import Fitted

_SHARPNESS = 2.0
_ROUNDS = 10
_DOUBT = 0.5  # wrong links that every episode is presumed to have


@torch.no_grad()
def parent_trust(own: Tensor, coarse: Tensor, is_parent: Tensor, episode: Tensor) -> Tensor:
    """The chance that each class's parents are its true ones, [classes, 1].

    A link is either right or as good as random. The evidence is how much better the class's mean
    matches its parents than it matches any coarse class. The share of right links is estimated
    for each episode by expectation-maximisation, so a hierarchy that is wrong throughout is not
    believed where it fits by chance.

    Args:
        own: The supports' means [classes, channels].
        coarse: The means of all coarse classes [nodes, channels].
        is_parent: [classes, nodes].
        episode: Each class's episode [classes].
    """
    centre, links = coarse.mean(0), is_parent.sum(1, keepdim=True)
    cosine = F.normalize(own - centre, dim=1) @ F.normalize(coarse - centre, dim=1).T
    spread = cosine.std(1, correction=0, keepdim=True).clamp(min=1e-6)
    match = (_SHARPNESS * cosine / spread).softmax(1)
    ratio = len(coarse) * (match * is_parent).sum(1, keepdim=True) / links.clamp(min=1)
    linked = (links > 0).to(own)

    def episode_sum(values: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add_(0, episode, values)[episode]

    right = torch.full_like(ratio, 0.5)
    for _ in range(_ROUNDS):
        trust = right * ratio / (right * ratio + 1 - right)
        right = episode_sum(trust) / (episode_sum(linked) + _DOUBT)
    return trust


class PrototypeBuffer(Fitted):
    """The means of a hierarchy's coarse classes and then of the base classes, without gradient.

    Attributes:
        means: [nodes, channels].
        counts: The examples behind each mean; 0 marks a row without any.
        above: Whether a coarse class is an ancestor of a node, [nodes, coarse].
        level: Of each coarse class.
        parents: As `above`, for the lowest ancestors that have means.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.means = nn.Buffer(torch.zeros(0, channels))
        self.counts = nn.Buffer(torch.zeros(0))
        self.level = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.above, self.parents = (
            nn.Buffer(torch.zeros(0, 0, dtype=torch.bool)) for _ in range(2)
        )

    @torch.no_grad()
    def fit(self, x: Tensor, node: Tensor, above: Tensor, level: Tensor) -> None:
        """From examples of each `node`. One with none takes those of the base classes beneath."""
        coarse = len(level)
        sums = x.new_zeros(len(above), x.shape[1]).index_add_(0, node, x)
        counts = torch.bincount(node, minlength=len(above)).to(x)
        beneath = (above[coarse:] & (counts[:coarse] == 0)).T.to(x)
        for values in (sums, counts):
            values[:coarse] += beneath @ values[coarse:]
        self.keep(means=sums / counts.clamp(min=1)[:, None], counts=counts, above=above)
        self.keep(level=level)
        self.keep(parents=self.lowest_known(above))

    def lowest_known(self, ancestors: Tensor) -> Tensor:
        """Of each row's ancestors [rows, coarse], those with means that are above no other."""
        known = ancestors & (self.counts[: len(self.level)] > 0)
        row, node = known.nonzero().T
        higher = scatter(self.above[node].to(self.counts), row, 0, len(known))
        return known & (higher == 0)
