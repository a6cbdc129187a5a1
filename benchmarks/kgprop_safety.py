"""kgprop beside the cosine nearest mean and logistic regression, over many episode shapes.

Prints each gain in accuracy on the same episodes, with its paired interval, and the calibration
error. Logistic regression gets its best C for the evaluated episodes, which favours it.
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

import graphfsl
from benchmarks.tune_kgprop import World, make_world
from graphfsl.metrics.few_shot import Evaluation, ci95


def nearest_mean(episode: graphfsl.Episode) -> torch.Tensor:
    unit = F.normalize(episode.x, dim=1)
    return (unit[episode.queries] @ F.normalize(episode.labels.T @ unit, dim=1).T).argmax(1)


def logistic(episode: graphfsl.Episode, strength: float) -> torch.Tensor:
    unit, store = F.normalize(episode.x, dim=1), episode["instance"]
    # In the supports' span the solution is the same, and wide features are much cheaper.
    unit = (unit @ torch.linalg.qr(unit[~store.is_query].T).Q).numpy()
    fitted = LogisticRegression(C=strength, max_iter=300).fit(
        unit[~store.is_query], store.y[~store.is_query]
    )
    return torch.from_numpy(fitted.predict(unit[store.is_query]))


@torch.no_grad()
def row(world: World, ways: int, shots: int, queries: str, graph: int, budget: int) -> str:
    random, room = np.random.default_rng(0), min(map(len, world.rows)) - shots
    count = {"one": budget // 2, "one class": budget // 8}.get(
        queries, max(6, budget // (10 * ways))
    )
    hits: dict[object, list[float]] = {}
    outcomes = []
    for _ in range(count):
        counts = np.full(ways, min(10, room))
        if queries == "imbalanced":
            counts = random.multinomial(15 * ways, random.dirichlet([2] * ways))
        elif queries != "inductive":
            counts = np.eye(ways, dtype=int)[random.integers(ways)] * (
                1 if queries == "one" else 20
            )
        episode = world.episode(random, ways, np.full(ways, shots), counts, False, graph)
        confidence, ours = world.predict(episode, queries != "inductive").softmax(1).max(1)
        found: dict[object, torch.Tensor] = {"ours": ours, "mean": nearest_mean(episode)}
        if shots >= 5 and queries == "inductive":
            found |= {strength: logistic(episode, strength) for strength in (1, 10, 100)}
        for name, labels in found.items():
            hits.setdefault(name, []).append(
                100 * (labels == episode.answers).float().mean().item()
            )
        outcomes.append(torch.stack([episode.answers, ours, confidence]))
    truth, predicted, confidence = torch.cat(outcomes, 1).numpy()
    error = Evaluation(truth, truth, predicted, [], confidence).calibration_error
    accuracy = np.array(hits.pop("ours"))
    line = f"{ways:3}-way {shots:2}-shot {queries:10} {accuracy.mean():5.1f}  ECE {error:4.1f}"
    rivals = {"nearest mean": hits.pop("mean")} | (
        {"logistic": max(hits.values(), key=np.mean)} if hits else {}
    )
    for name, scores in rivals.items():
        line += f"  {(accuracy - scores).mean():+5.1f} ± {ci95(accuracy - scores):.1f} on {name}"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument(
        "--split", default="test", help="its train split is known, unless this is all"
    )
    parser.add_argument("--graph")
    parser.add_argument("--budget", type=int, default=2000, help="about how many queries per row")
    arguments = parser.parse_args()
    data = graphfsl.load_dataset(arguments.features)
    graph = (
        graphfsl.CategoryGraph.load(arguments.graph)
        if arguments.graph
        else graphfsl.CategoryGraph(data.classes)
    )
    classes = data.class_ids(arguments.split)
    world = make_world(data, graph, classes, np.setdiff1d(data.class_ids("train"), classes))
    shapes = [
        (w, s, q)
        for w in sorted({2, 5, min(100, len(classes))})
        for s in (1, 5, 20)
        for q in ("inductive", "imbalanced")
    ]
    for shape in [*shapes, *((5, s, q) for s in (1, 5) for q in ("one", "one class"))]:
        print(row(world, *shape, int(bool(arguments.graph)), arguments.budget), flush=True)


if __name__ == "__main__":
    main()
