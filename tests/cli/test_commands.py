import subprocess
import sys

import pytest

import graphfsl


def test_train_then_evaluate_on_glyphs(cli, tmp_path):
    run = tmp_path / "run"
    trained = cli.json(
        "train", "--method", "gnn", "--out", run, "--steps", 25, "--validate-every", 0
    )
    assert trained["steps"] == 25 and trained["seconds"] > 0
    assert trained["parameters"] == 286_205
    (run / "checkpoint.safetensors").unlink()
    learnt = cli.json("evaluate", "--run", run, "--episodes", 40)
    pixels = cli.json("evaluate", "--method", "protonet", "--episodes", 40)
    assert learnt["accuracy"] - learnt["ci95"] > pixels["accuracy"] + pixels["ci95"]
    protocol = {"data": "glyphs", "split": "test", "ways": 5, "shots": 1, "queries": 15}
    assert learnt.items() >= (protocol | {"transductive": False}).items()


def test_a_run_brings_its_data_and_protocol(cli, toy_file, tmp_path):
    run = tmp_path / "run"
    cli("train", toy_file, "--method", "gnn", "--out", run, "--steps", 1, "--ways", 4, "--shots", 2)
    report = cli.json("evaluate", "--run", run, "--episodes", 5, "--per-class")
    assert (report["ways"], report["shots"], report["data"]) == (4, 2, str(toy_file))
    assert report == cli.json("evaluate", "--run", run, "--episodes", 5, "--per-class")
    assert report["accuracy"] == graphfsl.evaluate(run=run, episodes=5).accuracy
    assert "3-way 2-shot" in cli("evaluate", "--run", run, "--episodes", 5, "--ways", 3).out
    message = cli.error("evaluate", "--run", run, "--ways", 7)
    assert "4 ways" in message and "protonet" in message


def test_validation_takes_as_many_ways_as_it_has_classes(cli, toy_file, tmp_path):
    output = cli(
        "train",
        toy_file,
        "--method",
        "kgprop",
        "--ways",
        9,
        "--steps",
        1,
        "--out",
        tmp_path / "run",
    )
    assert "Validating 8-way" in output.err and "validation classes" in output.out


def test_an_unused_graph_is_accepted_with_a_note(cli, toy_file, families, tmp_path):
    families[1].save(tmp_path / "graph.json")
    arguments = (
        "--method",
        "simpleshot",
        "--graph",
        tmp_path / "graph.json",
        "--out",
        tmp_path / "run",
    )
    assert "does not use --graph" in cli("train", toy_file, *arguments).err


def test_a_method_for_frozen_features_refuses_an_untrained_encoder(cli, tmp_path):
    arguments = ("--method", "kgprop", "--encoder", "conv4", "--out", tmp_path / "run")
    assert "pretrained --encoder" in cli.error("train", *arguments)
    assert not (tmp_path / "run").exists()


def test_a_method_with_nothing_to_learn_says_so(cli, toy_file, tmp_path):
    output = cli("train", toy_file, "--method", "protonet", "--out", tmp_path / "run")
    assert "no weights to train" in output.err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--method gnn --transductiv", "--transductive"),
        ("--method gnn --set layer=3", "Did you mean 'layers'"),
        ("--method gnn --set layers=0", "layers cannot be '0'"),
        ("--method gnn --set active=nerest", "'nearest'"),
        ("--method gnn --set layers", "NAME=VALUE"),
        ("--method gnn --set active=random", "--labelled"),
        ("--method gnn --set neighbours=5", "--transductive"),
        ("--method protonett", "Did you mean 'protonet'"),
        ("--method gnn --encoder conv", "Did you mean 'conv4'"),
        ("--method gnn --shots 23", "needs 26 examples"),
        ("--method gnn --ways 41", "need 41 classes"),
        ("--method gnn --ways 1", "--ways must be at least 2"),
        ("--method gnn --minutes -1", "--minutes cannot be"),
        ("--method gnn --seed -1", "--seed must be"),
        ("--method gnn --precision 16", "bf16"),
        ("--method gnn --device cuda:99", "--device cpu"),
        ("--method gnn --task zero-shot", "few-shot"),
    ],
)
def test_bad_options_are_refused_before_any_work(cli, toy_file, tmp_path, arguments, expected):
    assert expected in cli.error("train", toy_file, "--out", tmp_path / "run", *arguments.split())
    assert not (tmp_path / "run").exists()


def test_methods_lists_the_registry(cli):
    listing = cli.json("methods")["methods"]
    assert listing.keys() == graphfsl.methods().keys()
    assert listing["gnn"]["fixed_ways"] and listing["gnn"]["options"]["layers"] == 2
    assert "widths=(192,192,96,96)" in cli("methods").out


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "graphfsl", "train", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--resume" in finished.stdout
    assert "torch" not in finished.stderr


def test_every_public_name_loads():
    assert all(getattr(graphfsl, name) for name in graphfsl.__all__)
