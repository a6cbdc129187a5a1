"""Every method keeps its tensors on one device: a real GPU, or else a pretended one."""

import warnings

import numpy as np
import pytest
import torch
from lightning_fabric import Fabric

import graphfsl
from graphfsl import FewShotClassifier, evaluate, train
from graphfsl.kernels import devices
from graphfsl.models.few_shot import pairwise
from graphfsl.runtime import cuda_graph
from graphfsl.runtime import fabric as hardware
from graphfsl.testing import toy_graph
from graphfsl.training import few_shot_data
from tests.training.pretend_gpu import GPU, PretendGPU

METHODS = {name: kind.traits for name, kind in graphfsl.methods().items()}
FEW_SHOT = [
    (name, transductive)
    for name, traits in METHODS.items()
    for transductive, can in ((False, traits.inductive), (True, traits.transductive))
    if can and "few-shot" in traits.tasks
]
ZERO_SHOT = [name for name, traits in METHODS.items() if "zero-shot" in traits.tasks]
SMALL = {"tim": {"steps": 3}, "gnn": {"widths": (8,)}, "dpgn": {"generations": 2}}


@pytest.fixture
def gpu(monkeypatch):
    """Gives the options for the GPU and for the CPU."""
    monkeypatch.setattr(few_shot_data, "_VALIDATION_EPISODES", 2)
    options = [{"device": device, "precision": "32"} for device in ("cuda", "cpu")]
    if torch.cuda.is_available():
        yield options
        return

    class Pretending(Fabric):
        def __init__(self, accelerator, devices, **others):
            super().__init__(accelerator="cpu", devices=1, **others)
            self.pretends = accelerator == "cuda"

        @property
        def device(self):
            return GPU if self.pretends else super().device

    fork_rng = torch.random.fork_rng
    monkeypatch.setattr(hardware, "Fabric", Pretending)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.cuda, "default_generators", [torch.Generator()])
    monkeypatch.setattr(torch.random, "fork_rng", lambda gpus: fork_rng([]))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: Properties)
    monkeypatch.delitem(cuda_graph.RECORDERS, "cuda")
    with PretendGPU(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*CUDA is not available")
        yield options
    devices.capacity.cache_clear()
    devices._constant.cache_clear()


class Properties:
    total_memory = 10**10


def test_mixed_devices_are_noticed(gpu):
    there, here = torch.arange(3, device="cuda"), torch.arange(3)
    assert (there[here] + here[0]).device.type == "cuda" and there.cpu().numpy().sum() == 3
    for mistake in (
        lambda: here[there],
        lambda: there + here,
        lambda: torch.cat([there.float()[:2], torch.zeros(1)]),
        lambda: there.index_select(0, here),
        lambda: np.asarray(there),
    ):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


@pytest.mark.parametrize(("name", "transductive"), FEW_SHOT)
def test_few_shot_methods(gpu, toy, tmp_path, monkeypatch, name, transductive):
    on_gpu, on_cpu = gpu
    sizes = {"ways": 3, "shots": 2, "queries": 3, "transductive": transductive}
    given = {"method": name, "options": SMALL.get(name), "graph": toy_graph(toy), "steps": 2}
    run = train(toy, task="few-shot", out=tmp_path, **given, **sizes, **on_gpu)
    ragged = {} if METHODS[name].fixed_shots else {"shots": 3, "min_shots": 1, "labelled": 0.7}
    for most_edges, protocol in ((10**6, {}), (100, {}), (100, ragged)):  # whole, then in parts
        monkeypatch.setattr(pairwise, "_EDGES_AT_ONCE", dict.fromkeys(("cpu", "cuda"), most_edges))
        found, expected = (
            evaluate(toy, run=run, episodes=14, batch=2, **sizes | protocol, **options)
            for options in (on_gpu, on_cpu)
        )
        assert np.median(np.abs(found.confidence - expected.confidence)) < 1e-3

    rows = np.concatenate([np.flatnonzero(toy.y == label)[:2] for label in (50, 51, 52)])
    classifier = FewShotClassifier(run=run, transductive=transductive, unknown_label="?", **on_gpu)
    classifier.fit(toy.x[rows], np.array(toy.classes)[toy.y[rows]]).save(tmp_path / "classifier")
    loaded = FewShotClassifier.load(tmp_path / "classifier", device="cuda")
    assert (loaded.predict(toy.x[:9]) == classifier.predict(toy.x[:9])).all()
    assert len(loaded.worth_labelling(toy.x[:9], 2)) == 2 and not loaded.mislabelled()


@pytest.mark.parametrize("name", ZERO_SHOT)
def test_zero_shot_methods(gpu, toy, tmp_path, name):
    run = train(
        toy, method=name, task="zero-shot", graph=toy_graph(toy), out=tmp_path, steps=8, **gpu[0]
    )
    found, expected = (evaluate(toy, run=run, **options) for options in gpu)
    assert found.margin == pytest.approx(expected.margin, abs=0.02)
    assert len(graphfsl.ZeroShotClassifier(run, **gpu[0]).predict(toy.x[:3])) == 3


@pytest.mark.parametrize(
    "options", [{"active": "random"}, {"active": "nearest"}, {"neighbours": 3}], ids=str
)
def test_active_and_sparse_graphs(gpu, toy, tmp_path, options):
    sizes = {"shots": 3, "labelled": 0.4, "transductive": "neighbours" in options}
    run = train(
        toy, method="gnn", options=options | SMALL["gnn"], out=tmp_path, steps=2, **sizes, **gpu[0]
    )
    assert evaluate(toy, run=run, episodes=4, **gpu[0]).accuracy > 50


def test_images(gpu, make_images, tiny_encoder, tmp_path):
    photos, sizes = make_images({f"c{i}": 4 for i in range(6)}), {"ways": 2, "queries": 2}
    run = train(
        photos, method="protonet", augment=True, steps=2, out=tmp_path / "r", **sizes, **gpu[0]
    )
    assert evaluate(run=run, episodes=4, **gpu[0]).accuracy > 50
    found, expected = (graphfsl.embed(photos, encoder=tiny_encoder, **options).x for options in gpu)
    assert found == pytest.approx(expected, abs=0.02)
