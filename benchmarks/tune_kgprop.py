"""Fits kgprop's default scalars, starting from the current ones. Only training classes are read.

Episodes come from the training classes of each feature file, in folds, with the other folds as
the known classes. They vary in ways, shots, queries and difficulty, with and without known classes,
a graph or a wrong graph, so that one table serves data that it has not seen.
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import graphfsl
from graphfsl import CategoryGraph, Dataset, Episode, Problem
from graphfsl.models import Examples, KGProp
from graphfsl.models.few_shot.kgprop import DEFAULTS
from knowledge.relations import Relations

FOLDS = 3


@dataclass
class World:
    """Some classes to draw episodes from, and a kgprop that may know other classes."""

    rows: list[np.ndarray]
    x: torch.Tensor
    method: KGProp
    relations: list[Relations | None]
    likeness: np.ndarray

    def episode(
        self,
        random: np.random.Generator,
        ways: int,
        shots: np.ndarray,
        queries: np.ndarray,
        hard: bool,
        graph: int,
        labelled: int = 1000,
    ) -> Episode:
        classes = random.permutation(len(self.rows))[:ways]
        if hard:  # a class and those most like it, as in a fine-grained collection
            classes = np.argsort(
                -self.likeness[classes[0]] + random.normal(0, 0.05, len(self.rows))
            )[:ways]
        classes = np.sort(classes)
        picks = [random.permutation(self.rows[c]) for c in classes]
        parts = []
        for rows in (
            [p[:n] for p, n in zip(picks, shots, strict=True)],
            [p[n : n + q] for p, n, q in zip(picks, shots, queries, strict=True)],
        ):
            parts += [
                self.x[np.concatenate(rows)],
                torch.tensor(classes.repeat(list(map(len, rows)))),
            ]
        parts[1][np.concatenate([np.arange(n) for n in shots]) >= labelled] = -1
        return Episode.from_examples(
            *parts, class_ids=torch.tensor(classes), relations=self.relations[graph]
        )

    def predict(self, episode: Episode, transductive: bool) -> torch.Tensor:
        self.method.problem = replace(self.method.problem, transductive=transductive)
        return self.method.predict(episode)


def make_world(
    data: Dataset, graph: CategoryGraph, classes: np.ndarray, known: np.ndarray
) -> World:
    x, method = torch.from_numpy(data.x), KGProp(Problem(channels=data.x.shape[1]))
    names, known_names = ([data.classes[i] for i in ids] for ids in (classes, known))
    # One wrong graph is nearly right where similar classes are listed together; one is random.
    shuffled = np.random.default_rng(0).permutation(names).tolist()
    right, *wrong = (
        Relations.from_graph(graph, n, known_names)
        for n in (names, names[1:] + names[:1], shuffled)
    )
    rows = data.rows_of(known)
    method.fit_base(
        Examples(
            x[rows],
            torch.tensor(np.searchsorted(known, data.y[rows])),
            torch.tensor(right.among_base),
        )
    )
    members = [np.flatnonzero(data.y == c) for c in classes]
    means = torch.stack([F.normalize(x[r], dim=1).mean(0) for r in members])
    means = F.normalize(means - means.mean(0), dim=1)
    return World(members, x, method, [None, right, *wrong], (means @ means.T).numpy())


def draw(world: World, random: np.random.Generator) -> tuple[Episode, bool]:
    widest = 40 if world.x.shape[1] < 1000 else 20
    ways = min(len(world.rows), widest, random.choice([2, 3, 5, 5, 5, 10, 10, 20, 20, 40]))
    shots = np.full(ways, random.choice([1, 1, 1, 1, 2, 3, 5, 5, 10, 20 if ways < 20 else 1]))
    graph, transductive = random.choice(4, p=[0.35, 0.45, 0.08, 0.12]), random.random() < 0.6
    if random.random() < 0.12:
        shots = random.choice([1, 1, 2, 5, 20], ways)
    if graph == 1 and ways > 3 and random.random() < 0.12:
        shots[random.permutation(ways)[: ways // 4]] = 0
    style = random.choice(["even", "uneven", "few", "one class"], p=[0.25, 0.5, 0.15, 0.1])
    total = ways * random.choice([5, 15, 15, 15]) if transductive else max(60, 5 * ways)
    share = np.ones(ways) / ways if style == "even" else random.dirichlet([2] * ways)
    if transductive and style == "few":
        total = random.choice([1, 2, ways, 2 * ways])
    elif transductive and style == "one class":
        share, total = np.eye(ways)[random.integers(ways)], random.choice([5, 15, 40])
    queries = random.multinomial(total, share)
    hard, labelled = random.random() < 0.3, random.choice([1, 2, 1000], p=[0.06, 0.04, 0.9])
    return world.episode(random, ways, shots, queries, hard, graph, labelled), transductive


def tune(worlds: list[World], steps: int, rate: float) -> None:
    scalars, random = worlds[0].method.scalars, np.random.default_rng(0)
    for world in worlds:
        world.method.scalars = scalars
    optimizer = torch.optim.Adam(scalars.parameters(), rate, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, steps, pct_start=0.05, cycle_momentum=False
    )
    for _ in range(steps):
        total = 2e-4 * scalars.weight[:, 1:].square().sum()
        for number in random.choice(len(worlds), 4):
            episode, transductive = draw(worlds[number], random)
            logits = worlds[number].predict(episode, transductive)
            total = total + F.cross_entropy(logits, episode.answers) / 4
        optimizer.zero_grad()
        total.backward()
        torch.nn.utils.clip_grad_norm_(scalars.parameters(), 1.0, error_if_nonfinite=True)
        optimizer.step()
        schedule.step()
    rows = zip(scalars.names, scalars.weight.double().round(decimals=3).tolist(), strict=True)
    Path(str(DEFAULTS)).write_text(
        "{\n" + ",\n".join(f' "{n}": {json.dumps(r)}' for n, r in rows) + "\n}\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="a feature file, its graph, the next file, ...")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--rate", type=float, default=0.02)
    arguments = parser.parse_args()
    worlds = []
    for features, graph_file in zip(arguments.files[::2], arguments.files[1::2], strict=True):
        data, graph = graphfsl.load_dataset(features), CategoryGraph.load(graph_file)
        train = data.class_ids("train")
        for fold in range(FOLDS):
            worlds.append(
                make_world(data, graph, train[fold::FOLDS], np.setdiff1d(train, train[fold::FOLDS]))
            )
        worlds += [make_world(data, graph, train, train[:0])] * (FOLDS - 1)
        worlds.append(make_world(data, graph, np.setdiff1d(train, train[::12]), train[::12]))
    tune(worlds, arguments.steps, arguments.rate)


if __name__ == "__main__":
    main()
