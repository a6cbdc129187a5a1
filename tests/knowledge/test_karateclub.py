"""Real karateclub estimators, if that package is installed."""

import sys

import numpy as np
import pytest

from graphfsl import CategoryGraph, EpisodeSampler, InputError, evaluate, with_karateclub
from graphfsl.episodes import RELATED
from knowledge.graph_similarity import structural_similarity


@pytest.mark.parametrize("name", ["NetMF", "deepwalk"])
def test_the_graph_command_stores_vectors_that_tell_families(cli, families, tmp_path, name):
    pytest.importorskip("karateclub")
    data, graph = families
    graph.save(tmp_path / "plain.json")
    cli("graph", tmp_path / "plain.json", "--karateclub", name, "--out", tmp_path / "graph.json")
    stored = CategoryGraph.load(tmp_path / "graph.json")
    related, family = stored.relatedness(origin=name.lower()) - np.eye(60), np.arange(60) % 10
    assert (family[related.argmax(1)] == family).all()
    assert EpisodeSampler(data, graph=stored)[0][RELATED].edge_attr.shape[1] == 2
    assert evaluate(data, method="kgprop", task="zero-shot", graph=stored).zsl > 30


def test_whole_graph_estimators_and_refusals(families):
    karateclub = pytest.importorskip("karateclub")
    assert with_karateclub(families[1], "Graph2Vec").vectors["graph2vec"].shape == (60, 128)
    with pytest.raises(InputError, match="needs only a graph 'TADW'"):
        with_karateclub(families[1], "TADW")
    with pytest.raises(InputError, match=r"vectors from NetMF.*larger graph"):
        with_karateclub(CategoryGraph("ab"), "NetMF")
    ring, star = np.roll(np.eye(9), 1, 1), np.eye(9)[[0] * 9]
    same, other = (structural_similarity(ring, g, karateclub.LDP()) for g in (ring.T, star))
    assert same == pytest.approx(1) and other < 0.9


def test_without_the_package_the_message_says_how_to_install_it(families, monkeypatch):
    monkeypatch.setitem(sys.modules, "karateclub", None)
    with pytest.raises(InputError, match="pip install --no-deps karateclub"):
        with_karateclub(families[1], "NetMF")
