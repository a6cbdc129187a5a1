"""The zero-shot methods and their ablations, each with default options unless its row says so.

The first seed of TGG is also tested with real shots of the unseen classes, and that of DUS draws
its latents. Every method draws its seen-unseen curve.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

import graphfsl
from benchmarks.trials import remembered, trained
from graphfsl import Dataset, Run
from graphfsl.data.zero_shot import is_test_row

METHODS = ("eszsl", "dgp", "clswgan", "kgprop", "tgg", "dus")
ABLATIONS = {
    "tgg, no aggregation": {"aggregation": False},
    "tgg, mean for attention": {"aggregator": "mean"},
    "tgg, no GCN": {"gcn": False},
    "tgg, no regulariser": {"regulariser": 0},
    "tgg, no dual loss": {"dual": 0},
    "tgg, no metric start": {"metric_start": False},
    "dus, no classification": {"classification": 0},
    "dus, no cross-reconstruction": {"cross_reconstruction": 0},
    "dus, no Wasserstein": {"alignment": 0},
    "dus, no stage 2": {"fictitious": False},
    "dus, gate as published": {"contrast": 0},
}
COLUMNS = ("zsl", "unseen", "seen", "harmonic", "ausuc", "gate_auroc", "softmax_auroc", "seconds")


@torch.no_grad()
def plot_latents(run: Run, data: Dataset, path: Path) -> None:
    method, rows = run.model.method, np.flatnonzero(is_test_row(data, run.settings.data.split_seed))
    rows = np.random.default_rng(0).permutation(rows)[:1500]
    x, unseen = torch.from_numpy(data.x[rows]), np.isin(data.y[rows], data.class_ids("test"))
    points, gate = TSNE(random_state=0).fit_transform(method.latents(x).numpy()), method.gate(x)
    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, part in (("seen", ~unseen), ("unseen", unseen)):
        left.scatter(*points[part].T, s=6, label=name)
        right.hist(gate[part], 40, alpha=0.6, density=True, label=name)
    right.axvline(float(run.model.decision.threshold), color="black", label="threshold")
    left.set(title="Latents of test examples (t-SNE)", xticks=[], yticks=[])
    right.set(title="The gate's score", yticks=[])
    right.legend()
    figure.savefig(path, dpi=80)


def measure(data: Dataset, name: str, seed: int, arguments: argparse.Namespace) -> dict:
    settings = {"method": name.partition(",")[0], "options": ABLATIONS.get(name)}
    settings |= {"seed": seed, "split_seed": seed}
    with trained(data, task="zero-shot", graph=arguments.graph, **settings) as run:
        result = graphfsl.evaluate(data, run=run)
        row = result.scores | {"seconds": run.settings.outcome.seconds}
        if seed == 0 and name in METHODS:
            result.plot(arguments.out / f"{name}.png")
        if seed == 0 and name == "dus":
            plot_latents(run, data, arguments.out / "dus-latents.png")
        if seed == 0 and name == "tgg":
            sizes = {"ways": len(data.class_ids("test")), "episodes": 20}
            for shots in (1, 3):
                ours = graphfsl.evaluate(data, run=run, shots=shots, **sizes)
                plain = graphfsl.evaluate(data, method="simpleshot", shots=shots, **sizes)
                row[f"{sizes['ways']}-way {shots}-shot"] = f"tgg {ours}, simpleshot {plain}"
        return row


def cell(values: list[float]) -> str:
    """The mean, and the standard deviation over seeds."""
    spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{spread}" if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("--graph", help="default: that of the data's attributes")
    parser.add_argument("--out", type=Path, required=True, help="a folder; finished runs are kept")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--rows", nargs="+", choices=[*METHODS, *ABLATIONS], default=METHODS)
    parser.add_argument("--ablations", action="store_true", help="add all their rows")
    arguments = parser.parse_args()
    data, notes = graphfsl.load_dataset(arguments.features), {}
    print("| Method |", " | ".join(COLUMNS), "|")
    for name in [*arguments.rows, *(ABLATIONS if arguments.ablations else ())]:
        rows = [
            remembered(
                arguments.out / f"{name} {n}.json", partial(measure, data, name, n, arguments)
            )
            for n in range(arguments.seeds)
        ]
        cells = (cell([row[column] for row in rows if column in row]) for column in COLUMNS)
        print("|", " | ".join([name, *cells]), "|", flush=True)
        notes |= {key: value for key, value in rows[0].items() if isinstance(value, str)}
    for protocol, scores in notes.items():
        print(f"{protocol}: {scores}")


if __name__ == "__main__":
    main()
