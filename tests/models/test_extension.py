"""Other people's layers and loops."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.loader import DataLoader

import graphfsl
from graphfsl.episodes import LABELLED, NEAR, Complete
from graphfsl.models import registry
from graphfsl.nn.metric import prototype_logits
from graphfsl.testing import check_method

EXAMPLE = Path(__file__).parents[2] / "examples" / "new_layer.py"


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(graphfsl.methods()))


def test_the_suite_lists_what_a_method_breaks():
    @graphfsl.register("peeking")
    class Peeking(graphfsl.Method):
        def forward(self, episode):
            return prototype_logits(episode.x * episode.x.std(0), episode)

    with pytest.raises(AssertionError, match=r"(?s)batched_equals_single.*ignores_other_queries"):
        check_method("peeking")


def test_a_plugin_file_from_the_command_line(cli, toy_file, tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 30
    run, plugin = tmp_path / "run", ("--plugin", EXAMPLE)
    cli("train", toy_file, "--method", "gated", "--steps", 2, "--out", run, *plugin)
    del registry._METHODS["gated"]
    assert "--plugin" in cli.error("evaluate", "--run", run)
    assert cli.json("evaluate", "--run", run, "--episodes", 20, *plugin)["accuracy"] > 70
    assert "gated" in cli.json("methods", *plugin)["methods"]
    assert "the plugin nowhere.py" in cli.error("methods", "--plugin", "nowhere.py")


def test_entry_points(toy_file, tmp_path):
    (tmp_path / "theirs.py").write_text(EXAMPLE.read_text().replace("@graphfsl.register", "# "))
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    points = "[graphfsl.methods]\nmine = theirs:Gated\nbroken = absent:X\ngnn = theirs:Gated\n"
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text(points)
    command = f"train {toy_file} --method mine --steps 1 --validate-every 0 --out run --json"
    finished = subprocess.run(
        [sys.executable, "-m", "graphfsl", *command.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert json.loads(finished.stdout)["steps"] == 1
    assert "broken (absent:X) cannot load" in finished.stderr and "gnn, whose" in finished.stderr


@pytest.mark.parametrize("key", ["method", "encoder"])
@pytest.mark.parametrize("name", ["trap", "trap:Trap", "trap.Trap", "trap.py"])
def test_a_run_cannot_bring_in_code(toy, tmp_path, monkeypatch, key, name):
    run = graphfsl.train(toy, method="protonet", out=tmp_path / "run", validate_every=0).folder
    (run / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    monkeypatch.syspath_prepend(run)
    monkeypatch.chdir(run)
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {key: name}))
    with pytest.raises(graphfsl.InputError, match="Unknown"):
        graphfsl.Run.load(run)
    assert not (tmp_path / "sprung").exists()


def test_pygs_loader_workers_and_transforms(toy):
    protocol = graphfsl.Protocol(shots=3, min_shots=1, queries=2, imbalanced=True)
    transform = T.Compose([Complete(), T.AddSelfLoops(), T.ToUndirected()])
    sampler = graphfsl.EpisodeSampler(toy, protocol, transform=transform)
    plain = graphfsl.EpisodeSampler(toy, protocol).sample(3)
    batch = next(iter(DataLoader(sampler.first(6), batch_size=3, num_workers=1)))
    assert batch[NEAR].num_edges == sum(shape.instances**2 for shape in plain.shapes)
    assert batch["category", "rev_labelled", "instance"].num_edges == plain[LABELLED].num_edges
    assert torch.equal(prototype_logits(batch.x, batch), prototype_logits(plain.x, plain))
