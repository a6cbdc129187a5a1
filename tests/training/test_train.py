import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from graphfsl import InputError, Method, Run, evaluate, train
from graphfsl.models import ClosedForm, Episodic, MiniBatch, Update, registry
from graphfsl.nn.metric import prototype_logits
from graphfsl.training import few_shot_data

SMALL = {"method": "gnn", "options": {"widths": (8, 8), "dropout": 0.2}, "ways": 3, "batch": 2}


@pytest.fixture(autouse=True)
def short_validation(monkeypatch):
    monkeypatch.setattr(few_shot_data, "_VALIDATION_EPISODES", 10)


def assert_same_weights(first, second, name="weights.safetensors"):
    torch.testing.assert_close(load_file(first / name), load_file(second / name), atol=0, rtol=0)


def log_of(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if key != "seconds"} for line in lines]


def test_the_run_folder(toy, tmp_path):
    state = torch.get_rng_state()
    run = train(toy, out=tmp_path / "run", steps=12, validate_every=5, **SMALL)
    assert torch.equal(state, torch.get_rng_state())
    files = {
        "run.json",
        "weights.safetensors",
        "checkpoint.safetensors",
        "metrics.jsonl",
        "curve.png",
    }
    assert {path.name for path in run.folder.iterdir()} == files
    checks = {
        line["step"]: line["val_accuracy"] for line in log_of(run.folder) if "loss" not in line
    }
    assert list(checks) == [0, 5, 10, 12]
    outcome = Run.load(run.folder).settings.outcome
    assert outcome.finished and outcome.steps == 12
    assert outcome.val_accuracy == checks[outcome.best_step] == max(checks.values())
    again = evaluate(toy, run=run, split="val", episodes=10, queries=3)
    assert again.accuracy == pytest.approx(outcome.val_accuracy)


@pytest.mark.parametrize("method", ["gnn", "simpleshot", "protonet"])
def test_resuming_equals_one_longer_run(make_images, tmp_path, method):
    images = make_images({f"c{i}": 5 for i in range(12)})
    options = SMALL["options"] if method == "gnn" else {}
    settings = {"method": method, "options": options, "ways": 2, "queries": 2, "batch": 2}
    train(images, out=tmp_path / "whole", steps=13, validate_every=4, **settings)
    train(images, out=tmp_path / "parts", steps=6, validate_every=4, **settings)
    train(out=tmp_path / "parts", steps=13, resume=True)
    for name in ("weights.safetensors", "checkpoint.safetensors"):
        assert_same_weights(tmp_path / "whole", tmp_path / "parts", name)
    assert log_of(tmp_path / "whole") == log_of(tmp_path / "parts")


def test_a_failure_at_any_write_leaves_a_run_that_resumes(toy, tmp_path, monkeypatch):
    settings = {"steps": 4, "validate_every": 2, **SMALL}
    monkeypatch.setattr("graphfsl.training.trainer.draw_curve", lambda *arguments: None)
    real_replace, writes, fail_at = Path.replace, 0, None

    def replace_or_die(*arguments):
        nonlocal writes
        writes += 1
        if writes == fail_at:
            raise KeyboardInterrupt
        return real_replace(*arguments)

    monkeypatch.setattr(Path, "replace", replace_or_die)
    train(toy, out=tmp_path / "whole", **settings)
    for fail_at in range(1, writes + 1):
        writes, out = 0, tmp_path / str(fail_at)
        with pytest.raises(KeyboardInterrupt):
            train(toy, out=out, **settings)
        assert not out.exists() or Run.load(out)
        train(toy, out=out, resume=True, **settings)
        assert_same_weights(tmp_path / "whole", out)
        assert_same_weights(tmp_path / "whole", out, "checkpoint.safetensors")


def test_a_killed_process_resumes_to_the_same_result(toy_file, tmp_path, monkeypatch):
    monkeypatch.undo()
    killed = tmp_path / "killed"
    command = f"train {toy_file} --method gnn --set widths=8 --validate-every 5 --patience 0"
    with subprocess.Popen(
        [sys.executable, "-m", "graphfsl", *command.split(), "--steps", "9999", "--out", killed]
    ) as process:
        while not (killed / "checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    steps = Run.load(killed).settings.outcome.steps + 12
    train(out=killed, resume=True, steps=steps)
    settings = {"options": {"widths": [8]}, "validate_every": 5, "patience": 0}
    train(toy_file, method="gnn", out=tmp_path / "whole", steps=steps, **settings)
    assert_same_weights(tmp_path / "whole", killed, "checkpoint.safetensors")


def test_nothing_is_overwritten_unasked(toy, tmp_path):
    train(toy, out=tmp_path / "run", steps=1, **SMALL)
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    with pytest.raises(InputError, match="already holds a run"):
        train(toy, out=tmp_path / "run", steps=1, **SMALL)
    with pytest.raises(InputError, match="not an empty folder"):
        train(toy, out=tmp_path, resume=True, **SMALL)
    for change in ({"ways": 4}, {"seed": 1}, {"options": {"dropout": 0}}, {"method": "protonet"}):
        with pytest.raises(InputError, match="cannot resume with"):
            train(toy, out=tmp_path / "run", resume=True, **change)
    with pytest.raises(InputError, match="not what"):
        train(replace(toy, examples=toy.x + 1), out=tmp_path / "run", resume=True)
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}


def test_resuming_needs_the_checkpoint_and_not_the_weights(toy, tmp_path):
    folder = train(toy, out=tmp_path / "run", steps=1, **SMALL).folder
    (folder / "weights.safetensors").unlink()
    assert train(toy, out=folder, resume=True, steps=2).summary()["steps"] == 2
    (folder / "checkpoint.safetensors").unlink()
    with pytest.raises(InputError, match="lost its checkpoint"):
        train(toy, out=folder, resume=True, steps=3)


def test_test_classes_never_shape_the_model(toy, tmp_path):
    noisy = toy.x.copy()
    noisy[toy.rows_of(toy.class_ids("test"))] = 9
    for name, data in (("real", toy), ("noisy", replace(toy, examples=noisy))):
        train(data, out=tmp_path / name, steps=6, validate_every=3, known=data, **SMALL)
    assert_same_weights(tmp_path / "real", tmp_path / "noisy")


def test_early_stopping_keeps_the_best_weights(toy, tmp_path, monkeypatch):
    scores = iter([50, 70, 60, 65, 50, 70])
    monkeypatch.setattr(few_shot_data.FewShotDataModule, "validate", lambda self: next(scores))
    outcome = train(toy, out=tmp_path / "a", validate_every=2, patience=2, **SMALL).settings.outcome
    assert (outcome.stopped_early, outcome.steps, outcome.best_step) == (True, 6, 2)
    train(toy, out=tmp_path / "b", steps=2, validate_every=2, **SMALL)
    assert_same_weights(tmp_path / "a", tmp_path / "b")


def test_the_minute_budget(toy, tmp_path, monkeypatch):
    drawn, draw = [], few_shot_data.FewShotDataModule.draw
    monkeypatch.setattr(
        few_shot_data.FewShotDataModule, "draw", lambda *args: drawn.append(1) or draw(*args)
    )
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 10.0 * len(drawn))})
    monkeypatch.setattr("graphfsl.training.trainer.time", clock)
    assert train(toy, out=tmp_path / "run", minutes=1, **SMALL).summary()["steps"] == 6


def test_divergence_is_reported(toy, tmp_path):
    with pytest.raises(InputError, match="learning_rate"):
        train(toy, method="gnn", out=tmp_path / "run", options={"learning_rate": 1e9}, steps=20)


def test_unsplit_data_is_split_by_class_and_the_run_remembers(toy, tmp_path):
    unsplit = replace(toy, class_split=None)
    run = train(unsplit, method="simpleshot", out=tmp_path / "run", seed=4)
    result = evaluate(unsplit, run=run, episodes=50)
    assert {run.settings.data.class_split[name] for name in result.per_class} == {"test"}
    assert evaluate(unsplit, method="simpleshot", episodes=2).protocol["split"] == "all"


def test_a_transductive_model_trained_on_one_query_a_class_takes_any_queries(toy, tmp_path):
    run = train(
        toy,
        out=tmp_path / "run",
        transductive=True,
        queries=1,
        steps=100,
        validate_every=0,
        **SMALL,
    )
    assert run.settings.training_protocol.imbalanced
    baseline = evaluate(toy, run=run, episodes=100).accuracy
    for imbalanced in (False, True):
        result = evaluate(toy, run=run, queries=15, imbalanced=imbalanced, episodes=100)
        assert result.accuracy > baseline - 4
        assert (result.protocol["queries"], result.protocol["imbalanced"]) == (15, imbalanced)


def test_stages_share_the_budget_and_own_their_optimisers(toy, tmp_path, monkeypatch):
    calls = []

    class Staged(Method):
        def __init__(self, problem):
            super().__init__(problem)
            self.weight = torch.nn.Parameter(torch.ones(3))

        def forward(self, episode):
            return prototype_logits(episode.x, episode)

        def stages(self, encoder):
            def update(name, repeats=1):
                def loss(batch):
                    calls.append((name, len(batch.x)))
                    return self.weight.square().sum()

                return Update(loss, torch.optim.SGD([self.weight], 0.1, momentum=0.9), repeats)

            return [
                ClosedForm(lambda known: calls.append(("solve", len(np.unique(known.y))))),
                MiniBatch(updates=[update("critic", 2), update("generator")], batch_size=7),
                Episodic(updates=[update("episodes")], share=2),
            ]

    monkeypatch.setitem(registry._METHODS, "staged", Staged)
    train(toy, method="staged", out=tmp_path / "run", steps=3, batch=1)
    assert calls == [("solve", 40), *[("critic", 7)] * 2, ("generator", 7), *[("episodes", 20)] * 2]


@pytest.mark.parametrize("name", ["run.json", "weights.safetensors", "checkpoint.safetensors"])
def test_a_damaged_run_is_named(toy, tmp_path, name):
    path = train(toy, out=tmp_path / "run", steps=1, **SMALL).folder / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{name}.*damaged"):
        train(toy, out=Run.load(tmp_path / "run").folder, resume=True)
