"""Files that version 0.2.0 wrote, and the answers that it gave. Never write them again."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphfsl
from graphfsl import CategoryGraph, FewShotClassifier, ZeroShotClassifier, evaluate, load_dataset
from graphfsl.models import registry

STORED = Path(__file__).parent / "0.2.0"
EXPECTED = json.loads((STORED / "expected.json").read_text())
FEATURES, PHOTOS = STORED / "features.npz", STORED / "photos.zip"
CPU = {"device": "cpu", "precision": "32"}


@pytest.fixture(autouse=True)
def sample_encoder(monkeypatch):
    """The files name `sample/encoder`, a small DINOv2 whose own size is 224 pixels."""
    for module in ("hub", "pretrained"):
        monkeypatch.setattr(
            f"graphfsl.encoders.{module}.model_folder", lambda name: STORED / "encoder"
        )


def stored(folder):
    return [name for name in EXPECTED if name.startswith(f"{folder}/")]


def assert_as_before(name, found):
    assert np.ravel(found)[:24].tolist() == pytest.approx(EXPECTED[name], abs=2e-3)


@pytest.mark.parametrize("name", stored("runs"))
def test_a_run_of_each_method(name):
    if graphfsl.Run.load(STORED / name).settings.problem.task == "zero-shot":
        queries = load_dataset(FEATURES).x[-2:]
        assert_as_before(name, ZeroShotClassifier(STORED / name, **CPU).predict_proba(queries))
        assert evaluate(FEATURES, run=STORED / name, **CPU).zsl > 25
    else:
        result = evaluate(FEATURES, run=STORED / name, episodes=20, **CPU)
        assert_as_before(name, np.sort(result.confidence))


@pytest.mark.parametrize("name", stored("photo-runs"))
def test_a_run_takes_wide_photos_as_it_did(name):
    result = evaluate(PHOTOS, run=STORED / name, episodes=20, **CPU)
    assert_as_before(name, np.sort(result.confidence))


@pytest.mark.parametrize(("name", "data"), [("runs/ppn+", FEATURES), ("photo-runs/pixels", PHOTOS)])
def test_a_run_resumes(name, data, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    for steps in (10, 12):  # the second time, from what this release wrote
        run = graphfsl.train(data, out=folder, resume=True, steps=steps, device="cpu")
        assert run.settings.outcome.steps == steps


@pytest.mark.parametrize("name", stored("classifiers"))
def test_a_classifier(name, tmp_path):
    queries = load_dataset(FEATURES).x[1:3] if name.endswith("/features") else PHOTOS
    classifier = FewShotClassifier.load(STORED / f"{name}.safetensors", device="cpu")
    assert_as_before(name, classifier.predict_proba(queries))
    classifier.save(tmp_path / "again")
    again = FewShotClassifier.load(tmp_path / "again", device="cpu")
    assert_as_before(name, again.predict_proba(queries))


def test_a_feature_file_decides_how_photos_are_embedded():
    classifier = FewShotClassifier(**CPU).fit(STORED / "embedded.npz")
    assert_as_before("classifiers/embedded", classifier.predict_proba(PHOTOS))


@pytest.mark.parametrize("name", ["graph.json", "graph.graphml"])
def test_the_graph(name):
    graph, data = CategoryGraph.load(STORED / name), load_dataset(FEATURES)
    assert graph.names == data.classes and (graph.vectors["attributes"] == data.attributes).all()
    assert len(graph.edges) == len(json.loads((STORED / "graph.json").read_text())["edges"])
    assert set(graph.hierarchy()["group:group 1"]) == {"=sum", "class 5", "class 9", "class 13"}


@pytest.mark.parametrize("place", ["query", "known"])
def test_photos_follow_a_feature_file_elsewhere_in_the_command(cli, place):
    features = STORED / "embedded.npz"
    words = [features] if place == "query" else [PHOTOS, "--known", features]
    found = cli.json("predict", *words, "--support", PHOTOS, "--precision", 32)["predictions"]
    assert found[0]["probability"] == pytest.approx(
        max(EXPECTED["classifiers/embedded"][:8]), abs=2e-3
    )


def test_new_features_are_whole_and_never_mixed_with_cropped_ones():
    new = graphfsl.embed(PHOTOS, encoder="sample/encoder")
    assert (new.image_size, new.image_fit) == (224, "whole")
    same_size = graphfsl.embed(PHOTOS, encoder="sample/encoder", image_size=168)
    with pytest.raises(graphfsl.InputError, match="cropped to their centre"):
        evaluate(same_size, run=STORED / "photo-runs/embedded")


def test_a_run_finds_its_classes_in_folders_that_are_now_read_otherwise(tmp_path):
    run, photos = (
        shutil.copytree(STORED / "photo-runs/pixels", tmp_path / "run"),
        tmp_path / "photos",
    )
    shutil.unpack_archive(PHOTOS, tmp_path / "all")
    for folder in (tmp_path / "all").iterdir():
        shutil.copytree(folder, photos / folder.name / "images")
    record = json.loads(re.sub(r"kind \d", r"\g<0>/images", (run / "run.json").read_text()))
    record["data"]["source"] = {"data": str(photos)}
    (run / "run.json").write_text(json.dumps(record))
    for data in (None, photos):
        result = evaluate(data, run=run, episodes=20, **CPU)
        assert_as_before("photo-runs/pixels", np.sort(result.confidence))
    assert result.classes[0] == "kind 0/images" and load_dataset(photos).classes[0] == "kind 0"


@pytest.mark.parametrize("name", ["gat", "gcn", "hetero"])
def test_a_run_of_a_layer_of_ones_own(name, monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", graphfsl.methods())
    runpy.run_path(str(STORED.parent / "layers_of_0_2_0.py"))
    expected = json.loads((STORED / "layer-runs/expected.json").read_text())[name]
    result = evaluate(FEATURES, run=STORED / "layer-runs" / name, episodes=20, **CPU)
    assert np.sort(result.confidence)[:24].tolist() == pytest.approx(expected, abs=2e-3)


def test_a_run_of_a_subclass_of_a_built_in_method(tmp_path, monkeypatch):
    monkeypatch.setitem(
        registry._METHODS, "mine", type("Mine", (graphfsl.methods()["kgprop"],), {})
    )
    run = shutil.copytree(STORED / "runs/kgprop", tmp_path / "run")
    (run / "run.json").write_text((run / "run.json").read_text().replace('"kgprop"', '"mine"'))
    result = evaluate(FEATURES, run=run, episodes=20, **CPU)
    assert_as_before("runs/kgprop", np.sort(result.confidence))
