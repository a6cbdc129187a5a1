"""Runs each page's blocks in order, with small budgets and small stand-ins for large inputs."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

import graphfsl
from benchmarks.trials import shuffled
from graphfsl.data import sources
from graphfsl.data.features import write_features
from graphfsl.encoders import pretrained
from graphfsl.encoders.text import DEFAULT_TEXT_ENCODER
from graphfsl.models import registry
from graphfsl.testing import toy_graph
from graphfsl.training import few_shot_data
from knowledge.common.download import Download

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.S | re.M)


@pytest.fixture
def workplace(tmp_path, monkeypatch, make_images, tiny_encoder, toy, request):
    monkeypatch.chdir(tmp_path)
    make_images(dict.fromkeys(["rose", "bicycle", "wardrobe"], 2), "labelled")
    make_images(
        dict.fromkeys(["lion", "tiger", "tulip", "fox", "wolf", "bus", "bed", "oak"], 3),
        "known",
        size=14,
    )
    make_images({".": 2}, "new-photos", size=16)
    graph = toy_graph(toy)
    parents = [(e.source, graph.label(e.target)) for e in graph.edges if e.source in toy.classes]
    described = replace(toy, attributes=graph.vectors["attributes"], hierarchy=parents[:56])
    write_features(described, tmp_path / "features.npz")

    def fetch(download):
        names = {"wordnet.zip": "wordnet/wordnet.zip"}
        sample = names.get(download.name, "conceptnet/assertions-en-sample.csv.gz")
        return request.getfixturevalue("real_data") / sample

    train, evaluate, folder = graphfsl.train, graphfsl.evaluate, pretrained.model_folder

    def train_briefly(*data, steps=200, minutes=None, **given):
        return train(*data, steps=max(1, steps // 100), **given)

    def small_folder(name):
        if name == DEFAULT_TEXT_ENCODER:  # like the real data, it is not always there
            request.getfixturevalue("real_data")
        return folder(tiny_encoder if name == pretrained.DEFAULT_ENCODER else name)

    monkeypatch.setattr(graphfsl, "train", train_briefly)
    monkeypatch.setattr(graphfsl, "evaluate", lambda *a, **k: evaluate(*a, **k | {"episodes": 2}))
    monkeypatch.setattr(few_shot_data, "_VALIDATION_EPISODES", 2)
    monkeypatch.setattr(Download, "fetch", fetch)
    monkeypatch.setattr(pretrained, "model_folder", small_folder)
    monkeypatch.setattr("graphfsl.encoders.hub.model_folder", small_folder)
    monkeypatch.setattr("graphfsl.encoders.text.model_folder", small_folder)
    monkeypatch.setitem(sources.BUILT_IN, "omniglot", sources.BUILT_IN["glyphs"])
    monkeypatch.setattr(registry, "_METHODS", graphfsl.methods())
    monkeypatch.setattr(os, "environ", os.environ.copy())


def run_line(line, cli, monkeypatch):
    line = re.sub(r"\$\(graphfsl (.*?)\)", lambda m: cli(*m[1].split()).out.split()[-1], line)
    program, *words = shlex.split(os.path.expandvars(line), comments=True)
    if "=" in program:
        os.environ.update([program.split("=", 1)])
    elif program in ("graphfsl", "torchrun", "srun"):  # test_processes.py starts real processes
        cli(*[program, *words][[program, *words].index("graphfsl") + 1 :])
    elif program == "python":
        small = [str(int(word) // 100) if word.isdigit() else word for word in words]
        monkeypatch.setattr(sys, "argv", small)
        runpy.run_path(str(ROOT / words[0]), run_name="__main__")
    elif program == "make":
        recipe = subprocess.check_output(["make", "-n", "-C", ROOT, *words], text=True)
        for command in re.findall(r"bin/(graphfsl [^;\n]*)", recipe):
            run_line(command.replace("$run", "demo"), cli, monkeypatch)
    elif program != "pip":  # test_install.py installs it
        subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, workplace, cli, monkeypatch):
    names = {"__name__": "page"}
    for language, file, code in BLOCK.findall(page.read_text()):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_line(line, cli, monkeypatch)
    if page.name == "files.md":
        shutil.copytree("known/fox", "labelled/fox")
        assert graphfsl.load_dataset("labels.csv").class_split == ["train", "test"]


def test_the_example_of_a_missing_class(families, tmp_path, monkeypatch, capsys):
    data, graph = families
    write_features(data, tmp_path / "f.npz")
    graph.save(tmp_path / "g.json")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "f.npz", "g.json", "c50", "c51", "c52"])
    runpy.run_path(str(ROOT / "examples/missing_class.py"))
    found = [int(share) for share in re.findall(r"(\d+)% found", capsys.readouterr().out)]
    assert len(found) == 3 and min(found) > 50


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_benchmarks_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]
    for name, options in re.findall(r"`python -m (benchmarks\.[a-z_]+)([^`]*)`", text):
        source = (ROOT / name.replace(".", "/")).with_suffix(".py").read_text()
        assert all(f'"{flag}"' in source for flag in re.findall(r"--[\w-]+", options))
        if "require(" not in source and "register(" not in source:
            import_module(name)


def test_the_speed_benchmark_runs(tmp_path, monkeypatch, capsys):
    from benchmarks import speed

    only = ["--only", "^gnn predict 4 x 5-way 1-shot", "--plot", str(tmp_path / "speed.png")]
    monkeypatch.setattr(sys, "argv", ["", "--parts", "heads", *only])
    speed.main()
    assert "| dense |" in capsys.readouterr().out and (tmp_path / "speed.png").exists()


def test_the_example_of_a_heterogeneous_layer(real_data, tmp_path, monkeypatch):
    example = ROOT / "examples/heterogeneous_layer.py"
    files = ("cifar100/cifar100-dinov2s.npz", "conceptnet/assertions-en-sample.csv.gz")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_METHODS", graphfsl.methods())
    monkeypatch.setattr(sys, "argv", ["", *(str(real_data / file) for file in files)])
    found = runpy.run_path(str(example), run_name="__main__")
    true, wrong = (
        graphfsl.evaluate(run=found["run"], graph=graph, episodes=100).accuracy
        for graph in (found["graph"], shuffled(found["graph"]))
    )
    assert len(example.read_text().splitlines()) < 40 and true > wrong + 3
