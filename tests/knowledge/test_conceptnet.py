import gzip

import pytest
from conceptnet_lite.db import load_dump_to_db
from hypothesis import given
from hypothesis import strategies as st

from graphfsl import ConceptNet, InputError, Walk, build_graph
from knowledge.conceptnet import index, readers

NAMES = ["otter", "seal", "hammer"]


def triples(graph):
    edges = (edge for edge in graph.edges if edge.relation != "LinkedTo")
    return {(graph.label(e.source), e.relation, graph.label(e.target)): e.weight for e in edges}


def test_the_walk_by_hand(dump):
    graph = build_graph(NAMES, conceptnet=dump)
    assert triples(graph) == {
        ("otter", "IsA", "mammal"): 0.75,
        ("seal", "IsA", "mammal"): 0.5,
        ("otter", "AtLocation", "river"): 0.5,
        ("seal", "AtLocation", "sea"): 0.5,
        ("river", "PartOf", "water"): 0.5,
        ("sea", "PartOf", "water"): 0.5,
    }
    assert graph.isolated == ["hammer"]


@pytest.mark.parametrize(
    "walk",
    [
        Walk(hops=1),
        Walk(relations=["is_a"]),
        Walk(neighbours=1),
        Walk(hub_degree=1),
        Walk(max_nodes=4),
    ],
)
def test_limits_on_the_walk(dump, walk):
    graph = build_graph(NAMES, conceptnet=dump, walk=walk)
    assert set(triples(graph)) == {("otter", "IsA", "mammal"), ("seal", "IsA", "mammal")}


def test_negative_relations_are_never_similarity(dump):
    graph = build_graph(
        NAMES, conceptnet=dump, walk=Walk(relations=["Antonym", "NotDesires", "UsedFor"])
    )
    assert set(triples(graph)) == {("hammer", "Antonym", "otter")}
    assert graph.relatedness().sum() == 3
    assert graph.isolated == NAMES
    assert graph.explain("otter", "hammer") == []


def test_another_language(dump):
    graph = build_graph(["Loutre", "phoque"], conceptnet=dump, language="fr")
    assert graph.explain("Loutre", "phoque")[0].text == "Loutre -IsA-> mammifère <-IsA- phoque"
    with pytest.raises(InputError, match="language 'de'"):
        ConceptNet(dump, "de")


@pytest.mark.parametrize("language", ["en", "fr"])
def test_gzip_and_conceptnet_lites_database_give_the_dumps_graph(
    dump, tmp_path, language, monkeypatch
):
    monkeypatch.setattr(readers, "_BLOCK_BYTES", 300)
    (tmp_path / "dump.csv.gz").write_bytes(gzip.compress(dump.read_bytes()))
    load_dump_to_db(dump, tmp_path / "lite.db", delete_dump=False)
    plain, *others = (
        ConceptNet(p, language) for p in (dump, tmp_path / "dump.csv.gz", tmp_path / "lite.db")
    )
    names, walk = [*NAMES, "loutre", "phoque"], Walk(relations=plain.relations)
    for other in others:
        assert other.relations == plain.relations
        assert build_graph(names, conceptnet=other, walk=walk) == build_graph(
            names, conceptnet=plain, walk=walk
        )


def test_the_real_database_gives_the_real_dumps_graph(real_data):
    files = [real_data / "conceptnet" / f"assertions-multilingual.{end}" for end in ("csv", "db")]
    first, second = (
        build_graph(["test", "quiz", "exam", "trial"], conceptnet=path) for path in files
    )
    assert first == second and len(first.edges) > 5


terms = st.sampled_from(["en/a", "en/a/n", "en/é", "en/b_c/v/x", "en/d", "fr/a"])
rows = st.tuples(st.sampled_from(["IsA", "PartOf"]), terms, terms, st.sampled_from([0.5, 1.0, 2.0]))


@given(st.lists(rows, max_size=20))
def test_the_index_holds_each_merged_assertion_at_both_ends(
    write_dump, tmp_path_factory, assertions
):
    assertions, expected = [*assertions, ("IsA", "en/a", "en/d", 1.0)], {}
    for relation, start, end, weight in assertions:
        key = (relation, start.split("/")[1], end.split("/")[1])
        if start[:2] == end[:2] == "en" and key[1] != key[2]:
            expected[key] = max(weight, expected.get(key, 0))
    net = ConceptNet(write_dump(tmp_path_factory.mktemp("dump") / "a.csv", assertions))
    found = {True: {}, False: {}}
    for number in range(len(net.degree)):
        assert net.find(net.term(number)) == number
        for entry in range(net.ptr[number], net.ptr[number + 1]):
            ends = [net.term(number), net.term(net.neighbour[entry])][
                :: 1 if net.outgoing[entry] else -1
            ]
            found[net.outgoing[entry]][net.relations[net.relation[entry]], *ends] = net.weight[
                entry
            ]
    assert found[True] == found[False] == expected


def test_a_dump_is_scanned_once_until_it_changes(write_dump, tmp_path, monkeypatch):
    scans, read = [], index.read_assertions
    monkeypatch.setattr(index, "read_assertions", lambda *args: scans.append(1) or read(*args))
    path = write_dump(tmp_path / "a.csv")
    ConceptNet(path), ConceptNet(path)
    assert len(scans) == 1
    assert ConceptNet(write_dump(path, [("IsA", "en/x", "en/y", 1)])).find("otter") is None


def test_damaged_dumps_are_named(dump, write):
    whole = dump.read_bytes()
    for number, damaged in enumerate(
        [whole[:-30], gzip.compress(whole)[:-30], b"<html>", b"SQLite format 3\0x"]
    ):
        with pytest.raises(InputError, match=f"{number}.csv"):
            ConceptNet(write(damaged, f"{number}.csv"))
