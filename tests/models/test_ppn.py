import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphfsl import (
    CategoryGraph,
    EpisodeSampler,
    FewShotClassifier,
    InputError,
    Problem,
    evaluate,
    train,
    weak_benchmark,
)
from graphfsl.models import Examples, PPNPlus
from graphfsl.models.few_shot.ppn_parents import PrototypeBuffer, parent_trust
from graphfsl.nn import PrototypePropagation
from graphfsl.nn.metric import prototype_logits

QUICK = {"steps": 30, "validate_every": 15}


def test_propagation_by_hand():
    layer = PrototypePropagation(2, 2)
    for weight in layer.parameters():
        torch.nn.init.eye_(weight)
    x = torch.tensor([[9.0, 9], [2, 0], [0, 4], [1, 0], [5, 5]])
    edges = torch.tensor([[0, 1, 2, 3], [1, 3, 3, 4]])
    near = 1 / (1 + math.exp(-1))
    parents = torch.tensor([[9, 9], [9, 9], [0, 4], [2 * near, 4 * (1 - near)], [1, 0]])
    assert_close(layer(x, edges, 0.25), 0.25 * x + 0.75 * parents)
    layer.hops = 2
    assert_close(layer(x, edges, 0.25)[4], 0.25 * x[4] + 0.75 * parents[3])


def test_the_buffer_skips_unknown_parents_and_keeps_negative_means():
    above = torch.tensor([[0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 1, 0]]).bool()
    buffer = PrototypeBuffer(1)
    buffer.fit(
        torch.tensor([[-2.0], [-4], [7]]), torch.tensor([0, 0, 3]), above, torch.tensor([2, 1, 1])
    )
    assert buffer.means[:, 0].tolist() == [-3, 7, 0, 7]
    lineages = torch.tensor([[1, 1, 0], [1, 0, 1]]).bool()
    assert buffer.lowest_known(lineages).tolist() == [[0, 1, 0], [1, 0, 0]]


def test_a_full_own_share_is_protonet_and_levels_add_their_losses(families):
    data, graph = families
    episode = EpisodeSampler(data, graph=graph).sample(1)
    model, means = PPNPlus(Problem(channels=48), own_share=1), torch.eye(10, 48)
    model.buffer.fit(means, torch.arange(10), torch.zeros(10, 10).bool(), torch.ones(10).long())
    logits = prototype_logits(episode.x, episode)
    assert_close(model(episode), logits)
    present = episode["category"].ancestors.any(0).nonzero()[:, 0]
    coarse = math.log(1 + (len(present) - 1) * math.exp(-2))
    loss = model.level_loss((episode, Examples(means[present], present)))
    assert_close(loss, torch.nn.functional.cross_entropy(logits, episode.answers) + coarse)


def test_a_parent_is_trusted_as_far_as_its_episode_bears_the_hierarchy_out():
    own, coarse = torch.eye(8)[:4].repeat(2, 1), torch.eye(8)
    parents = torch.eye(8)[[0, 1, 2, 7, 0, 5, 6, 7]].bool()
    trust = parent_trust(own, coarse, parents, torch.arange(8) // 4)[:, 0]
    assert trust[:3].min() > 0.9 > trust[4] > 0.1 and trust[[3, 5, 6, 7]].max() < 0.05


def rewired(graph, names):
    """These classes take each other's parents."""
    new = dict(zip(names, np.roll(names, 3).tolist(), strict=True))
    edges = (edge._replace(source=new.get(edge.source, edge.source)) for edge in graph.edges)
    return CategoryGraph(graph.names, graph.concepts.values(), edges)


def test_true_parents_help_ppn_plus_and_ppn_never_reads_them(families, tmp_path):
    data, graph = families
    data, wrong = weak_benchmark(data, graph), rewired(graph, graph.names[50:])
    plus, plain = (
        train(data, method=m, out=tmp_path / m, graph=graph, **QUICK) for m in ("ppn+", "ppn")
    )

    def score(**arguments):
        return evaluate(data, episodes=60, **arguments).accuracy

    alone = score(method="protonet")
    assert score(run=plus, options={"own_share": 1}) == pytest.approx(alone, abs=0.05)
    assert score(run=plus) > alone + 10
    assert score(run=plus, graph=wrong) > alone - 1
    assert score(run=plus, graph=rewired(graph, graph.names[50:55])) > alone
    assert score(run=plus, graph=wrong, options={"check_parents": False}) < alone - 10
    assert score(run=plain) == score(run=plain, graph=wrong) > alone


@pytest.mark.parametrize("method", ["ppn", "ppn+"])
def test_no_test_example_shapes_training(families, tmp_path, method):
    data, graph = families
    noisy = replace(data, examples=np.where(data.y[:, None] >= 50, 99, data.x))
    clean, spoilt = (
        train(d, method=method, out=tmp_path / str(n), graph=graph, **QUICK)
        for n, d in enumerate((data, noisy))
    )
    assert_close(spoilt.model.state_dict(), clean.model.state_dict(), atol=0, rtol=0)
    assert spoilt.settings.outcome.val_accuracy == clean.settings.outcome.val_accuracy


def test_ppn_keeps_other_methods_episodes_and_takes_classes_outside_its_graph(families, tmp_path):
    data, graph = families
    run = train(data, method="ppn", out=tmp_path / "run", graph=graph, steps=0)
    ours, theirs = (
        evaluate(data, run=run, episodes=5, options={"own_share": 1}),
        evaluate(data, method="protonet", episodes=5),
    )
    assert (ours.predicted == theirs.predicted).all()
    x, names = data.x[data.y >= 58], np.repeat(["new", "newer"], 25)
    assert FewShotClassifier(run=run).fit(x[::5], names[::5]).score(x, names) > 0.8


def test_a_hierarchy_is_required(toy, tmp_path):
    with pytest.raises(InputError, match="Pass `graph`"):
        train(toy, method="ppn", out=tmp_path / "run")
    with pytest.raises(InputError, match="no parent of two classes"):
        train(toy, method="ppn+", out=tmp_path / "run", graph=CategoryGraph(toy.classes))
