from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphfsl import CategoryGraph, EpisodeSampler, InputError, Run, evaluate, train
from graphfsl.episodes import PerQuery, Protocol
from graphfsl.nn.whitening import main_axes, whiten


def accuracy(data, **arguments):
    return evaluate(data, method="kgprop", ways=10, episodes=60, **arguments).accuracy


def test_a_right_graph_helps_and_a_wrong_one_does_no_harm(families):
    data, graph = families
    renamed = dict(
        zip(graph.names, np.random.default_rng(0).permutation(graph.names).tolist(), strict=True)
    )
    wrong = CategoryGraph(
        graph.names,
        graph.concepts.values(),
        [e._replace(source=renamed[e.source]) for e in graph.edges],
    )
    plain = accuracy(data)
    assert accuracy(data, graph=graph) > plain + 10
    assert accuracy(data, graph=wrong) > plain - 0.5


def test_unlabelled_examples_help(families):
    data, plain = families[0], accuracy(families[0])
    assert accuracy(data, transductive=True, imbalanced=True) > plain + 3
    assert accuracy(data, shots=10, labelled=0.1) > plain + 2


def test_the_graph_is_joined_by_name(families):
    data, graph = families
    reordered = CategoryGraph(graph.names[::-1], graph.concepts.values(), graph.edges)
    assert accuracy(data, graph=reordered) == pytest.approx(accuracy(data, graph=graph), abs=0.05)
    with pytest.raises(InputError, match="lacks the classes 'C-new'"):
        accuracy(replace(data, classes=[*data.classes[:-1], "C-new"]), graph=graph)


def test_a_run_keeps_its_graph_and_resumes_exactly(families, tmp_path):
    data, graph = families
    settings = {"method": "kgprop", "graph": graph, "validate_every": 0}
    whole = train(data, out=tmp_path / "whole", steps=4, **settings)
    train(data, out=tmp_path / "parts", steps=2, **settings)
    parts = train(data, out=tmp_path / "parts", steps=4, resume=True)
    assert_close(parts.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert Run.load(parts.folder).graph == graph
    assert evaluate(data, run=parts, ways=10, episodes=60).accuracy > accuracy(data) + 10


def test_with_a_graph_batching_and_other_queries_change_nothing(families, tmp_path):
    data, graph = families
    run = train(data, out=tmp_path / "run", method="kgprop", graph=graph, steps=0, validate_every=0)
    method, known = run.model.method, run.settings.data.known_classes
    protocol = Protocol(shots=3, queries=2, min_ways=2, min_shots=1)
    sampler = EpisodeSampler(data, protocol, split="test", graph=graph, known=known)
    batch = sampler.sample(3)
    together = method.predict(batch)
    assert_close(method.predict(PerQuery()(batch)), together, atol=1e-3, rtol=1e-3)
    alone = method.predict(sampler[0])
    assert_close(together[: len(alone), : alone.shape[1]], alone, atol=1e-3, rtol=1e-3)


def test_a_training_class_does_not_predict_itself(families, tmp_path):
    data, graph = families
    run = train(data, out=tmp_path / "run", method="kgprop", graph=graph, steps=0, validate_every=0)
    episode = EpisodeSampler(
        data, split="train", graph=graph, known=run.settings.data.known_classes
    )[0]
    assert run.model.method.knowledge_used(episode).shape == (5, 35 + 5)


@pytest.mark.parametrize("count", [3, 20])
def test_damping_is_a_matrix_power(count):
    rows, x = torch.randn(count, 6).double(), torch.randn(4, 6).double()
    expected = x @ torch.linalg.inv(torch.eye(6) + rows.T @ rows)
    assert_close(whiten(x, *main_axes(rows, 6), torch.tensor(1.0)), expected)
