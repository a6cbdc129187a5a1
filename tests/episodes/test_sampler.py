from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from graphfsl import Dataset, EpisodeSampler, InputError, Protocol
from graphfsl.data.keyed import keyed_bits, keyed_subsets
from graphfsl.episodes import LABELLED, Complete, Episode, NearestNeighbours, PerQuery
from graphfsl.episodes.sampler import _apportion

protocols = st.builds(
    Protocol,
    ways=st.integers(2, 6),
    shots=st.integers(1, 5),
    queries=st.integers(1, 19),
    imbalanced=st.booleans(),
    labelled=st.sampled_from([0.2, 0.5, 1.0]),
    labelled_only=st.booleans(),
    min_ways=st.sampled_from([None, 2]),
    min_shots=st.sampled_from([None, 1]),
    min_queries=st.sampled_from([None, 1]),
)


def assert_same(first, second):
    first, second = first.to_dict(), second.to_dict()
    assert first.pop("_global_store") == second.pop("_global_store")
    torch.testing.assert_close(first, second, atol=1e-6, rtol=0)


def sized(counts):
    y = np.repeat(np.arange(len(counts)), counts)
    return Dataset(np.zeros((len(y), 1)), y, [f"c{i}" for i in range(len(counts))])


@given(protocols, st.integers(0, 99), st.sampled_from([None, Complete(), NearestNeighbours(2)]))
def test_a_batch_equals_pygs_batch_of_single_episodes(toy, protocol, start, transform):
    sampler = EpisodeSampler(toy, protocol, seed=3, transform=transform)
    singles, batch = [sampler[start + i] for i in range(3)], sampler.sample(3, start=start)
    assert_same(batch, Batch.from_data_list(singles))
    assert_same(batch, next(iter(DataLoader(singles, batch_size=3))))
    for ours, single in zip(batch.to_data_list(), singles, strict=True):
        assert_same(ours, single)
    assert batch.validate(raise_on_error=True)


@given(protocols, st.integers(0, 2**63 - 1))
def test_an_episode_follows_its_protocol(toy, protocol, seed):
    episode = EpisodeSampler(toy, protocol, split="test", seed=seed)[0]
    store, class_id, (shape,) = episode["instance"], episode["category"].class_id, episode.shapes
    assert len(store.row.unique()) == shape.instances == len(episode.x)
    assert len(class_id.unique()) == shape.ways
    assert set(class_id.tolist()) <= set(toy.class_ids("test"))
    assert class_id[store.y].tolist() == toy.y[store.row].tolist()
    assert np.array_equal(episode.x, toy.x[store.row])

    known, category = episode[LABELLED].edge_index
    assert not store.is_query[known].any()
    assert torch.equal(category, store.y[known])
    assert len(category.unique()) == shape.ways
    assert store.is_query.sum() == shape.queries
    if protocol.min_queries is None:
        assert shape.queries == shape.ways * protocol.queries
    if not protocol.imbalanced:
        assert len(episode.answers.bincount().unique()) == 1
    if protocol.min_shots is None:
        assert shape.labelled == shape.ways * max(1, round(protocol.labelled * protocol.shots))
        assert shape.supports == (
            shape.labelled if protocol.labelled_only else shape.ways * protocol.shots
        )


def test_the_labelled_only_control_is_the_same_episode_without_the_unlabelled(toy):
    semi = Protocol(shots=5, labelled=0.2)
    full, control = (EpisodeSampler(toy, p)[4] for p in (semi, semi.changed(labelled_only=True)))
    kept = full["instance"].is_query | full.labels.any(1)
    assert torch.equal(full["instance"].row[kept], control["instance"].row)


def test_the_order_of_unlabelled_rows_says_nothing_about_labels(toy):
    batch = EpisodeSampler(toy, Protocol(ways=2, shots=2, labelled=0.5, queries=1)).sample(2000)
    assert batch["instance"].y.view(-1, 6)[:, 2:].float().mean(0).sub(0.5).abs().max() < 0.05


@given(protocols)
def test_every_episode_has_the_one_row_order(toy, protocol):
    batch = EpisodeSampler(toy, protocol).sample(2)
    single, generator = batch[1], torch.Generator().manual_seed(0)
    shuffled = single.subgraph({"instance": torch.randperm(len(single.x), generator=generator)})
    given = Episode.from_examples(torch.eye(4), torch.tensor([7, -1, 2, 7]), torch.eye(4)[:1])
    for episode in (batch, shuffled, PerQuery()(batch), given):
        assert torch.equal(episode.supports_first, torch.arange(len(episode.x)))
    assert shuffled.shapes == single.shapes and given["instance"].row.tolist() == [2, 0, 3, 1, 4]
    assert given.x.argmax(1).tolist() == [2, 0, 3, 1, 0] and given.shots.tolist() == [[1, 2]]


def test_imbalanced_counts_follow_the_dirichlet_protocol():
    batch = EpisodeSampler(sized([80] * 5), Protocol(imbalanced=True)).sample(2000)
    counts = torch.nn.functional.one_hot(batch.answers).view(2000, 75, 5).sum(1).float()
    assert counts.mean(0).sub(15).abs().max() < 0.7
    assert counts.std() == pytest.approx(9.05, abs=0.25)


def test_apportioning_by_hand():
    even, weight, group = np.array([3, 3, 4]), np.array([0.55, 0.27, 0.18]), np.zeros(3, int)
    assert _apportion(even, weight, np.array([9, 9, 9]), group).tolist() == [5, 3, 2]
    assert _apportion(even, weight, np.array([3, 9, 9]), group).tolist() == [3, 4, 3]


def test_subsets_are_uniform_over_ordered_choices():
    picks = keyed_subsets(4, np.full(12_000, 2), keyed_bits(np.arange(12_000)))
    counts = Counter(map(tuple, picks.reshape(-1, 2)))
    assert len(counts) == 12
    assert all(880 < count < 1120 for count in counts.values())


def test_a_small_class_is_refused_unless_dropping_is_asked_for():
    data = sized([20, 20, 3, 20])
    with pytest.raises(InputError, match=r"needs 16 examples.*'c2' has 3.*drop_small_classes=True"):
        EpisodeSampler(data, Protocol(ways=2))
    sampler = EpisodeSampler(data, Protocol(ways=2), drop_small_classes=True)
    assert sampler.sample(50)["category"].class_id.unique().tolist() == [0, 1, 3]


def test_more_ways_than_classes_are_refused():
    with pytest.raises(InputError, match=r"need 5 classes.*has 2"):
        EpisodeSampler(sized([20, 20]))
