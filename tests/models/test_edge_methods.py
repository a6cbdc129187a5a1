"""EGNN and DPGN against their papers' equations."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from graphfsl import Episode, EpisodeSampler, InputError, Problem, Protocol, evaluate, train
from graphfsl.episodes import Shape, complete
from graphfsl.models import DPGN, EGNN
from graphfsl.models.few_shot.labelled_graph import LabelledGraph
from graphfsl.nn import EdgeBlock, EdgeLabelUpdate, row_total

PUBLISHED = {"metric_start": False, "edge_loss": 1.0}
TOGETHER = Problem(channels=12, ways=3, shots=2, transductive=True)


def matrix(values, topology):
    """Row i receives from column j."""
    source, target = topology.edge_index
    return values.new_zeros(topology.num_nodes, topology.num_nodes).index_put(
        (target, source), values
    )


def gated(layer, gates, edges):
    """The layer's output on three nodes, when its gates are the given ones."""
    topology = complete((Shape(2, 2, 0, 1),))
    source, target = topology.edge_index
    for weight in layer.score.network.score.parameters():
        torch.nn.init.zeros_(weight)
    bias, edges = torch.tensor(gates).logit()[target, source], torch.tensor(edges)[target, source]
    return matrix(layer.eval()(torch.randn(3, 4), topology, edges, bias), topology)


GATES = [[0.5, 0.3, 0.8], [0.3, 0.5, 0.2], [0.8, 0.2, 0.5]]
START = [[0, 0, 0.5], [0, 0, 0.5], [0.5, 0.5, 0]]


def test_edge_label_update_by_hand():
    expected = torch.tensor([[0, 0, 8 / 11], [0, 0, 11 / 23], [0.8, 0.2, 0]])
    assert_close(gated(EdgeLabelUpdate(4), GATES, START), expected, atol=1e-4, rtol=0)


def test_a_constant_gate_leaves_edge_labels():
    same = gated(EdgeLabelUpdate(4), [[0.7] * 3] * 3, START)
    assert_close(same, torch.tensor(START), atol=1e-5, rtol=0)


def test_edge_block_by_hand():
    assert_close(
        gated(EdgeBlock(4), GATES, START)[2], torch.tensor([0.4, 0.1, 0]), atol=1e-4, rtol=0
    )


def test_parameter_counts_are_the_papers():
    def count(*modules):
        return sum(weight.numel() for module in modules for weight in module.parameters())

    assert count(EGNN(Problem(channels=128), **PUBLISHED)) == 493_923
    for shots, published in ((1, 1_060_609), (5, 1_083_169)):
        model = DPGN(Problem(channels=128, shots=shots, transductive=True), **PUBLISHED)
        assert count(model, model.points[0]) == published  # with the update that feeds nothing


def prepared(kind, toy, **options):
    torch.manual_seed(0)
    model = kind(TOGETHER, **PUBLISHED, **options).double()
    episode = EpisodeSampler(toy, Protocol(ways=3, shots=2, queries=2, imbalanced=True))[0]
    episode = episode.with_x(episode.x.double())
    model.loss(episode)  # moves batch norm's statistics
    return model.eval(), episode, model.graph_of(episode)


def dense_gate(score, x):
    difference = x[:, None] - x
    difference = difference.square() if score.squared else difference.abs()
    return score.network(difference.flatten(0, 1)).view(len(x), -1).sigmoid()


def keep_totals(edges, gate):
    return F.normalize(edges * gate, p=1, dim=1) * edges.sum(1, True)


def balanced(edges, truth):
    counted = 1 - torch.eye(12)
    counted[:6, :6] = 0
    same = truth @ truth.T
    return (
        -edges[counted * same > 0].log().mean() - (1 - edges)[counted * (1 - same) > 0].log().mean()
    )


def test_egnn_equals_the_dense_equations(toy):
    model, episode, graph = prepared(EGNN, toy, hidden_channels=6)
    x, labels, off, loss = graph.x, graph.labels[:6], 1 - torch.eye(12), 0
    same = F.pad(labels @ labels.T, (0, 6, 0, 6), value=0.5)
    for conv, update, weight in zip(model.convs, model.updates, (0.5, 0.5, 1), strict=True):
        plus, minus = same * off, (1 - same) * off
        x = conv.network(
            torch.cat([x, *(F.normalize(e, p=1, dim=1) @ x for e in (plus, minus))], 1)
        )
        gate = dense_gate(update.score, x)
        plus, minus = keep_totals(plus, gate), keep_totals(minus, 1 - gate)
        same = (plus + 1e-6) / (plus + minus + 2e-6)
        loss += weight * balanced(same, graph.truth) / 3
    assert_close(model.predict(episode).softmax(1), F.normalize(same[6:, :6] @ labels, p=1, dim=1))
    assert_close(model.loss(episode), loss)


def test_dpgn_equals_the_dense_equations(toy):
    model, episode, graph = prepared(DPGN, toy, generations=3, hidden_channels=8)
    x, labels, eye, loss = model.project(graph.x), graph.labels[:6], torch.eye(12), 0

    def block(layer, nodes, edges):
        gated = keep_totals(edges * (1 - eye), dense_gate(layer.score, nodes))
        return F.normalize(gated + eye + 1e-6, p=1, dim=1)

    d = F.pad(labels @ labels.T, (0, 0, 0, 6), value=1 / 6)
    spread = torch.cat([d, F.pad(d[6:].T, (0, 0, 0, 6))], 1)
    points = block(model.first_edges, x, spread)
    for g in range(3):
        points = block(model.point_edges[g], x, points)
        assert_close(points.diagonal()[6:], x.new_full([6], (g + 2) / (g + 3)), atol=1e-3, rtol=0)
        d = F.leaky_relu(model.distributions[g].lin(torch.cat([points[:, :6], d], 1)))
        spread = block(model.distribution_edges[g], d, spread)
        nodes = F.cross_entropy(-torch.cdist(x[6:], x[:6]).square() @ labels, episode.answers)
        sides = nodes + balanced(spread, graph.truth)
        loss += (0.2 if g < 2 else 1) * (balanced(points, graph.truth) + 0.1 * sides) / 3
        if g < 2:
            x = model.points[g].network(
                torch.cat([x, F.normalize(spread * (1 - eye), p=1, dim=1) @ x], 1)
            )
    assert_close(
        model.predict(episode).softmax(1), F.normalize(points[6:, :6] @ labels, p=1, dim=1)
    )
    assert_close(model.loss(episode), loss)


def test_undecided_edges_cost_two_log_two(toy):
    graph = prepared(EGNN, toy)[2]
    assert graph.edge_loss(torch.full([132], 0.5)) == pytest.approx(2 * math.log(2))


@pytest.mark.parametrize("kind", [EGNN, DPGN])
def test_hidden_support_labels_reach_neither_vote_nor_loss(kind, toy):
    model = kind(TOGETHER, edge_loss=0.5).eval()
    episode = EpisodeSampler(toy, Protocol(ways=3, shots=4, labelled=0.5, queries=2)).sample(2)
    scrambled = episode.clone()
    scrambled["instance"].y[~episode.taught] = 0
    assert (scrambled["instance"].y != episode["instance"].y).any()
    assert_close(model(scrambled), model(episode), atol=0, rtol=0)
    assert_close(model.loss(scrambled), model.loss(episode), atol=0, rtol=0)


def test_inductive_egnn_is_the_transductive_one_on_single_queries(toy):
    together, episode, _ = prepared(EGNN, toy)
    alone = EGNN(Problem(channels=12), **PUBLISHED).double().eval()
    alone.load_state_dict(together.state_dict())
    support = ~episode["instance"].is_query
    singles = [
        together(
            Episode.from_examples(episode.x[support], episode["instance"].y[support], query[None])
        )
        for query in episode.x[episode.queries]
    ]
    assert_close(alone(episode), torch.cat(singles))


@pytest.mark.parametrize("kind", [EGNN, DPGN])
def test_enough_neighbours_are_the_complete_graph(kind, toy):
    (whole, episode, _), (sparse, *_) = prepared(kind, toy), prepared(kind, toy, neighbours=11)
    assert_close(sparse(episode), whole(episode))


@given(st.lists(st.tuples(st.integers(2, 5), st.integers(1, 30)), min_size=1, max_size=3))
def test_a_sparse_node_hears_the_labelled_and_few_others(sizes):
    shapes = tuple(Shape(2, labelled, 0, queries) for labelled, queries in sizes)
    labelled = torch.cat([torch.arange(s.instances) < s.labelled for s in shapes])
    labels = labelled[:, None].float()
    graph = LabelledGraph(
        torch.randn(len(labels), 3), labels, labels, labels[:, 0], labels, shapes, neighbours=4
    )
    heard = matrix(torch.ones(graph.topology.edge_index.shape[1]), graph.topology)
    allowed = (graph.owner[:, None] == graph.owner) & ~torch.eye(len(labels), dtype=torch.bool)
    assert heard.sum() == graph.topology.edge_index.shape[1]
    assert (heard <= allowed).all() and heard[:, ~labelled].sum(1).max() <= 4
    assert (heard[:, labelled] == allowed[:, labelled]).all()
    assert_close(row_total(heard[heard > 0], graph.topology), heard.sum(1)[graph.topology.target])


def test_training_varies_the_queries_unless_the_papers_protocol_is_asked_for(toy, tmp_path):
    settings = {"method": "dpgn", "transductive": True, "steps": 1, "validate_every": 0}
    varied = train(toy, out=tmp_path / "a", **settings).settings.training_protocol
    assert varied.imbalanced and (varied.min_queries, varied.queries) == (1, 15)
    run = train(toy, out=tmp_path / "b", queries=1, imbalanced=False, **settings)
    assert str(run.settings.training_protocol) == "5-way 1-shot, 1 queries a class (balanced)"
    assert evaluate(toy, run=run, episodes=5, queries=6, imbalanced=True).accuracy > 60
    for change in ({"ways": 4}, {"ways": 6}, {"shots": 2}):
        with pytest.raises(InputError, match=r"limited to the.*egnn"):
            evaluate(toy, run=run, episodes=1, **change)
    with pytest.raises(InputError, match="5 labelled nodes of 5 classes, not 6"):
        run.model.method(
            Episode.from_examples(torch.randn(6, 12), torch.arange(6) % 5, torch.randn(2, 12))
        )


@pytest.mark.parametrize("method", ["egnn", "dpgn", "cmgnn", "ppn", "ppn+"])
def test_an_encoder_trains_and_resumes_exactly(method, make_images, tmp_path):
    from graphfsl import build_graph, load_dataset

    folder = make_images({f"group{n % 3}/class{n}": 10 for n in range(8)}, size=16)
    data = load_dataset(folder).with_split(["train", "train", "val", "test"] * 2)
    settings = {"method": method, "graph": build_graph(data), "ways": 2, "queries": 2, "batch": 1}
    settings |= {"transductive": True, "validate_every": 0, "options": {"hidden_channels": 8}}
    whole = train(data, out=tmp_path / "whole", steps=27, **settings)
    start = train(data, out=tmp_path / "parts", steps=3, **settings).model.encoder.state_dict()
    parts = train(data, out=tmp_path / "parts", steps=27, resume=True)
    assert_close(parts.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert any((start[k] != v).any() for k, v in whole.model.encoder.named_parameters())
    assert evaluate(data, run=whole, episodes=10).accuracy > 90
