import pytest
import torch

from graphfsl import EpisodeSampler, InputError, Protocol
from graphfsl.episodes import (
    Complete,
    PerQuery,
    Shape,
    complete,
    nearest_neighbours,
    per_query,
)


def edge_set(edge_index):
    return set(map(tuple, edge_index.T.tolist()))


def test_complete_by_hand():
    topology = complete((Shape(2, 2, 0, 1), Shape(1, 1, 0, 1)))
    one_way = {(0, 1), (0, 2), (1, 2), (3, 4)}
    assert edge_set(topology.edge_index) == one_way | {(b, a) for a, b in one_way}
    assert edge_set(topology.pairs.index) == one_way
    assert edge_set(topology.into_queries.edge_index) == {(0, 2), (1, 2), (3, 4)}


def test_per_query_graphs_share_their_support_pairs():
    topology = per_query((Shape(2, 2, 0, 3),))
    assert topology.origin.tolist() == [0, 1, 2, 0, 1, 3, 0, 1, 4]
    assert topology.queries.tolist() == [2, 5, 8]
    assert topology.pairs.index.shape[1] == 9
    assert topology.instance_pairs.index.shape[1] == 7


def test_nearest_neighbours_stay_in_their_episode():
    x = torch.tensor([0.0, 1, 5, 0.1, 7])[:, None]
    topology = nearest_neighbours(x, (Shape(2, 2, 0, 1), Shape(1, 1, 0, 1)), 1)
    assert edge_set(topology.edge_index) == {(1, 0), (0, 1), (1, 2), (4, 3), (3, 4)}


def test_an_oversized_graph_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="'neighbours': 10"):
        complete((Shape(2, 2, 0, 100_000),))


def test_transforms_leave_their_input_alone(toy):
    batch = EpisodeSampler(toy, Protocol(ways=2, queries=2)).sample(2)
    assert Complete()(batch).to_instance_graph().num_edges == 2 * 6 * 5
    assert PerQuery()(batch).to_instance_graph().num_edges == 8 * 3 * 2
    assert batch.to_instance_graph().num_edges == batch[1].to_instance_graph().num_edges == 0


def test_the_oracle_answers_about_supports_only(toy):
    batch = EpisodeSampler(toy, Protocol(shots=2, labelled=0.5)).sample(1)
    rows, is_query = batch["instance"].row, batch["instance"].is_query
    assert batch.oracle()(rows[~is_query]).tolist() == toy.y[rows[~is_query]].tolist()
    with pytest.raises(ValueError, match="support examples only"):
        batch.oracle()(rows[is_query])
