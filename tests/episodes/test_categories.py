import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
import torch_geometric.transforms as T
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from graphfsl import (
    CategoryGraph,
    Concept,
    Dataset,
    Edge,
    Episode,
    EpisodeSampler,
    InputError,
    Protocol,
    build_graph,
    load_dataset,
    to_data,
    to_hetero_data,
)
from graphfsl.episodes import (
    DESCRIBES,
    LABELLED,
    RELATED,
    CandidateClasses,
    Complete,
    NearestNeighbours,
    PerQuery,
)
from graphfsl.episodes.edges import (
    CONCEPT_EDGE_TYPES,
    EDGE_TYPES,
    LINKED,
    RELATION,
    REV_LINKED,
    REV_RELATION,
)
from graphfsl.testing import toy_graph
from knowledge.neighbourhoods import RELATIONS
from tests.episodes.test_sampler import assert_same

GRAPH = CategoryGraph(
    "abc",
    [Concept("p", "pet")],
    [
        Edge("a", "p", "IsA", 1, "edges"),
        Edge("c", "a", "Near", 0.5, "edges"),
        Edge("b", "a", "Antonym", 1, "edges"),
    ],
)


def test_pyg_graphs_follow_the_data_sets_order():
    flat = to_data(GRAPH, ["C", "a"])
    assert flat.node_ids == ["c", "a", "b", "p"]
    assert flat.edge_index.T.tolist() == [[1, 3], [0, 1]]
    assert [flat.relations[i] for i in flat.edge_type] == ["IsA", "Near"]
    typed = to_hetero_data(GRAPH, ["C", "a"])
    assert typed.validate()
    assert typed["category", "IsA", "concept"].edge_index.tolist() == [[1], [1]]
    assert typed["category", "Near", "category"].edge_weight.tolist() == [0.5]
    with pytest.raises(InputError, match="lacks the classes 'd'"):
        to_data(GRAPH, ["a", "d"])


@pytest.mark.parametrize("top_k", [0, 2])
def test_each_class_has_edges_from_its_most_related(toy, top_k):
    graph = toy_graph(toy)
    by_source = np.stack([graph.relatedness(toy.classes, origin) for origin in graph.origins], 2)
    protocol = Protocol(ways=6, min_ways=2, queries=1)
    batch = EpisodeSampler(toy, protocol, split="test", graph=graph, top_k=top_k).sample(5)
    for episode in [*batch.to_data_list(), *PerQuery()(batch).to_data_list()]:
        class_id, store = episode["category"].class_id, episode[RELATED]
        related = torch.from_numpy(by_source)[class_id][:, class_id]
        assert_close(store.edge_attr, related[tuple(store.edge_index)])
        assert_close(store.edge_weight, store.edge_attr.mean(1))
        for target, row in enumerate(related.mean(2).fill_diagonal_(0)):
            expected = row[row > 0].sort(descending=True).values[: top_k or None]
            assert_close(store.edge_weight[store.edge_index[1] == target], expected)


PETS = CategoryGraph(
    ["cat", "dog", "wolf", "car"],
    [Concept(name, name) for name in ("pet", "canine", "animal", "thing", "wheel")],
    [
        Edge("cat", "pet", "IsA", 1, "edges"),
        Edge("dog", "pet", "IsA", 1, "edges"),
        Edge("dog", "canine", "IsA", 1, "edges"),
        Edge("wolf", "canine", "IsA", 1, "edges"),
        Edge("pet", "animal", "IsA", 0.75, "edges"),
        Edge("animal", "thing", "Resembles", 0.25, "edges"),
        Edge("wheel", "car", "PartOf", 0.5, "edges"),
        Edge("cat", "wheel", "Antonym", 1, "edges"),
    ],
)


def pets_episode(classes, **keywords):
    data = Dataset(np.eye(2 * len(classes)), np.arange(len(classes)).repeat(2), classes)
    protocol = Protocol(ways=len(classes), queries=1)
    episode = EpisodeSampler(data, protocol, graph=PETS, **keywords)[0]
    names = {"category": [classes[i] for i in episode["category"].class_id]}
    names["concept"] = [list(PETS.nodes)[i] for i in episode["concept"].node_id]

    def facts(kind):
        store = episode[kind]
        rows = zip(*store.edge_index, store.edge_type, store.edge_weight.tolist(), strict=True)
        return {(names[kind[0]][a], RELATIONS[t], names[kind[2]][b]): w for a, b, t, w in rows}

    return episode, names["concept"], facts


def test_concepts_by_hand():
    _, concepts, facts = pets_episode(["cat", "car"], hops=1)
    assert concepts == ["pet", "wheel"] and not facts(RELATION)
    assert facts(LINKED) == {("cat", "IsA", "pet"): 1, ("car", "rev_PartOf", "wheel"): 0.5}
    assert facts(REV_LINKED) == {("pet", "rev_IsA", "cat"): 1, ("wheel", "PartOf", "car"): 0.5}
    _, concepts, facts = pets_episode(["cat", "car"], hops=3)
    assert concepts == ["pet", "animal", "thing", "wheel"]
    assert facts(RELATION) == {
        ("pet", "IsA", "animal"): 0.75,
        ("animal", "RelatedTo", "thing"): 0.25,
    }
    assert facts(REV_RELATION)["animal", "rev_IsA", "pet"] == 0.75


def test_base_classes_are_concepts_but_never_in_their_own_episode():
    episode, concepts, facts = pets_episode(["dog", "car"], hops=1, known=["wolf", "dog", "yak"])
    assert concepts == ["wolf", "pet", "canine", "wheel"]
    assert episode["concept"].base_id.tolist() == [0, -1, -1, -1]
    related = PETS.relatedness(["dog", "wolf"])[0, 1]
    assert facts(REV_LINKED)["wolf", "rev_RelatedTo", "dog"] == pytest.approx(related)
    assert facts(RELATION) == {("wolf", "IsA", "canine"): 1}


@pytest.fixture
def sampler(toy):
    protocol = Protocol(ways=4, min_ways=2, shots=2, min_shots=1, queries=2)
    knowledge = {"graph": toy_graph(toy), "known": toy.classes[:40], "top_k": 2, "hops": 2}
    transform = T.Compose([NearestNeighbours(3), CandidateClasses(2)])
    return EpisodeSampler(toy, protocol, split="test", transform=transform, **knowledge)


def test_whole_graphs_batch_split_and_copy_as_pygs_do(sampler):
    batch, singles = sampler.sample(3), [sampler[i] for i in range(3)]
    assert batch.validate() and len(batch.edge_types) == 8
    assert_same(batch, Batch.from_data_list(singles))
    assert_same(batch[1], singles[1])
    copied, last = PerQuery()(batch).to_data_list()[-1], singles[2]
    for kind in ("category", "concept", LABELLED, RELATED, *CONCEPT_EDGE_TYPES):
        assert_close(copied[kind].to_dict(), last[kind].to_dict())


def test_the_dictionaries_fit_stock_models(sampler):
    batch = sampler.sample(2)
    conv = pyg.HeteroConv(
        {k: pyg.GATv2Conv(-1, 4, edge_dim=-1, add_self_loops=False) for k in batch.edge_types}
    )
    out = conv(batch.x_dict, batch.edge_index_dict, batch.edge_attr_dict)
    assert {kind: len(x) for kind, x in out.items()} == batch.num_nodes_dict
    out = pyg.HGTConv(-1, 4, batch.metadata())(batch.x_dict, batch.edge_index_dict)
    assert out["instance"][batch.queries].isfinite().all()


def test_an_episode_without_a_graph_has_every_edge_type(toy):
    episode = EpisodeSampler(toy)[0]
    assert set(episode.edge_attr_dict) == set(episode.edge_index_dict) == set(EDGE_TYPES)
    assert set(episode.x_dict) == {"instance", "category"}


def test_candidate_classes_by_hand():
    support, query = torch.tensor([[1.0, 0], [0, 1], [-1, 0]]), torch.tensor([[3.0, 4]])
    store = CandidateClasses(2)(Episode.from_examples(support, torch.arange(3), query))[DESCRIBES]
    assert store.edge_index[:, -2:].tolist() == [[1, 0], [3, 3]]
    assert_close(store.edge_attr[-2:, 0], torch.tensor([0.8, 0.6]))


@pytest.mark.parametrize(
    "transform",
    [
        T.AddSelfLoops(),
        T.AddSelfLoops("edge_attr"),
        T.AddRemainingSelfLoops(),
        T.ToUndirected("mean"),
        T.ToUndirected(merge=False),
        T.Compose([T.AddSelfLoops(), T.RemoveSelfLoops()]),
        T.Compose([T.ToUndirected("max"), T.AddSelfLoops()]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("batched", [False, True])
def test_pygs_transforms_keep_edge_fields_aligned(sampler, transform, batched):
    before = sampler.sample(2) if batched else sampler[0]
    after = transform(before)
    for kind, store in before.edge_items():
        ends = after[kind].edge_index.T.tolist()
        rows = [ends.index(edge) for edge in store.edge_index.T.tolist()]
        for name in set(store) - {"edge_index"}:
            assert len(after[kind][name]) == len(ends)
            assert_close(after[kind][name][rows], store[name])


def test_spawned_workers_draw_the_same_episodes():
    data = load_dataset("glyphs", image_size=8)
    sampler = EpisodeSampler(
        data, split="test", graph=build_graph(data), hops=1, transform=Complete()
    )
    loader = DataLoader(sampler.first(4), 2, num_workers=2, multiprocessing_context="spawn")
    for found, expected in zip(loader, sampler.batches(4, 2), strict=True):
        assert_same(found, expected)
