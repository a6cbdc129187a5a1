import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from graphfsl import CategoryGraph, EpisodeSampler, InputError, Run, evaluate, train
from graphfsl.episodes import Episode, PerQuery, Protocol, Shape
from graphfsl.models.few_shot.kgprop import DEFAULTS
from graphfsl.models.few_shot.kgprop_prior import ClassPrior
from graphfsl.models.few_shot.kgprop_refinement import Refinement
from graphfsl.nn import DenseBatch, InstanceToCategory, class_means
from graphfsl.nn.whitening import main_axes, whiten
from knowledge.relations import Relations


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
    episode = EpisodeSampler(data, split="train", graph=graph, known=run.model.base_classes)[0]
    method, own = run.model.method, episode["category"].base_id
    batch = DenseBatch(episode, episode.x, method.to_category)
    scalars, means = method.solve(batch).scalars, batch.class_means(batch.x)

    def messages(flipped):
        base = class_means(torch.from_numpy(data.x), torch.from_numpy(data.y))[:40]
        base[flipped] *= -1
        return method.prior(batch, means, base, scalars)[0]

    relative = next(c for c in range(40) if c % 10 == own[0] % 10 and c not in own)
    assert torch.equal(messages(own), messages([]))
    assert not torch.allclose(messages([relative]), messages([]), atol=0.01)


def test_the_class_prior_is_gaussian_process_regression():
    """Class 0 has no shot, so it takes its messages at full weight."""
    torch.manual_seed(0)
    table = F.normalize(torch.rand(7, 3)) @ F.normalize(torch.rand(7, 3)).T
    table = ((table + table.T) / 2).fill_diagonal_(1)
    table[1:3, 3:] = table[3:, 1:3] = 0  # only class 0 is related to the four base classes
    parts = (table[:3, :3], table[:3, 3:], table[3:, 3:])
    relations = Relations(*(part[..., None].numpy() for part in parts), np.full(3, -1))
    support, labels, base = torch.randn(3, 5), torch.tensor([1, 2, 2]), torch.randn(4, 5)
    episode = Episode.from_examples(
        support, labels, support[:1], class_ids=torch.arange(3), relations=relations
    )
    batch, prior = DenseBatch(episode, episode.x, InstanceToCategory()), ClassPrior()
    prior.related = parts[2][..., None]
    logs = {"prior_centring": -30, "prior": 0, "peer_noise": -1, "peers": 0, "blind_peers": -0.5}
    means = batch.class_means(batch.x)
    found = prior(batch, means, base, {k: torch.full((1, 1, 1), float(v)) for k, v in logs.items()})

    noisy = parts[2] + (0.01 + math.exp(-1)) * torch.eye(4)
    from_base = parts[1][0] @ torch.linalg.inv(noisy)
    noise = torch.diag(math.exp(-1) / torch.tensor([1.0, 2]))
    from_peers = math.exp(-0.5) * table[0, 1:3] @ torch.linalg.inv(table[1:3, 1:3] + noise)
    expected = from_base @ (base - base.mean(0)) + from_peers @ (
        means[0, 1:] - means[0, 1:].mean(0)
    )
    assert_close(found[0][0, 0], expected, atol=1e-4, rtol=1e-3)
    assert_close(
        found[1][0, 0], torch.cat([from_base, torch.zeros(1), from_peers]), atol=1e-4, rtol=1e-3
    )


def test_refinement_follows_its_equations():
    torch.manual_seed(0)
    z, start, bias = (
        F.normalize(torch.randn(7, 4)),
        1.3 * F.normalize(torch.randn(2, 4)),
        torch.randn(2),
    )
    labels, free = torch.eye(7)[:, :2], (torch.arange(7) >= 2)[:, None]
    s = {name: 0.5 * torch.randn(()) for name in json.loads(DEFAULTS.read_text())}
    scalars, shapes = {k: v.view(1, 1, 1) for k, v in s.items()}, (Shape(2, 2, 0, 5),)
    found = Refinement(3, 1)(z[None], labels[None], start[None], bias[None, None], shapes, scalars)

    cosine = z @ z.T
    near = torch.zeros(7, 7).scatter_(1, (cosine - 3 * torch.eye(7)).topk(3).indices, 1)
    usual = (near * cosine).sum(1) / 3
    at_target, at_source = cosine - usual[:, None], cosine - usual
    spread = ((near * at_target**2).sum() / 21 + 1e-4).sqrt()
    score = s["edge_bias"] + 5 * s["edge_cosine"] * cosine
    score = score + (s["edge_source"] * at_source + s["edge_target"] * at_target) / spread
    weight = near * score.sigmoid() / 3
    smooth = F.normalize(z + s["smoothing"].exp() * weight @ z)
    smooth = F.normalize(z + s["second_smoothing"].exp() * weight @ smooth)
    belief = (s["first_sharpness"].exp() * smooth @ start.T + bias).softmax(1) * free
    anchor = 2 * s["anchor"].exp() * start / 1.3 + s["smooth_anchor"].exp() * smooth[:2]
    prototypes = F.normalize(anchor + belief.T @ smooth) * 1.3 ** (2 / (2 + belief.sum(0)))[:, None]
    logits = s["last_sharpness"].exp() * smooth @ prototypes.T + bias
    logits += 5 * s["last_memory"] * z @ start.T + 3 * s["last_vote"] * weight @ (belief + labels)
    logits += s["last_size"] * (belief.sum(0) + s["size_prior"].exp() - belief).log()
    assert_close(found, (prototypes[None], logits[None]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [3, 20])
def test_damping_is_a_matrix_power(count):
    rows, x = torch.randn(count, 6).double(), torch.randn(4, 6).double()
    expected = x @ torch.linalg.inv(torch.eye(6) + rows.T @ rows)
    assert_close(whiten(x, *main_axes(rows, 6), torch.tensor(1.0)), expected)
