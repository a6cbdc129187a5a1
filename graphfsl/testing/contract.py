"""The checks. Each takes a trained `Subject` and raises `AssertionError` if it breaks a promise."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from torch_geometric.data import Batch

from graphfsl.episodes import Episode, EpisodeSampler, PerQuery, Protocol
from graphfsl.evaluation.evaluate import evaluate
from graphfsl.models import Method, find_method
from graphfsl.pipeline import Run
from graphfsl.testing.toy import CPU, toy_dataset, toy_graph
from graphfsl.training.train import train

_assert_near = partial(assert_close, atol=2e-3, rtol=1e-3)


@dataclass
class Subject:
    """A registered method, trained briefly on the toy task in `folder`."""

    name: str
    folder: Path
    transductive: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    steps: int = 30

    def __post_init__(self) -> None:
        self.data, self.traits = toy_dataset(), find_method(self.name).traits
        self.protocol = Protocol(ways=3, shots=3, queries=3, labelled=0.67)
        given = {"method": self.name, "options": self.options, "transductive": self.transductive}
        given |= {"graph": toy_graph(self.data), "steps": self.steps, **vars(self.protocol), **CPU}
        given |= {"task": "few-shot", "batch": 2, "validate_every": 0}
        self.run = train(self.data, out=self.folder, **given)
        self.traits = self.method.traits  # options may narrow them

    @property
    def method(self) -> Method:
        return self.run.model.method

    def episodes(self) -> Iterator[Episode]:
        """A batch of equal episodes, and one that is as ragged as the method allows."""
        sizes = {} if self.traits.fixed_shots else {"min_ways": 2, "min_shots": 1}
        ragged = self.protocol.changed(imbalanced=True, min_queries=1, **sizes)
        for protocol in (self.protocol, ragged):
            yield self.sampler(protocol, "test").sample(4)

    def sampler(self, protocol: Protocol, split: str, seed: int = 1) -> EpisodeSampler:
        sampler = EpisodeSampler(self.data, protocol, split=split, seed=seed)
        sampler.relations = self.run.model.relations(sampler.classes)
        return sampler

    @torch.no_grad()
    def predict(self, episode: Episode) -> Tensor:
        return self.method.predict(episode)

    def exemption(self, check: str) -> str | None:
        """Why a check does not apply, if it does not."""
        if check == "ignores_other_queries" and self.transductive:
            return "transductive prediction uses the other queries"
        if check == "is_fair_to_small_classes" and self.traits.fixed_shots:
            return "it takes one number of shots"
        return self.traits.exemptions.get(check)


def modes(name: str) -> list[bool]:
    """The values of `transductive` that a method must be checked with."""
    traits = find_method(name).traits
    return [False] * traits.inductive + [True] * traits.transductive


CHECKS: dict[str, Callable[[Subject], None]] = {}


def _check(function: Callable[[Subject], None]) -> Callable[[Subject], None]:
    CHECKS[function.__name__] = function
    return function


@_check
def learns_a_toy_task(subject: Subject) -> None:
    accuracy = evaluate(subject.data, run=subject.run, episodes=30, **CPU).accuracy
    assert accuracy > 80, f"{accuracy:.1f}% on three well-separated classes"


@_check
def training_lowers_the_loss(subject: Subject) -> None:
    if not subject.run.settings.outcome.steps:
        return
    untrained = replace(subject, folder=subject.folder / "0", steps=0)
    settings = subject.run.settings
    sampler = subject.sampler(settings.training_protocol, "train", settings.problem.seed)
    seen = sampler.sample(min(60, subject.steps * settings.schedule.batch))
    before, after = (cross_entropy(s.predict(seen), seen.answers) for s in (untrained, subject))
    assert after < before, f"the loss went from {before:.4f} to {after:.4f}"


@_check
def is_fair_to_small_classes(subject: Subject) -> None:
    data, hits = toy_dataset(noise=1.3, per_class=60), torch.zeros(2)
    relations = subject.run.model.relations(data.classes)
    for pair in range(40):
        small, large = (torch.from_numpy(data.x[data.y == c]) for c in (pair, pair + 1))
        columns = torch.tensor([pair % 2] + [1 - pair % 2] * 40)
        supports, queries = torch.cat([small[:1], large[:40]]), torch.cat([small[40:], large[40:]])
        episode = Episode.from_examples(supports, pair + columns, queries, relations=relations)
        hits += (subject.predict(episode).argmax(1).view(2, 20) == columns[:2, None]).sum(1) / 800
    few, many = hits.tolist()
    assert -0.25 < many - few < 0.15, f"recall {few:.0%} with 1 shot, {many:.0%} with 40"


@_check
def ignores_query_labels(subject: Subject) -> None:
    for episode in subject.episodes():
        scrambled = episode.clone()
        scrambled["instance"].y[episode.queries] = (episode.answers == 0).long()
        assert_close(subject.predict(scrambled), subject.predict(episode), atol=0, rtol=0)


@_check
def permutes_with_nodes(subject: Subject) -> None:
    generator = torch.Generator().manual_seed(0)
    for episode in (single for batch in subject.episodes() for single in batch.to_data_list()):
        order = torch.randperm(len(episode.x), generator=generator)
        shuffled = episode.subgraph({"instance": order})
        before, after = (e["instance"].row[e.queries].argsort() for e in (episode, shuffled))
        _assert_near(subject.predict(shuffled)[after], subject.predict(episode)[before])


@_check
def batched_equals_single(subject: Subject) -> None:
    for batch in subject.episodes():
        singles = batch.to_data_list()
        for joined in (batch, Batch.from_data_list(singles)):
            parts = subject.predict(joined).split([shape.queries for shape in batch.shapes])
            for part, single in zip(parts, singles, strict=True):
                _assert_near(part[:, : single.ways], subject.predict(single))
                assert part[:, single.ways :].isneginf().all(), "absent classes must score -inf"


@_check
def ignores_other_queries(subject: Subject) -> None:
    for episode in subject.episodes():
        _assert_near(subject.predict(PerQuery()(episode)), subject.predict(episode))


@_check
def prediction_changes_no_state(subject: Subject) -> None:
    before = {name: value.clone() for name, value in subject.method.state_dict().items()}
    for episode in subject.episodes():
        subject.predict(episode)
    assert_close(dict(subject.method.state_dict()), before, atol=0, rtol=0)


@_check
@torch.no_grad()
def survives_save_and_load(subject: Subject) -> None:
    loaded = Run.load(subject.folder).model.method
    for episode in subject.episodes():
        assert_close(loaded.predict(episode), subject.predict(episode), atol=0, rtol=0)
