import numpy as np
import pytest
import torch
from sklearn.utils.estimator_checks import parametrize_with_checks

from graphfsl import Dataset, FewShotClassifier, InputError, train
from graphfsl.testing import toy_dataset


@parametrize_with_checks([FewShotClassifier(precision="32")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def split(data, class_ids, shots):
    """Supports, their names, queries and their names."""
    rows = [np.flatnonzero(data.y == c) for c in class_ids]
    parts = (np.concatenate([r[:shots] for r in rows]), np.concatenate([r[shots:] for r in rows]))
    return [item for part in parts for item in (data.x[part], np.array(data.classes)[data.y[part]])]


def known_part(data):
    rows = data.rows_of(data.class_ids("train"))
    return Dataset(data.x[rows], data.y[rows], data.classes[:40])


def test_unlabelled_examples_are_used_and_are_no_class(families):
    x, y, query, truth = split(families[0], range(50, 60), 12)
    labelled = np.arange(len(y)) % 12 == 0
    alone = FewShotClassifier().fit(x[labelled], y[labelled])
    with_none = FewShotClassifier().fit(x, np.where(labelled, y, None))
    marked = FewShotClassifier(unlabelled_label=-1).fit(
        x, np.where(labelled, y.astype(object), -1).tolist()
    )
    assert list(with_none.classes_) == list(marked.classes_) == sorted(set(y))
    assert with_none.score(query, truth) == marked.score(query, truth) > alone.score(query, truth)


def test_a_class_with_no_example_is_placed_by_the_graph(families):
    data, graph = families
    x, y, query, truth = split(data, range(50, 55), 3)
    shown = y != "c50"
    fitted = FewShotClassifier(graph=graph, known=known_part(data), extra_classes=["c50"]).fit(
        x[shown], y[shown]
    )
    assert fitted.score(query[truth == "c50"], truth[truth == "c50"]) > 0.5
    assert fitted.score(query, truth) > 0.7
    with pytest.raises(InputError, match="c50 has no example"):
        FewShotClassifier(extra_classes=["c50"]).fit(x[shown], y[shown])


def test_a_class_being_classified_is_not_known(families):
    x, y, *_ = split(families[0], [0, 1], 2)
    fitted = FewShotClassifier(known=known_part(families[0])).fit(x, np.char.upper(y))
    assert fitted.supports_.model.base_classes == families[0].classes[2:40]


def test_save_and_load(families, tmp_path):
    data, graph = families
    x, y, query, _ = split(data, range(50, 55), 2)
    run = train(data, method="kgprop", graph=graph, out=tmp_path / "run", steps=1, validate_every=0)
    for fitted in (
        FewShotClassifier(run=run),
        FewShotClassifier("ptmap", transductive=True, options={"steps": 2}),
    ):
        fitted.fit(x, y).save(tmp_path / "fitted.safetensors")
        loaded = FewShotClassifier.load(tmp_path / "fitted.safetensors")
        assert np.array_equal(loaded.predict_proba(query), fitted.predict_proba(query))
        assert np.array_equal(loaded.predict(query), fitted.predict(query))


def test_a_loaded_classifier_refuses_another_module(make_images, tmp_path):
    folder, (right, wrong) = (
        make_images({"a": 1, "b": 1}),
        (torch.nn.Conv2d(3, 8, 12) for _ in "ab"),
    )
    FewShotClassifier(encoder=right, image_size=12).fit(folder).save(tmp_path / "fitted")
    assert list(FewShotClassifier.load(tmp_path / "fitted", encoder=right).predict(folder)) == [
        "a",
        "b",
    ]
    with pytest.raises(InputError, match=r"encoder is Conv2d.*Give that one"):
        FewShotClassifier.load(tmp_path / "fitted", encoder=wrong).predict(folder)
    fitted = FewShotClassifier(encoder=right, image_size=12).fit(folder)
    right.load_state_dict(wrong.state_dict())
    with pytest.raises(InputError, match="encoder is Conv2d"):
        fitted.predict(folder)


def test_a_method_that_balances_queries_refuses_a_lone_one(toy):
    x, y, query, _ = split(toy, [0, 1, 2], 3)
    fitted = FewShotClassifier("ptmap", transductive=True).fit(x, [np.nan, *y[1:]])
    assert len(fitted.classes_) == 3
    with pytest.raises(InputError, match="Use kgprop"):
        fitted.predict(query[:1])


def test_image_paths(make_images, tiny_encoder, tmp_path):
    paths = sorted(make_images({"a": 3, "b": 3}).rglob("*.png"))
    FewShotClassifier(encoder=tiny_encoder).fit(paths[::3], ["a", "b"]).save(tmp_path / "fitted")
    assert (
        "".join(FewShotClassifier.load(tmp_path / "fitted").predict(list(map(str, paths))))
        == "aaabbb"
    )


@pytest.mark.parametrize("transductive", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_awkward_features(toy, transductive, dtype):
    x, y, query, truth = split(toy, [0, 1, 2], 3)
    x[0] = query[0] = 0
    fitted = FewShotClassifier(transductive=transductive).fit(x.astype(dtype), y)
    assert np.isfinite(fitted.predict_proba(query.astype(dtype))).all()
    assert np.isfinite(fitted.predict_proba(query[:1])).all()
    assert fitted.score(query, truth) > 0.85
    with pytest.raises(ValueError, match="NaN"):
        fitted.predict(query * np.nan)
    with pytest.raises(ValueError, match=r"5 features.*12"):
        fitted.predict(query[:, :5])


def test_advice():
    toy = toy_dataset(noise=0.4)
    x, y, query, truth = split(toy, [0, 1, 2], 12)
    assert FewShotClassifier().fit(x, y).mislabelled() == []
    wrong = [y[-1], *y[1:]]
    assert [doubt[:2] for doubt in FewShotClassifier().fit(x, wrong).mislabelled()] == [(0, y[0])]

    fitted = FewShotClassifier(unknown_label="?").fit(np.r_[x, x], [*y, *y])
    assert fitted.score(query, truth) > 0.8
    assert (fitted.predict(toy.x[toy.y > 2]) == "?").mean() > 0.7
    between = (x[:12].mean(0) + x[12:24].mean(0)) / 2
    chosen = fitted.worth_labelling(np.r_[query, [between]], 3)
    assert chosen[0] == len(query) and len(set(chosen)) == 3
