"""Episodes of very many nodes. Each contender runs in a process of its own, to show its memory."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.timing import Row, in_own_process

CLASSES, SHOTS, QUERIES, CHANNELS = 1000, 5, 50_000, 384


def clusters(classes: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Supports and then queries of overlapping classes, in families of ten."""
    random = np.random.default_rng(0)
    families = random.standard_normal((classes // 10 + 1, CHANNELS), np.float32)
    means = families[np.arange(classes) // 10] + 0.7 * random.standard_normal((classes, CHANNELS))
    y = np.r_[np.arange(classes).repeat(SHOTS), random.integers(classes, size=queries)]
    x = 2.8 * random.standard_normal((len(y), CHANNELS), np.float32) + means.astype(np.float32)[y]
    return x / np.linalg.norm(x, axis=1, keepdims=True), y


def label_many(method: str, device: str) -> tuple[float, float]:
    """Seconds and accuracy."""
    (x, y), known = clusters(CLASSES, QUERIES), CLASSES * SHOTS
    if method == "LabelSpreading":
        from sklearn.semi_supervised import LabelSpreading

        start, hidden = time.perf_counter(), np.where(np.arange(len(y)) < known, y, -1)
        found = (
            LabelSpreading("knn", n_neighbors=10, n_jobs=-1).fit(x, hidden).transduction_[known:]
        )
    else:
        from graphfsl import FewShotClassifier

        start, model = (
            time.perf_counter(),
            FewShotClassifier(method, transductive=True, device=device),
        )
        found = model.fit(x[:known], y[:known]).predict(x[known:])
    return time.perf_counter() - start, 100 * (found == y[known:]).mean()


def top_k_egnn(nodes: int, device: str) -> tuple[float, float]:
    """Seconds, and the peak of tensor memory."""
    import torch

    from benchmarks.timing import peak_megabytes, race
    from graphfsl import Episode, Problem
    from graphfsl.models import make_method

    x, y = (torch.from_numpy(values).to(device) for values in clusters(5, nodes - 5 * SHOTS))
    episode = Episode.from_examples(x[: 5 * SHOTS], y[: 5 * SHOTS], x[5 * SHOTS :])
    problem = Problem(channels=CHANNELS, transductive=True)
    method = make_method("egnn", problem, {"neighbours": 10}).to(device).eval()
    with torch.no_grad():
        contender = {"egnn": lambda _: method.predict(episode)}
        return race(contender, 1)["egnn"], peak_megabytes(contender["egnn"])


def rows(device: str, wanted: Callable[[str], object]) -> Iterator[Row]:
    case = f"{QUERIES:,} queries, {CLASSES:,} classes"
    if wanted(f"kgprop {case}"):
        (rival, accuracy), rival_memory = in_own_process(label_many, "LabelSpreading", device)
        (seconds, ours), memory = in_own_process(label_many, "kgprop", device)
        from graphfsl.runtime.fabric import make_fabric, precision_of

        case += f", {precision_of(make_fabric(device))}"
        note = f"{ours:.1f}% against {accuracy:.1f}%"
        yield Row("kgprop", case, seconds, memory, "LabelSpreading", rival, rival_memory, note)
    for nodes in (500, 5000, 50_000):
        if wanted(f"egnn {(case := f'predict {nodes:,} nodes, 10 neighbours')}"):
            yield Row("egnn", case, *top_k_egnn(nodes, device))
