import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from benchmarks.dense import DenseGNN
from graphfsl import Episode, EpisodeSampler, InputError, Problem, Protocol
from graphfsl.models import GNN

SEMI = Protocol(ways=3, shots=4, queries=2, labelled=0.25)


def scrambled(method):
    """Random weights and statistics, so that no zero initialisation hides a term."""
    torch.manual_seed(0)
    for name, value in method.state_dict().items():
        if value.is_floating_point():
            value.uniform_(0.5, 1.5) if name.endswith("var") else value.normal_(0, 0.2)
    return method.eval()


def test_parameters_match_the_paper():
    method = GNN(Problem(channels=128), metric_start=False)
    assert sum(weight.numel() for weight in method.parameters()) == 335_994


@pytest.mark.parametrize("transductive", [False, True])
def test_equals_the_dense_equations(toy, transductive):
    method = scrambled(
        GNN(Problem(channels=12, ways=3, transductive=transductive), metric_start=False)
    )
    dense = DenseGNN(12, 3).eval()
    for ours, theirs in zip([*method.edges, method.output_edges], dense.scorers, strict=True):
        stages = [
            layer
            for pair in zip(ours.network.linears, ours.network.norms, strict=True)
            for layer in pair
        ]
        layers = [layer for layer in theirs if layer.state_dict()]
        for source, target in zip([*stages, ours.network.score], layers, strict=True):
            target.load_state_dict(source.state_dict())
    for conv, norm, update in zip(method.convs, method.norms, dense.updates, strict=False):
        update[0].load_state_dict(conv.lin.state_dict())
        update[1].load_state_dict(norm.state_dict())
    dense.updates[-1].load_state_dict(method.output.lin.state_dict())

    episode = EpisodeSampler(toy, SEMI)[0]
    nodes = torch.cat([episode.x, episode.labels], 1)
    if transductive:
        expected = dense(nodes[None])[0, episode.queries]
    else:
        support = nodes[~episode["instance"].is_query]
        expected = dense.per_query(support[None], nodes[None, episode.queries])
    assert_close(method.predict(episode), expected, atol=1e-3, rtol=1e-3)


def test_untrained_one_shot_is_the_cosine_nearest_neighbour(toy):
    episode = EpisodeSampler(toy, Protocol(ways=3))[0]
    unit = F.normalize(episode.x, dim=1)
    cosine = unit[episode.queries] @ unit.T @ episode.labels
    logits = GNN(Problem(channels=12, ways=3)).eval().predict(episode)
    assert_close(logits.softmax(1), (12 * cosine).softmax(1))


def test_a_large_class_is_not_favoured():
    support = torch.tensor([[1.0, 0]] + [[0, 1.0]] * 40)
    episode = Episode.from_examples(support, torch.tensor([0] + [1] * 40), torch.ones(1, 2))
    logits = GNN(Problem(channels=2, ways=2)).eval().predict(episode)
    assert_close(logits.softmax(1), torch.full((1, 2), 0.5))


def test_hidden_support_labels_change_nothing(toy):
    method, episode = scrambled(GNN(Problem(channels=12, ways=3))), EpisodeSampler(toy, SEMI)[0]
    other = episode.clone()
    other["instance"].y[~other["instance"].is_query & ~other.labels.any(1)] = 0
    assert torch.equal(method.predict(other), method.predict(episode))
    x = episode.x.requires_grad_()  # as from an encoder that trains
    assert method.loss(other.with_x(x)) == method.loss(episode)


@pytest.mark.parametrize("rule", ["nearest", "attention", "random"])
def test_active_asks_about_one_unlabelled_support_and_uses_the_answer(toy, rule):
    method = scrambled(GNN(Problem(channels=12, ways=3), active=rule))
    whole = EpisodeSampler(toy, SEMI)[0]
    store, supports = whole["instance"], ~whole["instance"].is_query
    labels = torch.where(whole.labels.any(1), store.y, -1)[supports]
    episode = Episode.from_examples(whole.x[supports], labels, whole.x[whole.queries[:1]])
    asked = []

    def answering(label):
        return lambda rows: asked.append(rows.tolist()) or torch.full_like(rows, label)

    first, second = (method.predict(episode, answering(label)) for label in (0, 1))
    assert asked[0] == asked[1] and len(asked[0]) == 1
    assert labels[asked[0][0]] == -1
    assert not torch.allclose(first, second)


def test_the_random_control_is_uniform_over_unlabelled_supports():
    labels, counts = torch.tensor([0, 1, -1, -1, -1, -1]), torch.zeros(7)
    episode = Episode.from_examples(torch.randn(6, 4), labels, torch.randn(1, 4))

    def oracle(rows):
        counts[rows] += 1
        return torch.zeros_like(rows)

    method = GNN(Problem(channels=4, ways=2), active="random", widths=(4,)).eval()
    for seed in range(200):
        method.problem = Problem(channels=4, ways=2, seed=seed)
        method.predict(episode, oracle)
    assert counts[[0, 1, 6]].sum() == 0
    assert counts[2:6].min() > 30


@pytest.mark.parametrize("rule", ["nearest", "attention"])
def test_the_query_loss_trains_the_choice(toy, rule):
    method = scrambled(GNN(Problem(channels=12, ways=3), active=rule)).train()
    method.loss(EpisodeSampler(toy, SEMI).sample(2)).backward()
    assert next(method.request.parameters()).grad.abs().sum() > 0


def test_ragged_episodes_give_finite_gradients(toy):
    protocol = Protocol(ways=4, shots=3, queries=2, min_ways=2, min_shots=1, imbalanced=True)
    method = GNN(Problem(channels=12, ways=4))
    method.loss(EpisodeSampler(toy, protocol).sample(6)).backward()
    assert all(weight.grad.isfinite().all() for weight in method.parameters())


@pytest.mark.parametrize("options", [{}, {"active": "attention"}])
def test_bfloat16_is_close_to_float32(toy, options):
    method = scrambled(GNN(Problem(channels=12, ways=3), widths=(16, 16), **options))
    episode = EpisodeSampler(toy, SEMI).sample(2)
    with torch.autocast("cpu", torch.bfloat16):
        halved = method.predict(episode)
    assert halved.dtype == torch.float32
    assert (halved.softmax(1) - method.predict(episode).softmax(1)).abs().median() < 0.01


def test_more_ways_than_built_for_are_refused(toy):
    with pytest.raises(InputError, match=r"5 ways.*not 7.*protonet"):
        GNN(Problem(channels=12)).predict(EpisodeSampler(toy, Protocol(ways=7))[0])
