"""Prototype propagation networks."""

from dataclasses import replace
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.episodes import Episode, unpad
from graphfsl.kernels import full_precision, squared_distances
from graphfsl.models.few_shot.ppn_parents import PrototypeBuffer, parent_trust
from graphfsl.models.method import Method, Problem, Traits
from graphfsl.models.registry import register
from graphfsl.models.stages import Examples, LevelWise, Stage, Update, adam, refreshed, trainable
from graphfsl.nn import DenseBatch, LearnableScalar, NearestMean, PrototypePropagation, class_means
from graphfsl.nn.shots import excess_noise
from knowledge.common.errors import InputError

_LOGITS_PER_VARIANCE = 20


@register("ppn")
class PPN(Method):
    """Prototypes that borrow from the nearest training classes, coarse ones included.

    Liu, Zhou, Long, Jiang, Yao and Zhang, "Prototype Propagation Networks (PPN) for
    Weakly-supervised Few-shot Learning on Category Graph", IJCAI 2019.

    Args:
        own_share: How much of a prototype comes from its own examples. Default: n / (n + k) for
            n examples, with k learned.
        nearest: The parents that `ppn` picks for a class. `ppn+` reads them from the graph.
        hops: Steps up the hierarchy.
        hidden_channels: The width of attention.
        coarse_loss: The weight of classifying weak examples, level by level.
        check_parents: `ppn+` trusts a parent only as far as the supports agree with it. False is
            the published method, which a wrong hierarchy ruins.
    """

    traits = Traits(hierarchy="training")

    def __init__(
        self,
        problem: Problem,
        *,
        own_share: Annotated[float, Field(gt=0, le=1)] | None = None,
        nearest: PositiveInt = 3,
        hops: PositiveInt = 1,
        hidden_channels: PositiveInt = 128,
        coarse_loss: NonNegativeFloat = 1.0,
        check_parents: bool = True,
        learning_rate: PositiveFloat = 1e-3,
    ) -> None:
        super().__init__(problem)
        self.own_share, self.nearest, self.coarse_loss = own_share, nearest, coarse_loss
        self.learning_rate = learning_rate
        self.check_parents = check_parents and self.traits.hierarchy == "all"
        self.buffer = PrototypeBuffer(problem.channels)
        self.propagation = PrototypePropagation(problem.channels, hidden_channels, hops)
        self.propagation.explain = False  # its edges are not the episode's
        self.nearest_mean = NearestMean()
        shots = 1.0 if self.traits.hierarchy == "all" else 0.3
        self.parent_shots = LearnableScalar(shots, positive=True)
        self.confidence = LearnableScalar(1.0, positive=True)
        self.coarse_confidence = LearnableScalar(1.0, positive=True)
        self.scale = nn.Buffer(torch.tensor(1.0))

    def stages(self, encoder: nn.Module) -> list[Stage]:
        frozen = not trainable(encoder)

        def fit_base(base: Examples) -> None:
            assert base.coarse is not None
            weak, above, level = base.coarse
            nodes = torch.cat([weak.y, len(level) + base.y])
            self.buffer.fit(torch.cat([weak.x, base.x]), nodes, above, level)
            if frozen and len(base.x):  # an encoder that trains finds its own scale
                noise = (base.x - class_means(base.x, base.y)[base.y]).square().sum(1).mean()
                self.scale.copy_(torch.where(noise > 0, _LOGITS_PER_VARIANCE / noise, 1))

        update = Update(self.level_loss, adam(trainable(self, encoder), self.learning_rate))
        return refreshed(fit_base, [LevelWise(updates=[update])], encoder)

    def forward(self, episode: Episode) -> Tensor:
        return self._classify(episode)[0]

    def _classify(self, episode: Episode) -> tuple[Tensor, Tensor]:
        """The logits, and the propagated prototypes of the buffer's nodes."""
        buffer = self.buffer
        if "base_id" not in episode["category"]:
            raise InputError("ppn and ppn+ need a hierarchy. Give the sampler the run's graph.")
        with full_precision(episode.x):
            batch = DenseBatch(episode, episode.x, self.nearest_mean.to_category)
            ways = [shape.ways for shape in episode.shapes]
            own, shots = unpad(batch.class_means(batch.x), ways), unpad(batch.shots, ways)
            is_parent = self._parents(episode, own)
            leaf, parent = is_parent.nonzero().T
            new_edges = torch.stack([parent, len(buffer.means) + leaf])
            edge_index = torch.cat([buffer.parents.nonzero().T.flip(0), new_edges], 1)
            counts = torch.cat([buffer.counts[:, None], shots])
            share = counts / (counts + self.parent_shots())
            if self.own_share is not None:
                share = torch.full_like(share, self.own_share)
            checks = self.check_parents and len(leaf) > 0
            if checks:
                trust = self._trust(episode, own, is_parent)
                share = 1 - F.pad(trust, (0, 0, len(buffer.means), 0), value=1) * (1 - share)
            nodes = self.propagation(torch.cat([buffer.means, own]), edge_index, share)
            base, leaves = nodes.split([len(buffer.means), len(own)])
            kept = batch.by_class(share[len(base) :])
            query, prototypes = batch.queries(batch.x), batch.by_class(leaves)
            closeness = self.nearest_mean.closeness(batch, query, prototypes, kept)
            if checks:
                closeness = closeness + self._one_shot_noise(batch, own, kept)
            absent = closeness.isneginf()
            logits = self.scale * self.confidence() * closeness.masked_fill(absent, 0)
        return unpad(
            logits.masked_fill(absent, -torch.inf), [s.queries for s in batch.shapes]
        ), base

    def _trust(self, episode: Episode, own: Tensor, is_parent: Tensor) -> Tensor:
        nodes = (self.buffer.counts[: len(self.buffer.level)] > 0).nonzero()[:, 0]
        coarse, owner = self.buffer.means[nodes], episode.episode_of("category")
        return parent_trust(own, coarse, is_parent[:, nodes], owner)

    @torch.no_grad()
    def _one_shot_noise(self, batch: DenseBatch, own: Tensor, kept: Tensor) -> Tensor:
        """How much farther from its queries a prototype is for the noise that it keeps.

        Otherwise the classes whose parents are trusted would take the others' queries. With one
        shot, the distance to the nearest base mean stands in for the variance within a class.
        """
        distance = squared_distances(own[None], self.buffer.means[self.buffer.counts > 0][None])
        variance = batch.over_classes(batch.by_class(distance[0].amin(1, keepdim=True)))
        excess = excess_noise(variance, batch.shots, kept.square())
        return (excess * (batch.shots.amax(1, True) == 1)).mT

    @torch.no_grad()
    def _parents(self, episode: Episode, own: Tensor) -> Tensor:
        """Which of the buffer's rows are each class's parents, [categories, rows]."""
        buffer, base_id = self.buffer, episode["category"].base_id
        distance = squared_distances(own[None], buffer.means[None])[0]
        barred = (buffer.counts == 0).repeat(len(own), 1)
        # A training class stands in for a new one, so no mean that holds its examples may help it.
        base = (base_id >= 0).nonzero()[:, 0]
        row = len(buffer.level) + base_id[base]
        barred[base, : len(buffer.level)] |= buffer.above[row]
        barred[base, row] = True
        count = min(self.nearest, len(buffer.means))
        nearest = distance.masked_fill(barred, torch.inf).topk(count, largest=False).indices
        return torch.zeros_like(barred).scatter_(1, nearest, True) & ~barred

    def level_loss(self, batch: tuple[Episode, Examples]) -> Tensor:
        """The queries' cross-entropy, plus that of each level's weak examples in each episode."""
        (episode, weak), level = batch, self.buffer.level
        logits, prototypes = self._classify(episode)
        loss = F.cross_entropy(logits, episode.answers)
        if not (self.coarse_loss and len(weak.y)):
            return loss
        nodes, y = weak.y.unique(return_inverse=True)
        lineage = episode["category"].ancestors[:, nodes].to(logits)
        in_episode = lineage.new_zeros(len(episode.shapes), len(nodes))
        in_episode = in_episode.index_add_(0, episode.episode_of("category"), lineage) > 0
        owner, example = in_episode[:, y].nonzero().T
        rivals = in_episode[owner] & (level[nodes] == level[weak.y[example], None])
        with full_precision(weak.x):
            distance = squared_distances(weak.x[None], prototypes[nodes][None])[0]
        score = (-self.scale * self.coarse_confidence() * distance)[example]
        losses = F.cross_entropy(score.where(rivals, -torch.inf), y[example], reduction="none")
        episode_level = owner * (len(level) + 1) + level[weak.y[example]]
        _, group, size = episode_level.unique(return_inverse=True, return_counts=True)
        return loss + self.coarse_loss * (losses / size[group]).sum() / len(episode.shapes)


@register("ppn+")
class PPNPlus(PPN):
    """PPN that knows each new class's parents, and has weak examples of them.

    It sees more data at test time than other methods. The options are those of `ppn`.
    """

    traits = replace(PPN.traits, hierarchy="all")

    def _parents(self, episode: Episode, own: Tensor) -> Tensor:
        return self.buffer.lowest_known(episode["category"].ancestors)
