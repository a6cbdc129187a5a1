import gzip
import math
from xml.etree import ElementTree

import matplotlib
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphfsl import (
    CategoryGraph,
    Concept,
    Edge,
    InputError,
    build_graph,
    estimator_vectors,
    word_vectors,
)
from knowledge.storage import SUFFIXES

NAMES = ["otter", "seal", "hammer", "=<b>$x_$ & 'y', \"z\""]


@pytest.fixture(scope="module")
def graph(dump, wordnet_folder):
    return build_graph(NAMES, conceptnet=dump, wordnet=wordnet_folder)


def similar(*weighted):
    return [Edge(a, b, "SimilarTo", weight, "edges") for a, b, weight in weighted]


def test_relatedness_in_a_hierarchy_by_hand():
    edges = [Edge(name, "p", "IsA", 1, "edges") for name in "ab"]
    related = CategoryGraph("abc", [Concept("p", "p")], edges).relatedness(["c", "a", "b"])
    shared = math.log(4 / 2) / (math.log(4 / 2) + math.log(4 / 1))
    assert related == pytest.approx(np.array([[1, 0, 0], [0, 1, shared], [0, shared, 1]]))


nodes = st.sampled_from("abcdxy")
relations = st.sampled_from(["RelatedTo", "IsA", "Antonym"])


@given(
    st.lists(st.builds(Edge, nodes, nodes, relations, st.floats(0.01, 1), st.just("conceptnet")))
)
def test_relatedness_is_a_similarity_that_ignores_negative_edges(edges):
    concepts = [Concept(node, node) for node in "xy"]
    graph = CategoryGraph("abcd", concepts, edges)
    related = graph.relatedness()
    assert np.allclose(related, related.T, atol=1e-6)
    assert related.min() >= 0 and related.max() <= 1 and (related.diagonal() == 1).all()
    positive = CategoryGraph("dcba", concepts, [e for e in edges if e.relation != "Antonym"])
    assert np.allclose(positive.relatedness(list("abcd")), related, atol=1e-6)
    assert nx.is_directed_acyclic_graph(graph.hierarchy())


def test_merging_equals_building_from_both(graph, dump, wordnet_folder):
    merged = build_graph(NAMES, conceptnet=dump).merge(build_graph(NAMES, wordnet=wordnet_folder))
    assert merged == graph
    parts = [graph.relatedness(origin=origin) for origin in ("conceptnet", "wordnet")]
    assert np.allclose(graph.relatedness(), np.mean(parts, 0))


def test_pruning(graph):
    small = CategoryGraph(
        "abcd", [], similar(("a", "b", 0.9), ("a", "c", 0.5), ("b", "c", 0.4), ("c", "d", 0.1))
    )
    assert [edge.weight for edge in small.prune(min_weight=0.45).edges] == [0.9, 0.5]
    assert [edge.weight for edge in small.prune(top_k=1).edges] == [0.9, 0.5, 0.1]
    assert nx.utils.graphs_equal(graph.prune(min_weight=1, top_k=1).hierarchy(), graph.hierarchy())


def test_embeddings_reproduce_relatedness(graph):
    vectors = graph.embeddings()
    assert np.allclose(vectors @ vectors.T, graph.relatedness(), atol=1e-5)


def test_questions(graph):
    assert [name for name, _ in graph.nearest("Otter")] == ["seal", "hammer"]
    paths = graph.explain("otter", "seal")
    assert paths[0].text == "otter -IsA-> mammal <-IsA- seal"
    assert (
        paths[2].text
        == "otter -AtLocation-> river -PartOf-> water <-PartOf- sea <-AtLocation- seal"
    )
    assert paths[0].strength > paths[1].strength > paths[2].strength
    with pytest.raises(InputError, match="Did you mean 'otter'"):
        graph.nearest("oter")


@pytest.mark.parametrize("name", ["graph.json", "graph.graphml"])
def test_files_round_trip_and_damage_is_named(graph, tmp_path, name):
    graph.save(path := tmp_path / name)
    assert CategoryGraph.load(path) == graph
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=name):
        CategoryGraph.load(path)


def test_other_files_are_not_overwritten(graph, write):
    for name in ("run.json", "mine.graphml", "photo.png", "paper.pdf", "logo.svg"):
        path, action = (
            write("<graphml>", name),
            graph.save if "." + name.split(".")[1] in SUFFIXES else graph.plot,
        )
        with pytest.raises(InputError, match="not earlier output"):
            action(path)
        path.unlink()
        action(path)
        action(path)


def test_a_newer_format_is_refused(write):
    with pytest.raises(InputError, match="newer"):
        CategoryGraph.load(
            write('{"format": "graphfsl category graph", "format_version": 2}', "g.json")
        )


def test_any_networkx_graph():
    graph = CategoryGraph.from_networkx(
        nx.Graph([("a", "x", {"weight": 4}), ("b", "x", {"weight": 1})]), ["B", "a"]
    )
    assert list(graph.concepts) == ["x"]
    assert {edge.weight for edge in graph.edges} == {1, 0.25}
    assert graph.nearest("B")[0][0] == "a"


def test_the_picture_names_every_class_as_text(graph, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        graph.plot(tmp_path / "graph.svg")
    assert set(NAMES) <= {
        text.strip() for text in ElementTree.parse(tmp_path / "graph.svg").getroot().itertext()
    }


def test_word_vectors(write):
    glove = write(
        "Bear 9 9\nbear 1 0\ngrizzly 0 1\nrose 2 2\nt-shirt 3 3\n. . . 0 0\nvoid 0 0\n", "glove.txt"
    )
    names = ["Roses", "grizzly+bear", "T-Shirt", "001.Odd_Bear"]
    assert word_vectors(glove, names).tolist() == [[2, 2], [0.5, 0.5], [3, 3], [1, 0]]
    with pytest.raises(InputError, match="no vector for 'void', 'grizzly eel'"):
        word_vectors(glove, ["void", "grizzly eel"])
    text = b"3 2\n/c/de/grizzly_bear 7 7\n/c/en/grizzly_bear 1 -2\n/c/en/bear 5 5\n"
    assert word_vectors(write(gzip.compress(text), "nb.txt.gz"), ["grizzly bear"]).tolist() == [
        [1, -2]
    ]


def test_estimators_get_numbered_copies():
    class Degrees:
        def fit(self, graph):
            self.degrees = [[graph.degree(node)] for node in range(len(graph))]

        def get_embedding(self):
            return self.degrees

    class Sizes(Degrees):
        def fit(self, graphs):
            self.degrees = [[max(graph) + 1] for graph in graphs]

    graph = CategoryGraph("abcd", [], similar(("a", "b", 1), ("b", "c", 1)))
    assert estimator_vectors(graph, Degrees(), ["d", "b"]).tolist() == [[0], [2]]
    assert estimator_vectors(graph, Sizes(), ["c", "b"], radius=1).tolist() == [[2], [3]]


def test_the_legend_covers_all_of_a_group(write):
    from knowledge.plot import group_titles

    kinds = {"Apple": "abcde", "Pear": "fgh", "Nut": "ij", "Milk": "klmnop"}
    rows = [f"{name},{parent}" for parent, names in kinds.items() for name in names]
    graph = build_graph(write("\n".join(["name,parent", *rows])))
    titles = group_titles(graph, np.repeat([1, 2, 3], [8, 3, 5]), [1, 2, 3])
    assert titles == {1: "Apple, Pear (8)", 2: "Nut, k (3)", 3: "Milk (5)"}


def test_explanations_share_one_network(write, monkeypatch):
    from knowledge import paths

    built, network = [], paths._network
    monkeypatch.setattr(paths, "_network", lambda *given: built.append(1) or network(*given))
    graph = build_graph(write("name,parent\ncat,pet\ndog,pet\nrat,pet"))
    texts = [str(graph.explain("cat", other)[0]) for other in ("dog", "rat")]
    assert texts[1] == "cat -IsA-> pet <-IsA- rat" and len(built) == 1
