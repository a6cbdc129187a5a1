"""Two real processes, started by torchrun and as srun would."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import graphfsl
from knowledge.common.launch import Launch, current_launch

JOB = """
import atexit, json, os, sys
from pathlib import Path
import torch

@atexit.register  # runs last, and gloo would abort now and then with a group still there
def check_exit():
    if torch.distributed.is_initialized():
        os._exit(3)

import graphfsl.testing
from graphfsl.training import few_shot_data

features, images, encoder, out = sys.argv[1:]
rank, drawn, written, real_replace = int(os.environ["RANK"]), [], [], Path.replace
Path.replace = lambda self, target: written.append(str(target)) or real_replace(self, target)
few_shot_data._VALIDATION_EPISODES = 10

@graphfsl.register("watched")
class Watched(graphfsl.methods()["gnn"]):
    def loss(self, episode):
        drawn.append(episode["instance"].row.tolist())
        return super().loss(episode)

given = {"options": {"widths": (8,), "dropout": 0.2}, "ways": 3, "batch": 2, "validate_every": 4}
whole = graphfsl.train(features, method="watched", out=f"{out}/whole", steps=9, **given)
report = {"drawn": drawn, "weights": [v.sum().item() for v in whole.model.state_dict().values()]}
graphfsl.train(features, method="gnn", out=f"{out}/parts", steps=5, **given)
graphfsl.train(out=f"{out}/parts", steps=9, resume=True)
timed = graphfsl.train(features, method="gnn", out=f"{out}/timed", minutes=0.005, **given)
report["timed"] = timed.settings.outcome.steps
for count in (1, 11):
    result = graphfsl.evaluate(run=f"{out}/parts", episodes=count, batch=2)
    report[count] = [result.predicted.tolist(), result.confidence.tolist()]

@graphfsl.register("rounded")
class Rounded(graphfsl.methods()["eszsl"]):
    def solve(self, known):
        super().solve(known)
        self.weight += rank  # as if each device rounded in its own way

toy = graphfsl.testing.toy_dataset()
graph = graphfsl.testing.toy_graph(toy)
solved = graphfsl.train(toy, method="rounded", graph=graph, out=f"{out}/solved")
report["weights"].append(solved.model.method.weight.sum().item())
graphfsl.embed(images, encoder=encoder, out=f"{out}/features.npz", precision="32")
try:
    graphfsl.evaluate(features, method="simpleshot", seed=rank)
except graphfsl.InputError as error:
    report["refusal"] = str(error)
if rank == 0:  # the estimator never waits for the others
    fitted = graphfsl.FewShotClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
    report["alone"] = fitted.predict([[2, 0]])[0]
Path(out, f"{rank}.json").write_text(json.dumps(report | {"written": written}))
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_torchrun(toy_file, make_images, tiny_encoder, tmp_path, monkeypatch):
    images, script = make_images({"a": 3, "b": 4}), tmp_path / "job.py"
    script.write_text(JOB)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    arguments = [script, toy_file, images, tiny_encoder, tmp_path]
    subprocess.run([*launcher, *arguments], check=True, timeout=240)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))

    assert len({tuple(rows) for rows in first["drawn"] + second["drawn"]}) == 18
    assert first["weights"] == second["weights"] and first["timed"] == second["timed"] > 0
    assert first["written"] and not second["written"]
    for name in ("weights.safetensors", "checkpoint.safetensors"):
        whole, parts = (load_file(tmp_path / run / name) for run in ("whole", "parts"))
        assert_close(whole, parts, atol=0, rtol=0)
    for count in (1, 11):
        alone = graphfsl.evaluate(run=tmp_path / "parts", episodes=count, batch=2)
        assert first[str(count)] == second[str(count)]
        assert first[str(count)][0] == alone.predicted.tolist()
        assert first[str(count)][1] == pytest.approx(alone.confidence.tolist(), abs=1e-5)
    monkeypatch.setenv("GRAPHFSL_CACHE", str(tmp_path / "empty"))
    expected = graphfsl.embed(images, encoder=tiny_encoder, precision="32").x
    np.testing.assert_allclose(np.load(tmp_path / "features.npz")["x"], expected, atol=1e-4)
    assert "different data or options" in first["refusal"] and first["alone"] == "a"


def test_srun_on_two_machines_prints_once(toy_file, cli):
    command = ["evaluate", str(toy_file), "--method", "simpleshot", "--episodes", "90"]
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "SLURM_LOCALID": "0"}
    job |= {f"SLURM_{name}": "2" for name in ("NTASKS", "STEP_NUM_TASKS", "STEP_NUM_NODES")}
    job["SLURM_NTASKS_PER_NODE"] = "1"
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "graphfsl", *command, "--json"],
            env=os.environ | job | {"SLURM_PROCID": rank, "SLURM_NODEID": rank},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    first, second = (process.communicate(timeout=120)[0] for process in processes)
    assert json.loads(first)["accuracy"] == cli.json(*command)["accuracy"] and not second
    assert [process.returncode for process in processes] == [0, 0]


def test_a_batch_script_without_srun_runs_alone(toy, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert current_launch() == Launch()
    assert graphfsl.evaluate(toy, method="simpleshot", episodes=3).accuracy > 50
