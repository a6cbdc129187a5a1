"""Labelled-only, semi-supervised and active learning on Omniglot, with 1 of 5 shots labelled.

The encoder of a trained Omniglot run is frozen, and each variant trains its own head on those
features for the same number of steps. All are scored on the same episodes.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

import graphfsl
from graphfsl.training.hardware import make_fabric
from graphfsl.training.metrics import ci95
from graphfsl.training.model import EncodedRows

VARIANTS = {
    "labelled only": {"labelled_only": True},
    "semi-supervised": {},
    "random label": {"options": {"active": "random"}},
    "active, nearest": {"options": {"active": "nearest"}},
    "active, attention": {"options": {"active": "attention"}},
}
CONTROLS = {
    "semi-supervised": "labelled only",
    "active, nearest": "random label",
    "active, attention": "random label",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run trained on Omniglot")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    run = graphfsl.Run.load(arguments.run)
    images = graphfsl.load_dataset(**run.settings.data.source)
    features = EncodedRows(run.model, images, make_fabric("cpu"))(torch.arange(len(images)))
    data = replace(images, examples=features.numpy(), source=None)

    scores = {}
    for name, variant in VARIANTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "run")
            sizes = {"shots": 5, "labelled": 0.2, "queries": 2, **variant}
            graphfsl.train(
                data, method="gnn", out=out, steps=arguments.steps, validate_every=100, **sizes
            )
            result = graphfsl.evaluate(
                data, run=out, split=arguments.split, episodes=arguments.episodes
            )
        scores[name], line = result.episode_accuracies, f"{name:20}{result}"
        if name in CONTROLS:
            gain = scores[name] - scores[CONTROLS[name]]
            line += f"   {gain.mean():+.2f} ± {ci95(gain):.2f} over {CONTROLS[name]}, paired"
        print(line, flush=True)


if __name__ == "__main__":
    main()
