"""The GNN against its dense baseline, on 384-d features at the paper's widths and depth.

Our times are whole steps of the fit loop, with sampling and graph building. The baseline gets its
tensors ready-made, for the same episodes.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.utils import to_dense_batch

from benchmarks.dense import DenseGNN
from benchmarks.timing import processor, race
from graphfsl import Dataset, EpisodeSampler, Problem, Protocol
from graphfsl.models import GNN
from graphfsl.training.hardware import has_bfloat16, make_fabric
from graphfsl.training.learner import Learner

CHANNELS, WAYS = 384, 5


@dataclass(frozen=True)
class Case:
    protocol: Protocol
    episodes: int
    training: bool = True
    transductive: bool = False
    neighbours: int = 0


CASES = {
    "train": Case(Protocol(shots=5, queries=3), 4),
    "predict": Case(Protocol(shots=5, queries=15), 4, training=False),
    "train-1-shot": Case(Protocol(shots=1, queries=15), 4),
    "predict-1-shot": Case(Protocol(shots=1, queries=15), 4, training=False),
    "ragged": Case(  # 10 to 100 nodes
        Protocol(shots=5, min_shots=1, queries=15, min_queries=1, imbalanced=True),
        8,
        transductive=True,
    ),
    "sparse": Case(Protocol(shots=5, queries=35), 2, transductive=True, neighbours=10),
}


def ours(case: Case, sampler: EpisodeSampler, precision: str) -> Callable[[int], object]:
    problem = Problem(channels=CHANNELS, ways=WAYS, transductive=case.transductive)
    method, fabric = GNN(problem, neighbours=case.neighbours), make_fabric("cpu", precision)
    learner = Learner(method, method.stages(torch.nn.Identity())[-1], fabric, seed=0)

    def draw(number: int) -> object:
        return sampler.sample(case.episodes, start=number * case.episodes)

    @torch.no_grad()
    def predict(number: int) -> object:
        with fabric.autocast():
            return method.eval().predict(draw(number))

    return (lambda number: learner.step(number, draw)) if case.training else predict


def dense(case: Case, sampler: EpisodeSampler, rounds: int) -> Callable[[int], object]:
    model = DenseGNN(CHANNELS, WAYS).train(case.training)
    optimizer, prepared = torch.optim.Adam(model.parameters()), []
    for episode in sampler.batches(rounds * case.episodes, case.episodes):
        store, nodes = episode["instance"], torch.cat([episode.x, episode.labels], 1)
        x, present = to_dense_batch(nodes, store.batch)
        prepared.append(
            (x, present, to_dense_batch(store.is_query, store.batch)[0], episode.answers)
        )

    def step(number: int) -> None:
        x, present, is_query, answers = prepared[number]
        with torch.set_grad_enabled(case.training):
            if case.transductive:
                logits = model(x, present)[is_query]
            else:
                parts = (x[mask].unflatten(0, (len(x), -1)) for mask in (~is_query, is_query))
                logits = model.per_query(*parts)
        if case.training:
            optimizer.zero_grad()
            F.cross_entropy(logits, answers).backward()
            optimizer.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    y = np.arange(64).repeat(200)
    x = np.random.default_rng(0).normal(size=(len(y), CHANNELS))
    data = Dataset(x, y, [str(number) for number in range(64)])
    precisions = ["32", "bf16"] if has_bfloat16("cpu") else ["32"]
    extras = [name for name in ("torch_scatter", "torch_sparse") if find_spec(name)]
    print(f"{processor()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    print(f"precisions in hardware: {', '.join(precisions)}; extras: {', '.join(extras) or 'none'}")
    print(f"{'case':16}{'precision':>10}{'dense ms':>10}{'ours ms':>10}{'ratio':>8}")
    for name in arguments.cases:
        case = CASES[name]
        sampler = EpisodeSampler(data, case.protocol)
        contenders = {precision: ours(case, sampler, precision) for precision in precisions}
        contenders["dense"] = dense(case, sampler, arguments.repeats + 1)
        ms = {key: 1000 * value for key, value in race(contenders, arguments.repeats).items()}
        for key in precisions:
            print(
                f"{name:16}{key:>10}{ms['dense']:10.0f}{ms[key]:10.0f}{ms['dense'] / ms[key]:7.1f}x"
            )


if __name__ == "__main__":
    main()
