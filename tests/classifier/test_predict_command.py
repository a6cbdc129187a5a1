import csv
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

NASTY = '=1+1, <b>"it\'s" [red]'


@pytest.fixture
def photos(make_images, tiny_encoder):
    support = make_images({"plain": 4, NASTY: 4})
    return support, ("--support", support, "--encoder", tiny_encoder)


def test_one_image_needs_one_call(cli, photos):
    support, arguments = photos
    image = (support / "plain" / "0.png").rename(support.parent / "new.png")
    (found,) = cli.json("predict", image, *arguments)["predictions"]
    assert (found["path"], found["label"], found["second_label"]) == (str(image), "plain", NASTY)
    assert found["probability"] + found["second_probability"] == pytest.approx(1)


def test_names_stay_text_everywhere(cli, photos, tmp_path):
    support, arguments = photos
    shutil.copy(support / "plain" / "0.png", tmp_path / "\x1b[2J.png")
    shown = cli("predict", support, tmp_path / "\x1b[2J.png", *arguments, "--label-next", 2).out
    assert NASTY in shown and "\x1b" not in shown and "Most worth labelling" in shown

    cli("predict", support, *arguments, "--out", tmp_path / "p.csv", "--html", tmp_path / "p.html")
    with (tmp_path / "p.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:3] == ["path", "label", "probability"]
    assert [row[1] for row in rows] == ["'" + NASTY] * 4 + ["plain"] * 4

    texts, sources, page = [], [], HTMLParser()
    page.handle_data = texts.append
    page.handle_starttag = lambda tag, attributes: sources.extend(
        v for k, v in attributes if k == "src"
    )
    page.feed((tmp_path / "p.html").read_text())
    assert f"{NASTY} (4)" in texts
    assert len(sources) == 8 and all(source.startswith("data:image/jpeg") for source in sources)


def test_a_broken_query_is_named_and_no_other_file_is_replaced(cli, photos, tmp_path):
    support, arguments = photos
    (tmp_path / "cut.png").write_bytes((support / "plain" / "0.png").read_bytes()[:200])
    assert "cut.png" in cli.error("predict", tmp_path / "cut.png", *arguments)
    (tmp_path / "mine.csv").write_text("path,label\n")
    assert "not earlier output" in cli.error(
        "predict", support, *arguments, "--out", tmp_path / "mine.csv"
    )


def test_a_run_that_trained_its_own_encoder(cli, make_images, tmp_path):
    images = make_images(dict.fromkeys("abcd", 4))
    cli("train", images, "--method", "gnn", "--ways", 2, "--steps", 3, "--out", tmp_path / "run")
    larger = make_images({"x": 2, "y": 2}, "larger")
    for path in larger.rglob("*.png"):
        Image.open(path).resize((48, 48), Image.Resampling.NEAREST).save(path)
    found = cli.json("predict", larger, "--support", larger, "--run", tmp_path / "run")[
        "predictions"
    ]
    assert [p["label"] for p in found] == list("xxyy")
    assert "2 ways" in cli.error("predict", larger, "--support", images, "--run", tmp_path / "run")


def test_feature_files_and_the_knowledge_used(cli, families, tmp_path):
    data, graph = families
    graph.save(tmp_path / "g.json")
    for name, rows, first in (("known", data.y < 40, 0), ("support", data.y >= 57, 57)):
        classes = data.classes[first : data.y[rows].max() + 1]
        np.savez(
            tmp_path / f"{name}.npz",
            x=data.x[rows][::8],
            y=data.y[rows][::8] - first,
            classes=classes,
        )
    np.savez(tmp_path / "query.npz", x=data.x[-5:])
    files = [
        f"--{name}={tmp_path / file}"
        for name, file in (
            ("support", "support.npz"),
            ("known", "known.npz"),
            ("graph", "g.json"),
            ("html", "p.html"),
        )
    ]
    assert len(cli.json("predict", tmp_path / "query.npz", *files)["predictions"]) == 5
    assert "c59 -IsA-&gt; family 9 &lt;-IsA- c" in (tmp_path / "p.html").read_text()
    np.savez(tmp_path / "query.npz", x=data.x[-5:, :7])
    assert "7-wide features" in cli.error("predict", tmp_path / "query.npz", *files)
