"""What `predict` reads and writes: nothing is dropped, and nothing is lost."""

import codecs
import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from graphfsl import FewShotClassifier, embed, load_dataset


@pytest.fixture
def predict(cli, make_images, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_images({"=sum": 3, "café": 3}, "labelled")
    shutil.copytree("labelled", "new")
    return lambda *words, **how: cli("predict", *words, "--encoder", tiny_encoder, **how)


def rows(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def answers(output):
    return [row["label"] for row in json.loads(output.out)["predictions"]]


RIGHT = ["=sum"] * 3 + ["café"] * 3


@pytest.mark.parametrize("encoder", ["pretrained", "pixels"])
def test_bad_queries_get_a_row_each_and_the_rest_are_labelled(predict, cli, tiny_encoder, encoder):
    Path("new/empty.jpg").touch()
    Path("new/empty too.jpg").touch()
    Path("new/gone.jpg").symlink_to("nowhere.jpg")
    Path("new/cut.png").write_bytes(Path("new/café/0.png").read_bytes()[:200])
    words = ["predict", "new", "--support", "labelled", "--out", "p.csv", "--html", "p.html"]
    words += ["--label-next", 2, "--encoder", "pixels" if encoder == "pixels" else tiny_encoder]
    output = cli(*words, "--json", succeeds=False)
    bad = ["cut.png", "empty too.jpg", "empty.jpg", "gone.jpg"]
    assert answers(output) == RIGHT + [""] * 4 and len(json.loads(output.out)["label_next"]) == 2
    for name, row in zip(bad, rows("p.csv")[6:], strict=True):
        assert name in row["error"] and not row["probability"]
        assert name in output.err and name in Path("p.html").read_text()
    assert answers(predict("labelled", "--support", "p.csv", "--json")) == RIGHT


def test_root_serves_queries_supports_and_known_classes(predict, make_images):
    make_images({"other": 2, "more": 2}, "labelled", size=14)
    Path("tables").mkdir()
    Path("tables/test.csv").write_text("id\n=sum/2\ncafé/2.png\n")
    Path("tables/train.csv").write_text("=sum/0.png,=sum\ncafé/0.png,café\n")
    Path("tables/known.csv").write_text("other/0.png,other\nmore/0.png,more\n")
    words = ["--support", "tables/train.csv", "--known", "tables/known.csv", "--root", "labelled"]
    assert answers(predict("tables/test.csv", *words, "--json")) == ["=sum", "café"]


@pytest.mark.parametrize("queries", ["new", "new.zip"])
def test_predictions_serve_as_supports_from_anywhere(predict, monkeypatch, tmp_path, queries):
    shutil.make_archive("new", "zip", "new")
    predict(queries, "--support", "labelled", "--out", "res/p.csv")
    assert Path("res/p.csv").read_bytes().startswith(codecs.BOM_UTF8)  # for Excel's accents
    monkeypatch.chdir("labelled")
    assert answers(predict(".", "--support", tmp_path / "res/p.csv", "--json")) == RIGHT


def test_no_input_is_overwritten(predict, cli):
    predict("new", "--support", "labelled", "--out", "p.csv")
    before = Path("p.csv").read_bytes()
    Path("link.csv").symlink_to("p.csv")
    for words in (["new", "--support", "p.csv"], ["./link.csv", "--support", "labelled"]):
        assert "also an input" in predict(*words, "--out", "p.csv", succeeds=False).err
    assert Path("p.csv").read_bytes() == before
    Path("tree.csv").write_text("name,parent\ncat,pet\ndog,pet\n")
    cli("graph", "tree.csv", "--out", "g.json")
    assert "also an input" in cli.error("graph", "g.json", "--top-k", 1, "--out", "g.json")


def test_corrections_survive_another_prediction(predict):
    for queries in ("new", "labelled"):
        predict(queries, "--support", "labelled", "--out", "p.csv")
    assert list(Path().glob("p*.csv")) == [Path("p.csv")]
    corrected = Path("p.csv").read_bytes().replace(b",'=sum,", b",tea,", 1)
    Path("p.csv").write_bytes(corrected)
    assert "p-earlier-1.csv" in predict("new", "--support", "labelled", "--out", "p.csv").err
    assert Path("p-earlier-1.csv").read_bytes() == corrected


def test_several_supports_are_all_used(predict, tiny_encoder):
    Path("more").mkdir()
    Path("labelled/café").rename("more/café")
    embed("more", encoder=tiny_encoder, out="more.npz")
    Path("again.csv").write_text("path,label\nlabelled/=sum/0.png,=sum\n")
    for more in ("more", "more.npz"):
        words = ["--support", "labelled", "--support", more, "--support", "again.csv"]
        assert answers(predict("new", *words, "--json", "--html", "p.html")) == RIGHT
    Path("again.csv").write_text("path,label\nlabelled/=sum/0.png,tea\n")
    assert "both =sum and tea" in predict("new", *words, succeeds=False).err
    twice = ["--known", "more", "--known", "new"]
    assert "given 2 times" in predict("new", "--support", "new", *twice, succeeds=False).err


def test_supports_of_different_sizes_join_as_pixels(make_images):
    small = load_dataset(make_images({"a": 2, "b": 2}, "small", 12))
    large = load_dataset(make_images({"c": 2, "d": 2}, "large", 20))
    fitted = FewShotClassifier("protonet", encoder="pixels").fit([small, large])
    assert fitted.predict(large).tolist() == list("ccdd")


def test_an_earlier_unknown_is_unlabelled(predict, tiny_encoder):
    header = "path,label,probability,second_label,second_probability\n"
    lines = [f"new/{name}/0.png,{name},0.9,x,0.1\n" for name in ("=sum", "café")]
    Path("p.csv").write_text(header + "".join(lines) + "new/café/1.png,unknown,0.0000,café,0.6\n")
    fitted = FewShotClassifier(encoder=tiny_encoder).fit("p.csv")
    assert fitted.classes_.tolist() == ["=sum", "café"]
    assert fitted.supports_.labels.tolist() == [0, 1, -1]
    Path("own.csv").write_text("pic,size,kind\ncafé/2.png,3,café\n")
    words = ["--support", "own.csv", "--columns", "pic,kind", "--root", "new", "--unknown"]
    assert "café" in answers(predict("new", "--support", "p.csv", *words, "--json"))


@pytest.mark.parametrize("method", ["ptmap", "tim", "laplacianshot"])
def test_uneven_queries(method):
    random = np.random.default_rng(0)
    y = np.repeat(range(5), [105, 10, 10, 10, 10])
    x = 1 + random.normal(size=(5, 64))[y] + 1.2 * random.normal(size=(len(y), 64))
    support = np.concatenate([np.flatnonzero(y == label)[:5] for label in range(5)])
    queries = np.setdiff1d(range(len(y)), support)

    def score(**options):
        fitted = FewShotClassifier(method, options=options, transductive=True)
        return fitted.fit(x[support], y[support]).score(x[queries], y[queries])

    assert score() > 0.97
    if method != "laplacianshot":  # an option that is given still wins
        assert score(**{"ptmap": {"balanced": True}, "tim": {"alpha": 1}}[method]) < 0.8


def test_numpy_labels_survive_saving(tmp_path):
    x, y = np.eye(6)[[0, 0, 1, 1, 2]] + np.eye(6)[[3, 4, 3, 4, 3]] / 4, np.array([0, 0, 1, 1, -2])
    labels = {"unknown_label": np.int64(-1), "unlabelled_label": np.int8(-2)}
    FewShotClassifier(**labels).fit(x, y).save(tmp_path / "c")
    loaded = FewShotClassifier.load(tmp_path / "c")
    assert loaded.predict(np.eye(6)[[5]]).tolist() == [-1] and loaded.unlabelled_label == -2
