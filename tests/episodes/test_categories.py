import pytest
import torch
from torch_geometric.data import Batch

from graphfsl import (
    Attributes,
    CategoryGraph,
    Concept,
    Edge,
    EpisodeSampler,
    InputError,
    Protocol,
    build_graph,
    to_data,
    to_hetero_data,
)
from graphfsl.episodes import PerQuery
from graphfsl.episodes.episode import RELATED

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


def test_episodes_carry_knowledge_edges(toy):
    means = torch.randn(len(toy.classes), 3, generator=torch.Generator().manual_seed(0)).numpy()
    graph = build_graph(toy.classes[::-1], attributes=Attributes(toy.classes, means))
    related = torch.from_numpy(graph.relatedness(toy.classes)).fill_diagonal_(0)
    sampler = EpisodeSampler(toy, Protocol(min_ways=2, queries=1), split="test", graph=graph)
    batch = sampler.sample(5)
    joined = Batch.from_data_list([sampler[i] for i in range(5)])
    torch.testing.assert_close(batch[RELATED].to_dict(), joined[RELATED].to_dict())
    for episode in [*batch.to_data_list(), *PerQuery()(batch).to_data_list()]:
        class_id, found = episode["category"].class_id, torch.zeros(episode.ways, episode.ways)
        found[tuple(episode[RELATED].edge_index)] = episode[RELATED].weight
        torch.testing.assert_close(found, related[class_id][:, class_id])
