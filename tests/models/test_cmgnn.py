import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphfsl import (
    CategoryGraph,
    Dataset,
    Episode,
    EpisodeSampler,
    FewShotClassifier,
    InputError,
    Problem,
    Protocol,
    evaluate,
    train,
)
from graphfsl.models import CMGNN
from graphfsl.models.few_shot.cmgnn_nodes import MetaKnowledge, mixup
from graphfsl.models.few_shot.labelled_graph import LabelledGraph
from graphfsl.testing import toy_graph
from knowledge.descriptions import described, descriptions

QUICK = {"method": "cmgnn", "steps": 0, "validate_every": 0}


@pytest.fixture(scope="module")
def episodes(toy):
    graph = described(toy_graph(toy))
    sampler = EpisodeSampler(toy, Protocol(ways=3, queries=2), graph=graph)
    width = descriptions(graph, toy.classes).shape[1]
    return sampler.sample(8), Problem(channels=12, ways=3, vector_channels=width, transductive=True)


@pytest.mark.parametrize("host", ["egnn", "dpgn"])
def test_without_extra_nodes_it_is_its_host(episodes, host):
    batch, problem = episodes
    model = CMGNN(problem, host=host, mixup=0, meta_nodes=False).eval()
    assert_close(model(batch), model.host(batch), atol=0, rtol=0)


def test_initial_edges_of_blends_by_hand():
    episode = Episode.from_examples(torch.eye(4)[:3], torch.arange(3), torch.eye(4)[3:])
    graph = LabelledGraph.of(episode, episode.x)
    graph = graph.joined_by(*mixup(graph, [2], torch.tensor([[0, 0, 0.3]] * 2)), [2])
    assert_close(graph.x[3], torch.tensor([0.3, 0.7, 0, 0]))
    into_blend = graph.initial_edges(0.5)[graph.topology.target == 3]
    assert_close(into_blend, torch.tensor([0.3, 0.7, 0, 0.58, 0.5]))


def test_blends_never_hold_a_query(episodes):
    batch, problem = episodes
    model, x = CMGNN(problem, mixup=5).eval(), batch.x + batch["instance"].is_query[:, None]
    graph, other = (model.graph_of(episode)[0] for episode in (batch, batch.with_x(x)))
    assert graph.is_labelled.sum() == 8 * 3 * 7
    assert (graph.x == other.x).all(1).equal(graph.is_labelled)
    assert_close(graph.labels.sum(1), graph.is_labelled.float())


def test_a_meta_node_depends_on_its_class_alone(episodes):
    batch, problem = episodes
    meta, class_id = (
        CMGNN(problem, metric_start=False).meta_nodes(batch),
        batch["category"].class_id,
    )
    same = class_id[:, None] == class_id
    assert same.sum() > len(same)
    assert ((meta[:, None] - meta).abs().amax(2) < 1e-5).equal(same)
    layer = MetaKnowledge(3, 4)
    torch.nn.init.zeros_(layer.projection)
    assert_close(layer(torch.randn(1, 3))[0], layer.knowledge.mean(0))


def test_distance_loss(episodes):
    batch, problem = episodes
    model, store = CMGNN(problem, metric_start=False), batch["instance"]
    at_meta = model.meta_nodes(batch).detach()[3 * store.batch + store.y]
    assert model.graph_of(batch.with_x(at_meta))[1].item() == pytest.approx(0, abs=1e-9)
    assert model.graph_of(batch.with_x(at_meta + 2))[1].item() == pytest.approx(4, rel=1e-4)
    graph, distance = model.graph_of(batch)
    for loss in (distance, model.host.loss_on(graph, batch)):
        gradients = torch.autograd.grad(loss, list(model.meta.parameters()), retain_graph=True)
        assert all(gradient.any() for gradient in gradients)


def test_true_vectors_help_and_shuffled_ones_do_not(families, tmp_path):
    data, graph = families
    rows = graph.embeddings(10)
    scores = {}
    for name, vectors in (("true", rows), ("shuffled", np.random.default_rng(0).permutation(rows))):
        told = CategoryGraph(graph.names).with_vectors("words", vectors)
        run = train(data, out=tmp_path / name, graph=told, transductive=True, **QUICK)
        scores[name] = evaluate(data, run=run, episodes=60, queries=4).accuracy
    run = train(data, out=tmp_path / "host", transductive=True, **QUICK | {"method": "egnn"})
    host = evaluate(data, run=run, episodes=60, queries=4).accuracy
    assert scores["true"] > host + 5 and scores["shuffled"] < host + 1


def test_new_classes_are_placed_in_the_runs_coordinates(families, tmp_path):
    data, graph = families
    seen, new = data.subset(data.y < 50), data.subset(data.y >= 50)
    edges = [edge for edge in graph.edges if edge.source in seen.classes]
    first = CategoryGraph(seen.classes, graph.concepts.values(), edges)
    run = train(seen, out=tmp_path / "run", graph=first, **QUICK)
    vectors = descriptions(described(graph, run.graph, seen.classes), graph.names)
    assert_close(vectors[:50], descriptions(run.graph, seen.classes))
    assert ((vectors[50:] @ vectors[:50].T).argmax(1) % 10 == np.arange(10)).all()

    names = np.array(new.classes)[new.y]
    fitted = FewShotClassifier(run=run, graph=graph).fit(new.x[::25], names[::25])
    fitted.save(tmp_path / "fitted")
    assert FewShotClassifier.load(tmp_path / "fitted").score(new.x, names) > 0.4
    with pytest.raises(InputError, match="lacks the classes 'c50'"):
        FewShotClassifier(run=run).fit(new.x[::25], names[::25])
    other = CategoryGraph(graph.names).with_vectors("words", vectors)
    with pytest.raises(InputError, match="describes classes by edges"):
        FewShotClassifier(run=run, graph=other).fit(new.x[::25], names[::25])


def test_attributes_are_the_default_and_a_zero_vector_is_refused(toy, tmp_path):
    attributes = np.random.default_rng(0).random((56, 5))
    data = Dataset(toy.x, toy.y, toy.classes, toy.class_split, attributes)
    assert train(data, out=tmp_path / "a", **QUICK).settings.problem.vector_channels == 5
    attributes[3] = 0
    with pytest.raises(InputError, match="Nothing describes 'class 3'"):
        train(data, out=tmp_path / "b", **QUICK)


@pytest.mark.parametrize("suffix", [".json", ".graphml"])
def test_word_vectors_are_stored_with_the_graph(cli, tmp_path, suffix):
    (tmp_path / "names.txt").write_text("otter\nseal\n")
    (tmp_path / "words.txt").write_text("seal 0.1 1e-7\notter 3 -4\n")
    out = tmp_path / f"graph{suffix}"
    cli("graph", tmp_path / "names.txt", "--word-vectors", tmp_path / "words.txt", "--out", out)
    stored = CategoryGraph.load(out).prune(top_k=1).vectors["words"]
    assert (stored == np.float32([[3, -4], [0.1, 1e-7]])).all()
