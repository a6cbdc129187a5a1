"""Seeds and methods can be compared, because they meet the same classes and episodes."""

from dataclasses import replace

import numpy as np
import pytest

from graphfsl import Dataset, InputError, evaluate, train
from graphfsl.data import sources
from graphfsl.testing import toy_graph


@pytest.fixture(scope="module")
def unsplit(toy):
    return Dataset(x=toy.x, y=toy.y, classes=toy.classes)


@pytest.mark.parametrize("method", ["simpleshot", "eszsl"])
def test_only_the_split_seed_changes_the_split(unsplit, tmp_path, method):
    def record(**seeds):
        out, graph = tmp_path / str(seeds), toy_graph(unsplit)
        data = train(unsplit, method=method, graph=graph, out=out, **seeds).settings.data
        return data.class_split, data.test_rows

    assert record(seed=1) == record(seed=2) != record(seed=1, split_seed=1)


def test_a_baseline_meets_a_runs_episodes(unsplit, tmp_path):
    given = {"ways": 4, "shots": 2, "queries": 3, "graph": toy_graph(unsplit), "steps": 1}
    for method in ("simpleshot", "ppn+"):  # the second takes examples away, to be weak ones
        run = train(unsplit, method=method, out=tmp_path / method, seed=3, split_seed=5, **given)
        own = evaluate(unsplit, run=run, episodes=9)
        baseline = evaluate(unsplit, run=run, method="protonet", episodes=9)
        assert baseline.protocol["method"] == "protonet" and (baseline.truth == own.truth).all()
    sizes = {"ways": 4, "shots": 2, "queries": 3, "episodes": 9}
    alone = evaluate(unsplit, method="simpleshot", split_seed=5, **sizes)
    same = evaluate(unsplit, run=tmp_path / "simpleshot", episodes=9)
    assert (alone.confidence == same.confidence).all()


def test_a_zero_shot_baseline_meets_a_runs_rows(unsplit, tmp_path):
    run = train(unsplit, method="eszsl", graph=toy_graph(unsplit), out=tmp_path, split_seed=4)
    own, baseline = evaluate(unsplit, run=run), evaluate(unsplit, run=run, method="kgprop")
    assert baseline.classes == own.classes and (baseline.truth == own.truth).all()
    assert (evaluate(unsplit, run=run, method="eszsl").margin == own.margin).all()


def test_a_run_on_a_built_in_ignores_a_folder_of_that_name(toy, make_images, tmp_path, monkeypatch):
    monkeypatch.setitem(sources.BUILT_IN, "cub", lambda root, size: toy)
    monkeypatch.chdir(tmp_path)
    run = train("cub", method="simpleshot", out="run")
    make_images({"bear": 1, "lion": 1}, "cub")
    assert evaluate(run=run, episodes=2).protocol["data"] == "toy"


def test_too_few_seen_classes_are_refused_with_the_number_needed(toy, tmp_path):
    def attempt(classes):
        data = replace(toy.subset(toy.y < classes), class_split=None)
        out = tmp_path / str(classes)
        return train(data, method="kgprop", task="zero-shot", graph=toy_graph(toy), out=out)

    for classes in (3, 5, 8):
        with pytest.raises(InputError, match="needs 8 seen classes"):
            attempt(classes)
    splits = list(attempt(9).settings.data.class_split.values())
    assert np.unique(splits, return_counts=True)[1].tolist() == [1, 6, 2]
