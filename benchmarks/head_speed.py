"""The learned heads against their dense baselines, on 384-d features at the papers' widths.

Our times are whole steps of the trainer, with sampling and graph building. The baseline gets its
tensors ready-made, for the same episodes. CMGNN's baseline is its host's, without the extra nodes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.utils import to_dense_batch

from benchmarks.dense import DenseDPGN, DenseEGNN, DenseGNN
from benchmarks.timing import Row, peak_megabytes, race
from graphfsl import CategoryGraph, Dataset, EpisodeSampler, Protocol
from graphfsl.kernels.compiling import compiling
from graphfsl.pipeline import Inputs, Pipeline
from graphfsl.pipeline.rows import Rows
from graphfsl.runtime.cuda_graph import CUDAGraph
from graphfsl.runtime.fabric import has_bfloat16, make_fabric
from graphfsl.training.optimiser_step import OptimiserStep

CHANNELS, VECTOR_CHANNELS, CLASSES = 384, 300, 100
GPU_WARM_UP = 50  # steps, after which they are compiled and recorded
Contender = Callable[[int], object]


@dataclass(frozen=True)
class Case:
    method: str
    training: bool
    protocol: Protocol
    episodes: int = 4
    transductive: bool = True
    neighbours: int = 0

    def __str__(self) -> str:
        sizes = self.protocol
        text = f"{'train' if self.training else 'predict'} {self.episodes} x {sizes.ways}-way "
        text += "ragged" if sizes.min_queries else f"{sizes.shots}-shot, {sizes.queries} q"
        text += f", {self.neighbours} neighbours" * bool(self.neighbours)
        return text + ", transductive" * (self.transductive and self.method == "gnn")


def cases() -> Iterator[Case]:
    for method in ("gnn", "egnn", "dpgn", "cmgnn"):
        shapes = [(5, 5, 15, 4)]
        if method != "cmgnn":
            shapes += [(5, 1, 15, 4), (5, 4, 12, 6), (10, 3, 8, 3), (20, 1, 5, 2)]
        for ways, shots, queries, episodes in shapes:
            for training in (True, False):
                few = 3 if training and method == "gnn" and ways * shots > 5 else queries
                sizes = Protocol(ways=ways, shots=shots, queries=few)
                yield Case(method, training, sizes, episodes, method != "gnn")
        if method in ("egnn", "dpgn"):  # what `train` draws by default, against padding
            yield Case(method, True, Protocol(min_queries=1, imbalanced=True), 2)
        if method != "cmgnn":
            yield Case(method, False, Protocol(ways=100, shots=5, queries=1), 1)
    yield Case("gnn", True, Protocol(shots=5, min_shots=1, min_queries=1, imbalanced=True), 8)
    yield Case("gnn", True, Protocol(shots=5, queries=35), 2, neighbours=10)


def ours(
    case: Case, sampler: EpisodeSampler, device: str, precision: str, warm_up: int
) -> Contender:
    sizes = {"ways": case.protocol.ways, "shots": case.protocol.shots, "seed": 0}
    sizes |= {"transductive": case.transductive, "vector_channels": VECTOR_CHANNELS}
    fabric, options = make_fabric(device, precision), {"neighbours": case.neighbours}
    inputs = Inputs("identity", None, None, fabric)
    model = Pipeline(case.method, options, inputs, (CHANNELS,), **sizes).to(fabric.device)
    method = model.method
    optimiser = OptimiserStep(model, method.stages(model.encoder)[-1], 0, lambda batch: batch)

    def classify(episode: object) -> torch.Tensor:
        with fabric.autocast():
            return method.predict(episode)

    replay = CUDAGraph(classify, fabric.device, method.replayable)
    model.train(case.training)

    def run(number: int) -> object:
        with compiling(warm_up > 0), torch.set_grad_enabled(case.training):
            if case.training:
                return optimiser.step(warm_up + number, lambda n: draw(case, sampler, n - warm_up))
            return replay(draw(case, sampler, number))

    for _ in range(warm_up):
        run(0)
    return run


def draw(case: Case, sampler: EpisodeSampler, number: int) -> object:
    return sampler.sample(case.episodes, start=number * case.episodes)


def dense(case: Case, sampler: EpisodeSampler, rounds: int, compiled: bool = False) -> Contender:
    ways, prepared = case.protocol.ways, []
    for episode in sampler.batches(rounds * case.episodes, case.episodes):
        store = episode["instance"]
        x, present = to_dense_batch(torch.cat([episode.x, episode.labels], 1), store.batch)
        is_query = to_dense_batch(store.is_query, store.batch)[0]
        prepared.append((x, present, is_query.flatten().nonzero()[:, 0], episode.answers))
    supports = ways * case.protocol.shots
    heads = {"gnn": partial(DenseGNN, ways=ways), "dpgn": partial(DenseDPGN, supports=supports)}
    model = heads.get(case.method, DenseEGNN)(CHANNELS).to(x.device).train(case.training)
    optimizer = torch.optim.Adam(model.parameters())

    def logits(x: torch.Tensor, present: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
        if not case.transductive:
            return model.per_query(x[:, :supports], x[:, supports:])
        out = model(x, present) if case.method == "gnn" else model(*x.split(CHANNELS, 2))
        return out.flatten(0, 1)[queries]

    forward = torch.compile(logits) if compiled else logits

    def step(number: int) -> None:
        *inputs, answers = prepared[number]
        with (
            torch.set_grad_enabled(case.training),
            torch.autocast(x.device.type, torch.bfloat16, compiled),
        ):
            found = forward(*inputs)
        if case.training:
            optimizer.zero_grad()
            F.cross_entropy(found.float(), answers).backward()
            optimizer.step()

    return step


def rows(device: str, wanted: Callable[[str], bool]) -> Iterator[Row]:
    random, y = np.random.default_rng(0), np.arange(CLASSES).repeat(100)
    data = Dataset(random.normal(size=(len(y), CHANNELS)), y, list(map(str, range(CLASSES))))
    graph = CategoryGraph(data.classes).with_vectors(
        "words", random.normal(size=(CLASSES, VECTOR_CHANNELS))
    )
    examples = Rows(data, make_fabric(device).device, resident=True)
    for case in filter(lambda case: wanted(f"{case.method} {case}"), cases()):
        torch._dynamo.reset()
        repeats = 30 if device != "cpu" else 1 if case.protocol.ways > 50 else 5
        knowledge = graph if case.method == "cmgnn" else None
        sampler = EpisodeSampler(data, case.protocol, graph=knowledge).encoded_by(examples)
        precisions = ["32", "bf16"] if has_bfloat16(examples.device.type) else ["32"]
        make = partial(ours, case, sampler, device)
        contenders = {key: make(key, GPU_WARM_UP * (device != "cpu")) for key in precisions}
        rivals = {"dense": dense(case, sampler, repeats + 1)}
        if device != "cpu" and not case.protocol.min_queries:
            rivals["dense, compiled bf16"] = dense(case, sampler, repeats + 1, compiled=True)
        seconds = race(contenders | rivals | {"sampling": partial(draw, case, sampler)}, repeats)
        if device != "cpu":  # a replay allocates nothing, so it would not show its memory
            contenders = {key: make(key, 0) for key in precisions}
        memory = {key: peak_megabytes(one) for key, one in (contenders | rivals).items()}
        for key in precisions:
            note = f"sampling {seconds['sampling'] / seconds[key]:.0%}"
            for rival in rivals:
                theirs = (rival, seconds[rival], memory[rival])
                yield Row(case.method, f"{case}, {key}", seconds[key], memory[key], *theirs, note)
