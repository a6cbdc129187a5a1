"""The baselines beside EasyFSL's, on the same episodes and at EasyFSL's default settings.

Needs `pip install --no-deps easyfsl`. Both get their episodes ready-made.
"""

import argparse
import sys
from dataclasses import replace
from unittest.mock import MagicMock

import torch
import torch.nn.functional as F

import graphfsl
from benchmarks.timing import processor, race
from graphfsl.models import make_method
from graphfsl.training.metrics import ci95
from graphfsl.training.scoring import episodes_per_batch

# EasyFSL imports torchvision for its backbones, which are not used here.
sys.modules |= {
    name: MagicMock() for name in ("torchvision", "torchvision.models", "torchvision.models.resnet")
}

SETTINGS = {
    "protonet": ("PrototypicalNetworks", {}),
    "simpleshot": ("PrototypicalNetworks", {}),
    "laplacianshot": ("LaplacianShot", {"rectify": False}),
    "ptmap": ("PTMAP", {"steps": 10, "centre": False}),
    "tim": ("TIM", {"steps": 50, "temperature": 10, "fit": 1, "metric": "cosine"}),
}


def compare(name: str, data: graphfsl.Dataset, ways: int, count: int) -> None:
    from easyfsl import methods

    rival_name, options = SETTINGS[name]
    centre = torch.from_numpy(data.x[data.rows_of(data.class_ids("train"))].mean(0))
    centred = name in ("simpleshot", "laplacianshot")
    scaling = {"feature_centering": centre, "feature_normalization": 2} if centred else {}
    rival = getattr(methods, rival_name)(**scaling)
    rival.rectify_prototypes = lambda query_features: None  # its formula is not the paper's
    ours = make_method(name, graphfsl.Problem(channels=len(centre), transductive=True), options)
    if centred:
        ours.normalise.fit(centre[None])
    if name == "ptmap":  # EasyFSL drops negative features and leaves scaling to the user
        data = replace(data, examples=F.normalize(torch.from_numpy(data.x).relu(), p=1).numpy())
    if name == "tim":
        data = replace(data, examples=F.normalize(torch.from_numpy(data.x)).numpy())

    protocol = graphfsl.Protocol(ways=ways)
    sampler = graphfsl.EpisodeSampler(data, protocol, split="test")
    batches = list(sampler.batches(count, episodes_per_batch(protocol, ours.instances_at_once)))
    stores = [single["instance"] for batch in batches for single in batch.to_data_list()]
    singles = [(s.x[~s.is_query], s.y[~s.is_query], s.x[s.is_query]) for s in stores]
    labels = {}

    def theirs(support: torch.Tensor, classes: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        rival.process_support_set(support, classes)
        return rival(query).argmax(1)

    contenders = {
        "EasyFSL": lambda _: labels.update(EasyFSL=[theirs(*single) for single in singles]),
        "graphfsl": lambda _: labels.update(graphfsl=[ours.predict(b).argmax(1) for b in batches]),
    }
    with torch.no_grad():
        seconds = race(contenders, 2)
    answers, line = torch.cat([batch.answers for batch in batches]), f"{name:14}"
    for who, found in labels.items():
        scores = 100 * (torch.cat(found) == answers).view(count, -1).float().mean(1).numpy()
        line += f"{who} {scores.mean():.2f} ± {ci95(scores):.2f}"
        line += f" {1000 * seconds[who] / count:6.2f} ms | "
    print(f"{line}{seconds['EasyFSL'] / seconds['graphfsl']:.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("--ways", type=int, default=5)
    parser.add_argument("--episodes", type=int, default=200)
    arguments = parser.parse_args()
    data = graphfsl.load_dataset(arguments.features)
    print(f"{processor()}, {torch.get_num_threads()} threads, {arguments.ways}-way 1-shot")
    for name in SETTINGS:
        compare(name, data, arguments.ways, arguments.episodes)


if __name__ == "__main__":
    main()
