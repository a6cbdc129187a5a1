from dataclasses import replace

import numpy as np
import pytest

from graphfsl import Evaluation, InputError, evaluate, train
from graphfsl.encoders import Pixels
from graphfsl.nn import CL2N


def test_metrics_by_hand():
    truth, predicted = np.array([0, 1, 1, 1, 2, 2]), np.array([0, 1, 2, 2, 2, 1])
    result = Evaluation(
        np.array([0, 0, 1, 1, 1, 1]),
        truth,
        predicted,
        ["a", "b", "c"],
        np.array([1, 1, 0.5, 0.5, 0.5, 0.5]),
    )
    assert result.accuracy == 62.5
    assert result.ci95 == pytest.approx(1.96 * 37.5)
    assert list(result.per_class.items()) == [("b", pytest.approx(100 / 3)), ("c", 50), ("a", 100)]
    assert result.calibration_error == pytest.approx(100 * 4 / 6 * 0.25)
    assert result.most_confused() == [("b", "c", 2), ("c", "b", 1)]


def test_a_seed_gives_the_same_episodes_for_any_method_or_batch(toy):
    first, second, other_method, other_seed = (
        evaluate(toy, episodes=21, imbalanced=True, **{"method": "protonet"} | change)
        for change in ({"batch": 1}, {"batch": 8}, {"method": "simpleshot"}, {"seed": 1})
    )
    assert np.array_equal(first.predicted, second.predicted)
    assert np.array_equal(first.truth, other_method.truth)
    assert not np.array_equal(first.truth, other_seed.truth)


def test_each_image_is_encoded_once(make_images, monkeypatch):
    sizes, forward = [], Pixels.forward
    monkeypatch.setattr(Pixels, "forward", lambda self, x: sizes.append(len(x)) or forward(self, x))
    images = make_images({"a": 4, "b": 4, "c": 4})
    result = evaluate(
        images, method="protonet", encoder="pixels", ways=2, queries=2, episodes=50, batch=3
    )
    assert (sum(sizes), result.accuracy) == (12, 100)


def test_an_evaluated_class_is_never_known(toy, tmp_path, monkeypatch):
    run = train(toy, method="simpleshot", out=tmp_path / "run")
    sizes = []
    monkeypatch.setattr(CL2N, "fit", lambda self, known: sizes.append(len(known) // 24))
    others = replace(
        toy,
        examples=toy.x + 1,
        classes=[*(f"3_{c.upper()}" + "s" * (len(c) > 7) for c in toy.classes[:50]), *"abcdef"],
    )
    renamed = replace(toy, classes=[f"other {number}" for number in range(56)])
    evaluate(toy, method="simpleshot", episodes=2)
    evaluate(toy, method="simpleshot", episodes=2, split="all")
    evaluate(toy, method="simpleshot", episodes=2, split="all", known=others)
    evaluate(toy, run=run, episodes=2)
    flattered = evaluate(toy, run=run, episodes=2, split="all")
    evaluate(replace(toy, classes=[*toy.classes[:0:-1], toy.classes[0]]), run=run, episodes=2)
    evaluate(toy, method="simpleshot", episodes=2, known=renamed)
    assert sizes == [40, 0, 6, 0, 32, 48]
    assert flattered.protocol["classes_trained_on"] == 40


def test_a_run_refuses_features_of_another_width(toy, tmp_path):
    run = train(toy, method="protonet", out=tmp_path / "run")
    with pytest.raises(InputError, match=r"5-wide features.*12-wide"):
        evaluate(replace(toy, examples=toy.x[:, :5]), run=run)


def test_an_untrained_network_is_not_scored(toy):
    with pytest.raises(InputError, match="train` first"):
        evaluate(toy, method="gnn")


def test_requested_labels_are_counted_per_episode(toy, tmp_path):
    options = {"active": "nearest", "widths": (4,)}
    sizes = {"ways": 2, "shots": 2, "labelled": 0.5}
    run = train(toy, method="gnn", out=tmp_path / "run", options=options, steps=0, **sizes)
    assert evaluate(toy, run=run, episodes=20).protocol["labels_requested"] == 2
