import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.timing import peak_megabytes
from graphfsl import Episode, EpisodeSampler, InputError, Problem, Protocol, train
from graphfsl.episodes import construction
from graphfsl.kernels import search
from graphfsl.models import make_method
from graphfsl.models.few_shot import pairwise
from graphfsl.nn import label_spreading

RAGGED = Protocol(ways=4, min_ways=2, shots=3, min_shots=1, min_queries=1, imbalanced=True)


@pytest.mark.parametrize("name", ["labelprop", "laplacianshot", "kgprop"])
@torch.no_grad()
def test_the_sparse_path_equals_the_dense_one(toy, monkeypatch, name):
    method = make_method(name, Problem(channels=12, transductive=True))
    episode = EpisodeSampler(toy, RAGGED).sample(6)
    dense = method.predict(episode).softmax(1)
    monkeypatch.setattr(label_spreading, "_MOST_DENSE_NODES", 0)
    for module in (search, construction):
        monkeypatch.setattr(module, "DISTANCES_AT_ONCE", 1)
    assert_close(method.predict(episode).softmax(1), dense, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("egnn", {"neighbours": 5, "hidden_channels": 4}),
        ("gnn", {"neighbours": 5, "widths": (4,), "hidden_channels": 4}),
        ("labelprop", {"neighbours": 5}),
        *((name, {"steps": 2}) for name in ("laplacianshot", "ptmap", "tim")),
        ("kgprop", {"rounds": 1}),
    ],
)
@torch.no_grad()
def test_memory_grows_with_the_nodes_not_their_square(name, options):
    method = make_method(name, Problem(channels=16, transductive=True), options).eval()

    def peak(nodes):
        episode = Episode.from_examples(torch.randn(5, 16), torch.arange(5), torch.randn(nodes, 16))
        return peak_megabytes(lambda _: method.predict(episode))

    assert 0 < peak(8400) < 5 * peak(2100)


@pytest.mark.parametrize("name", ["gnn", "egnn"])
@torch.no_grad()
def test_inductive_queries_may_take_turns(toy, monkeypatch, name):
    method = make_method(name, Problem(channels=12), {"hidden_channels": 4}).eval()
    episode = EpisodeSampler(toy, RAGGED).sample(3)
    together = method.predict(episode)
    monkeypatch.setitem(pairwise._EDGES_AT_ONCE, "cpu", 2000)
    assert_close(method.predict(episode), together, atol=1e-4, rtol=1e-4)


def test_training_that_cannot_fit_is_refused_before_it_starts(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(construction, "capacity", lambda device: 200e6)
    given = {"method": "egnn", "transductive": True, "ways": 20, "validate_every": 0, "steps": 1}
    with pytest.raises(InputError, match=r"102,080 edges.*'neighbours': 10"):
        train(toy, out=tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()
    run = train(toy, out=tmp_path / "run", options={"neighbours": 10}, **given)
    assert run.settings.outcome.steps == 1


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("form", [np.float32, np.float16, np.asfortranarray])
def test_large_feature_files_are_mapped(toy, tmp_path, monkeypatch, save, form):
    from graphfsl import evaluate, load_dataset
    from graphfsl.data import arrays

    save(tmp_path / "f.npz", x=form(toy.x), y=toy.y, classes=toy.classes)
    loaded = evaluate(tmp_path / "f.npz", method="simpleshot", episodes=5).accuracy
    monkeypatch.setattr(arrays, "MOST_LOADED_BYTES", 100)
    monkeypatch.setattr(arrays, "_BYTES_AT_ONCE", 1000)
    x = load_dataset(tmp_path / "f.npz").x
    assert isinstance(x.base, np.memmap) and np.array_equal(x, form(toy.x))
    assert evaluate(tmp_path / "f.npz", method="simpleshot", episodes=5).accuracy == loaded

    content = bytearray((tmp_path / "f.npz").read_bytes())
    content[5000] ^= 1
    (tmp_path / "f.npz").write_bytes(content)
    monkeypatch.setenv("GRAPHFSL_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"x in .*f\.npz"):
        _ = load_dataset(tmp_path / "f.npz").x


def test_very_many_known_examples_are_thinned_in_every_class(toy, tmp_path, monkeypatch):
    from graphfsl.models import KGProp
    from graphfsl.pipeline import base_classes as known

    seen = []
    monkeypatch.setattr(known, "_MOST_VALUES", 40 * 6 * 12)
    monkeypatch.setattr(
        KGProp, "fit_base", lambda self, examples: seen.append(examples.y.bincount())
    )
    train(toy, method="kgprop", out=tmp_path, steps=0, validate_every=0)
    assert seen[0].tolist() == [6] * 40
