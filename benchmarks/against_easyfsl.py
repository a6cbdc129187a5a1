"""The baselines beside EasyFSL's, on the same episodes and at EasyFSL's default settings.

Needs `pip install --no-deps easyfsl`. Both get their episodes ready-made, on the CPU.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from unittest.mock import MagicMock

import torch
import torch.nn.functional as F

import graphfsl
from benchmarks.large_episodes import clusters
from benchmarks.timing import Row, race
from graphfsl.models import make_method
from graphfsl.pipeline.scoring import episodes_per_batch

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


def compare(name: str, data: graphfsl.Dataset, protocol: graphfsl.Protocol, count: int) -> Row:
    from easyfsl import methods

    rival_name, options = SETTINGS[name]
    centre = torch.from_numpy(data.x.mean(0))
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

    sampler = graphfsl.EpisodeSampler(data, protocol)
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
    answers = torch.cat([batch.answers for batch in batches])
    scores = [100 * (torch.cat(labels[who]) == answers).float().mean() for who in reversed(labels)]
    case = f"one {protocol.ways}-way {protocol.shots}-shot episode"
    ours_took, rival_took = seconds["graphfsl"] / count, seconds["EasyFSL"] / count
    note = "{:.2f}% against {:.2f}%".format(*scores)
    return Row(name, case, ours_took, None, "EasyFSL", rival_took, None, note)


def rows(device: str, wanted: Callable[[str], object]) -> Iterator[Row]:
    if not find_spec("easyfsl"):
        logging.warning("Skipping EasyFSL. Install it with: pip install --no-deps easyfsl")
        return
    data = graphfsl.Dataset(*clusters(100, 5000), list(map(str, range(100))))
    for name in filter(wanted, SETTINGS):
        for ways, shots, count in ((5, 1, 200), (20, 5, 16), (100, 5, 2)):
            yield compare(name, data, graphfsl.Protocol(ways=ways, shots=shots), count)
