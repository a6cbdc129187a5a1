import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, savemat
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

import graphfsl
from graphfsl import InputError, ZeroShotClassifier, ZeroShotEvaluation
from graphfsl.data.features import write_features
from graphfsl.data.zero_shot import is_test_row, with_zero_shot_split
from graphfsl.nn import class_means
from graphfsl.testing import toy_graph
from graphfsl.training.trainer import Trainer


def outcome(scores, truth, seen=3, threshold=0.0):
    margin = scores[:, :seen].max(1) - scores[:, seen:].max(1)
    best = scores[:, :seen].argmax(1), seen + scores[:, seen:].argmax(1)
    return ZeroShotEvaluation(truth, *best, margin, seen, threshold)


def random_scores(seed):
    random = np.random.default_rng(seed)
    truth = np.r_[0, 4, random.integers(0, 6, 40)]
    return random.integers(0, 5, (42, 6)) + 2.0 * np.eye(6)[truth], truth


def test_metrics_by_hand():
    scores = np.array([[3.0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 2], [2, 0, 1, 0], [0, 0, 1, 3]])
    result = outcome(scores, np.array([0, 0, 1, 2, 3]), seen=2)
    assert (result.zsl, result.unseen, result.seen) == (100, 50, 25)
    assert result.harmonic == pytest.approx(100 / 3)
    assert result.ausuc == pytest.approx(25)
    assert (result.gate_auroc, result.gate_fpr) == (pytest.approx(75), 50)


@given(st.integers(0, 999))
def test_metric_properties(seed):
    scores, truth = random_scores(seed)
    result = outcome(scores, truth)
    sweep = [outcome(scores, truth, threshold=t) for t in np.arange(-7.5, 8)]
    unseen, seen = np.array([[point.unseen, point.seen] for point in sweep]).T
    assert (np.diff(unseen) > -1e-9).all() and (np.diff(seen) < 1e-9).all()
    assert (unseen[-1], seen[-1]) == pytest.approx((result.zsl, 0))
    assert result.ausuc == pytest.approx(np.trapezoid(seen, unseen) / 100)
    assert result.ausuc <= result.zsl * seen[0] / 100 + 1e-9
    assert outcome(scores + 9 * (np.arange(6) < 3), truth).ausuc == pytest.approx(result.ausuc)
    assert result.gate_auroc == pytest.approx(100 * roc_auc_score(truth < 3, result.margin))
    twice = np.r_[np.arange(42), np.flatnonzero(truth == 4)]
    assert outcome(scores[twice], truth[twice]).scores == pytest.approx(result.scores)


@pytest.fixture(scope="module")
def described(toy):
    import torch

    means = class_means(torch.from_numpy(toy.x), torch.from_numpy(toy.y)).numpy()
    return replace(toy, attributes=means)


@pytest.fixture
def xlsa(described, tmp_path):
    """Interleaved classes, and train_loc and val_loc that hold the seen test images."""
    data, order = described, np.random.default_rng(0).permutation(56)
    test, split = is_test_row(data, 0), np.array(data.class_split)[data.y]
    masks = {
        "trainval": ~test,
        "test_seen": test & (split != "test"),
        "test_unseen": split == "test",
    }
    masks |= {"train": split == "train", "val": split == "val"}
    cells = {f"{k}_loc": np.flatnonzero(v)[:, None].astype(np.uint16) + 1 for k, v in masks.items()}
    cells["att"] = data.attributes[order].T
    cells["allclasses_names"] = np.array(data.classes, object)[order, None]
    labels = np.argsort(order)[data.y][:, None].astype(np.uint8) + 1
    savemat(tmp_path / "res101.mat", {"features": data.x.T.astype(float), "labels": labels})

    def write(**changes):
        kept = {key: value for key, value in (cells | changes).items() if value is not None}
        savemat(tmp_path / "att_splits.mat", kept)
        return tmp_path

    write.cells = cells
    return write


def test_xlsa_round_trips_and_keeps_test_images_out(xlsa, described, caplog):
    data = graphfsl.load_dataset(xlsa())
    assert "240 test images in train_loc or val_loc" in caplog.text
    for key in ("classes", "class_split", "attributes"):
        ours, theirs = (np.array(getattr(d, key))[d.y] for d in (data, described))
        assert np.array_equal(ours, theirs)
    assert np.array_equal(data.x, described.x)
    assert np.array_equal(data.test, is_test_row(described, 0))


def test_xlsa_without_names_or_validation_classes(xlsa, cli):
    folder = xlsa(allclasses_names=None, train_loc=None, val_loc=None)
    result = cli.json("evaluate", folder, "--method", "eszsl")
    assert (result["seen_classes"], result["unseen_classes"]) == (48, 8) and result["zsl"] > 80


def test_faulty_xlsa_files(xlsa, cli):
    rows = xlsa.cells["trainval_loc"]
    faults = {
        "must run from 1": {"trainval_loc": rows * 0},
        "images once": {"trainval_loc": np.r_[rows, xlsa.cells["test_seen_loc"]]},
        "both seen and unseen": {
            "trainval_loc": rows[1:],
            "test_unseen_loc": np.r_[rows[:1], xlsa.cells["test_unseen_loc"]],
        },
        "att_splits.mat": {"att": None},
    }
    for message, changes in faults.items():
        assert message in cli.error("evaluate", xlsa(**changes), "--method", "eszsl")
    (xlsa() / "res101.mat").unlink()
    assert "res101.mat" in cli.error("evaluate", xlsa(), "--method", "eszsl")


@pytest.mark.parametrize(("name", "leaked"), [("AWA2", 5882), ("CUB", 0), ("APY", 0)])
def test_real_split_files(name, leaked, real_data, tmp_path, caplog):
    path = real_data / "xlsa17" / name / "att_splits.mat"
    cells = loadmat(path)
    rows = [cells[f"{part}_loc"] for part in ("trainval", "test_seen", "test_unseen")]
    labels = np.ones((sum(map(len, rows)), 1))
    labels[rows[2].ravel().astype(int) - 1] = 2
    savemat(tmp_path / "res101.mat", {"features": np.ones((2, len(labels))), "labels": labels})
    (tmp_path / path.name).symlink_to(path)
    data = graphfsl.load_dataset(tmp_path)
    assert (~data.test).sum() == len(rows[0]) and len(data.classes) == cells["att"].shape[1]
    assert (f"{leaked} test images" in caplog.text) == bool(leaked)


def test_the_commands(xlsa, described, cli, tmp_path):
    run, queries, out = tmp_path / "run", tmp_path / "queries.npz", tmp_path / "out.csv"
    trained = cli.json("train", xlsa(), "--method", "kgprop", "--task", "zero-shot", "--out", run)
    assert trained["validation"]["zsl"] > 80
    result = cli.json("evaluate", "--run", run, "--plot", tmp_path / "curve.png", "--per-class")
    assert result["harmonic"] > 70 and len(result["per_class"]) == 56 and "gate_auroc" not in result
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert f"H {result['harmonic']:.1f}%" in cli("evaluate", "--run", run).out

    rows = described.rows_of(described.class_ids("test"))
    np.savez(queries, x=described.x[rows])
    for options, score in (((), "unseen"), (("--candidates", "unseen"), "zsl")):
        cli("predict", queries, "--run", run, "--out", out, *options)
        labels = [row["label"] for row in csv.DictReader(out.read_text().splitlines())]
        hits = np.array(described.classes)[described.y[rows]] == labels
        assert 100 * hits.mean() == pytest.approx(result[score])

    for arguments, message in {
        ("evaluate", "--run", run, "--shots", 2): "--shots",
        ("evaluate", "--run", run, "--split", "val"): "validation classes too",
        ("evaluate", "--run", run, "--task", "few-shot"): "zero-shot task",
        ("evaluate", "--method", "tgg"): "graphfsl train first",
        ("predict", queries): "--support",
        ("predict", queries, "--run", run, "--unknown"): "--unknown",
        ("predict", queries, "--run", run, "--candidates", "clas 3"): "clas 3",
        ("train", "--method", "gnn", "--task", "zero-shot", "--out", tmp_path / "new"): "few-shot",
        ("train", "--out", run, "--resume", "--steps", 9): "cannot resume",
    }.items():
        assert message in cli.error(*arguments)


def test_data_without_a_split_or_test_rows(described, tmp_path):
    data = replace(described, class_split=None)
    run = graphfsl.train(data, method="eszsl", out=tmp_path / "run", seed=3)
    assert graphfsl.evaluate(data, run=run).protocol["seen_examples"] == 45 * 5
    with pytest.raises(InputError, match="not those that the run split"):
        graphfsl.evaluate(data.subset(np.arange(len(data)) > 0), run=run)
    with pytest.raises(InputError, match="'class 0' has 1"):
        keep = (described.y > 0) | (np.cumsum(described.y == 0) <= 2)
        with_zero_shot_split(described.subset(keep), 0)


def test_the_gate_accepts_its_share_of_new_seen_examples(described, tmp_path):
    options = {"hidden_channels": 32, "acceptance": 0.6, "learning_rate": 0.01}
    run = graphfsl.train(described, method="dus", options=options, steps=30, out=tmp_path / "run")
    result = graphfsl.evaluate(described, run=run)
    assert (result.predicted[result.is_seen] < 48).mean() == pytest.approx(0.6, abs=0.12)
    assert result.gate_auroc > 55 and "softmax_auroc" in result.summary()
    names = ZeroShotClassifier(run).predict(described.x[is_test_row(described, 0)])
    assert names.tolist() == [result.classes[column] for column in result.predicted]


@pytest.mark.parametrize("kill_at", [2, 5, 8])
def test_a_killed_run_resumes_to_the_same_model(described, tmp_path, monkeypatch, kill_at):
    settings = {"method": "clswgan", "options": {"hidden_channels": 8}, "steps": 30}
    settings |= {"validate_every": 5}
    whole = graphfsl.train(described, out=tmp_path / "whole", **settings)
    checkpoint, calls = Trainer._checkpoint, []

    def killing(trainer, optimiser):
        checkpoint(trainer, optimiser)
        calls.append(1)
        if len(calls) == kill_at or (trainer.data.repeats_kept_steps and kill_at == 8):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_checkpoint", killing)
        graphfsl.train(described, out=tmp_path / "cut", **settings)
    with pytest.raises(InputError, match="did not finish"):
        graphfsl.evaluate(described, run=tmp_path / "cut")
    resumed = graphfsl.train(described, out=tmp_path / "cut", resume=True)
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert resumed.settings.validation == whole.settings.validation


def test_one_tgg_serves_zero_and_few_shots(described, tmp_path):
    run = graphfsl.train(described, method="tgg", steps=4, out=tmp_path / "run")
    assert 0 < graphfsl.evaluate(described, run=run).protocol["graph_similarity"] <= 1
    assert graphfsl.evaluate(described, run=run, shots=3, ways=8, episodes=5).accuracy > 85
    rows = described.rows_of(np.array([50, 51]))
    names = np.array(described.classes)[described.y]
    fitted = graphfsl.FewShotClassifier(run=run, extra_classes=["class 52"])
    fitted.fit(described.x[rows], names[rows])
    assert fitted.score(described.x[described.y == 52], names[described.y == 52]) > 0.7


def test_other_test_marks_cannot_turn_training_rows_into_test_rows(described, tmp_path):
    marks = np.arange(len(described)) % 5 == 0
    run = graphfsl.train(replace(described, test=marks), method="eszsl", out=tmp_path)
    for other in (None, ~marks):
        with pytest.raises(InputError, match="other test marks"):
            graphfsl.evaluate(replace(described, test=other), run=run)
        with pytest.raises(InputError, match="not what"):
            graphfsl.train(replace(described, test=other), out=tmp_path, resume=True)


def test_classes_with_only_test_rows_are_the_unseen(described):
    marks = (np.arange(len(described)) % 5 == 0) | (described.y < 3)
    result = graphfsl.evaluate(replace(described, class_split=None, test=marks), method="eszsl")
    assert result.classes[result.seen_classes :] == described.classes[:3]


def test_extra_classes_have_no_examples(toy, cli, tmp_path):
    graph, seen = toy_graph(toy), replace(toy.subset(toy.y < 54), class_split=None)
    write_features(seen, tmp_path / "seen.npz")
    graph.save(tmp_path / "g.json")
    given = (
        "--graph",
        tmp_path / "g.json",
        "--extra-class",
        "class 54",
        "--extra-class",
        "class 55",
    )
    for more in ((), ("--resume",)):
        cli(
            "train",
            tmp_path / "seen.npz",
            "--method",
            "eszsl",
            *given,
            *more,
            "--out",
            tmp_path / "r",
        )
    classifier = graphfsl.ZeroShotClassifier(tmp_path / "r", candidates="unseen")
    found = classifier.predict(toy.x[toy.y >= 54])
    assert np.mean(found == np.array(toy.classes)[toy.y[toy.y >= 54]]) > 0.8
    assert "Use graphfsl predict" in cli.error("evaluate", "--run", tmp_path / "r")
    with pytest.raises(InputError, match="train with `extra_classes`"):
        graphfsl.ZeroShotClassifier(tmp_path / "r", candidates="leopard")


def test_an_unlucky_threshold_cannot_shut_out_the_seen_classes(described, tmp_path, monkeypatch):
    from graphfsl.training.zero_shot_data import ValidationFit

    def unlucky(self, known, calibrate=ValidationFit._calibrate):
        calibrate(self, known)
        self.run.model.decision.threshold += 100

    monkeypatch.setattr(ValidationFit, "_calibrate", unlucky)
    assert graphfsl.evaluate(described, method="kgprop", task="zero-shot").seen > 50
