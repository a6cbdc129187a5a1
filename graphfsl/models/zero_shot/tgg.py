"""Transferable graph generation."""

from dataclasses import replace
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphfsl.episodes import Episode
from graphfsl.models.method import ZERO_SHOT, Method, Problem, class_vectors, join_logits
from graphfsl.models.registry import register
from graphfsl.models.stages import ClosedForm, Examples, MiniBatch, Stage, Update, adam
from graphfsl.models.zero_shot.predicted_prototypes import PredictedPrototypes
from graphfsl.models.zero_shot.synthesis import Synthesis
from graphfsl.models.zero_shot.tgg_bank import Bank, class_graph, episode_banks, first_of_each
from graphfsl.models.zero_shot.tgg_network import RelationGraph, dual_loss, graph_loss
from graphfsl.nn import Fitted
from graphfsl.nn.conv.multi_head_sage import Aggregator
from knowledge.common.errors import InputError

MOST_CLASSES = 2000
_PRIOR_GAIN = 2.0  # noise in real shots misleads more than a prior's error of the same size
_STORED, _QUERIES, _CLASSES_PER_EPISODE = 8, 48, 200


@register("tgg")
class TGG(Method, Fitted):
    """Queries read labels from a generated graph over real and synthetic features.

    Zhang, Lyu and Tang, "TGG: Transferable Graph Generation for Zero-shot and Few-shot Learning",
    ACM Multimedia 2019. No step of prediction reads a query's label.

    Args:
        channels: Wider features are reduced to this many main axes.
        hidden_channels: The first hop's width; later layers have a half and a quarter of it.
        aggregator: The two attention heads, or one of GraphSAGE's aggregators.
        aggregation: Whether there are two hops over class-graph neighbours.
        gcn: Whether there are two graph convolutions over generated edges.
        supports: Bank nodes per class.
        min_weight: Weaker edges of the class graph are dropped.
        regulariser: The weight of the loss that draws generated edges towards the class graph.
        dual: The weight of the loss that makes seen and unseen labels agree.
        regression: The weight of regressing class vectors back from synthetic features.
        centroid: That of matching their means to the real classes'.
        prior_shots: With real shots, the predicted mean counts as this many more. 0 as published.
            Default: estimated from the seen classes.
        metric_start: Generate a correction to the means that kgprop predicts.
    """

    traits = replace(
        ZERO_SHOT,
        tasks=("zero-shot", "few-shot"),
        exemptions={"training_lowers_the_loss": "it trains on zero-shot episodes"},
    )
    default_steps = 1200

    def __init__(
        self,
        problem: Problem,
        *,
        channels: PositiveInt = 256,
        hidden_channels: Annotated[int, Field(ge=4)] = 128,
        aggregator: Aggregator = "attention",
        aggregation: bool = True,
        gcn: bool = True,
        supports: Annotated[int, Field(ge=2, le=_STORED)] = 2,
        min_weight: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        regulariser: NonNegativeFloat = 0.5,
        dual: NonNegativeFloat = 0.5,
        regression: NonNegativeFloat = 1.0,
        centroid: NonNegativeFloat = 1.0,
        prior_shots: NonNegativeFloat | None = None,
        metric_start: bool = True,
        learning_rate: PositiveFloat = 1e-3,
    ) -> None:
        super().__init__(problem)
        if problem.classes > MOST_CLASSES:
            raise InputError(f"tgg takes up to {MOST_CLASSES:,} classes. Use kgprop or eszsl.")
        self.supports, self.min_weight, self.prior_shots = supports, min_weight, prior_shots
        self.regulariser, self.dual = regulariser, dual
        self.regression, self.centroid = regression, centroid
        self.learning_rate, self.means = learning_rate, PredictedPrototypes(problem, channels)
        width, half = self.means.space.width, hidden_channels // 2
        self.synthesis = Synthesis(
            width, problem.vector_channels, 2 * hidden_channels, metric_start
        )
        widths = ((hidden_channels, half) * aggregation, (half, half // 2) * gcn)
        self.network = RelationGraph(width, *widths, aggregator)
        self.real, self.made, self.made_centres = (nn.Buffer(torch.zeros(0)) for _ in range(3))

    def stages(self, encoder: nn.Module) -> list[Stage]:
        space, fill, rate = self.means.space, ClosedForm(self._synthesise), self.learning_rate
        generating = self.synthesis.stage(
            space,
            classification=0.01,
            regression=self.regression,
            centroid=self.centroid,
            learning_rate=rate / 10 if self.synthesis.metric_start else rate,
            share=1,
            refresh=fill,
        )
        optimizer = adam(self.network.parameters(), rate, weight_decay=5e-4)
        update = Update(self._episode_loss, optimizer)
        episodic = MiniBatch(updates=[update], batch_size=_QUERIES, prepare=space)
        return [ClosedForm(self._fit_base), fill, generating, fill, episodic]

    def _fit_base(self, base: Examples) -> None:
        self.means.fit(base)
        self.keep(real=self.means.space(base.x[first_of_each(base.y, _STORED)].flatten(0, 1)))

    def _synthesise(self, base: Examples) -> None:
        """Seen classes get synthetic features too, so that they can stand in for unseen ones."""
        space = self.means.space
        draws = self.synthesis.draws(space, self.problem.seed, space.predicted)
        self.keep(made=draws[:, :_STORED], made_centres=draws.mean(1))

    def _bank(self, is_real: Tensor, slots: Tensor) -> Bank:
        space = self.means.space
        real = torch.cat([self.real.view(space.seen, _STORED, -1), self.made[space.seen :]])
        items = torch.where(is_real[:, None, None], real[:, slots], self.made[:, slots])
        centres = torch.where(is_real[:, None], self.means.directions, self.made_centres)
        gain, bias = self.means.adjustment(is_real)
        related = class_graph(space.conditions, self.min_weight)
        return Bank(items, F.normalize(centres, dim=1) * gain[:, None], bias, related)

    def _episode_loss(self, real: Examples) -> Tensor:
        """Real seen and synthetic unseen queries, with half the seen classes' bank made up."""
        space, device = self.means.space, real.y.device
        classes = len(space.vectors)
        new = torch.randint(space.seen, classes, (len(real.y) // 3,), device=device)
        with torch.no_grad():
            queries, y = torch.cat([real.x, self.synthesis(space, new)]), torch.cat([real.y, new])
        is_real = self.means.is_seen & (torch.rand(classes, device=device) < 0.5)
        bank = self._bank(is_real, torch.randperm(_STORED, device=device)[: self.supports])
        rank = torch.rand(classes, device=device).index_fill_(0, y, 2)
        chosen = rank.topk(min(classes, _CLASSES_PER_EPISODE)).indices.sort().values
        bank, y = bank.of(chosen), torch.searchsorted(chosen, y)
        relation = self.network(bank, queries)
        losses = F.nll_loss(relation.logits, y, reduction="none")
        is_fresh = (bank.items[y] - queries[:, None]).abs().amax(2).amin(1) > 1e-4
        loss = (losses * is_fresh).mean() + self.regulariser * graph_loss(relation, bank)
        return loss + self.dual * dual_loss(relation.shares, is_real[chosen], bank.related)

    def _whole_bank(self) -> Bank:
        return self._bank(self.means.is_seen, torch.arange(self.supports, device=self.real.device))

    def score(self, x: Tensor) -> Tensor:
        bank = self._whole_bank()
        parts = self.means.space(x).split(max(1, 400_000 // (len(bank.items) * self.supports)))
        return torch.cat([self.network(bank, part).logits for part in parts])

    def forward(self, episode: Episode) -> Tensor:
        """Few-shot: real shots take the place of the synthetic features."""
        space, vectors = self.means.space, class_vectors(episode, self.problem)
        worth = _PRIOR_GAIN * space.prior_shots if self.prior_shots is None else self.prior_shots
        tasks = episode_banks(episode, vectors, space, self.supports, worth, self.min_weight)
        logits = [self.network(bank, queries).logits for bank, queries in tasks]
        return join_logits(logits, episode.ways)

    @torch.no_grad()
    def graph_similarity(self, estimator: Any = None) -> float:
        """Of the generated and the class graph, by WL features or a karateclub estimator."""
        from knowledge.graph_similarity import structural_similarity

        bank = self._whole_bank()
        relation = self.network(bank, bank.centres[:1])
        ends = tuple(relation.edge_index // self.supports)
        generated = torch.zeros_like(bank.related).index_put_(ends, relation.edge_weight, True)
        graphs = (weights.cpu().numpy() for weights in (generated + generated.T, bank.related))
        return structural_similarity(next(graphs), next(graphs), estimator)

    def diagnostics(self) -> dict[str, float]:
        return {"graph_similarity": self.graph_similarity()}
