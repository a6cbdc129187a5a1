import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from graphfsl import EpisodeSampler, InputError, Problem, Protocol, evaluate
from graphfsl.models import TIM, LaplacianShot, ProtoNet, PTMap, SimpleShot
from graphfsl.nn import DenseBatch, InstanceToCategory
from graphfsl.nn.label_spreading import spread_labels
from graphfsl.nn.transport import sinkhorn

PROBLEM = Problem(channels=12, transductive=True)


@pytest.fixture
def episode(toy):
    return EpisodeSampler(toy, Protocol(ways=3, shots=2, queries=4, imbalanced=True))[0]


def test_propagation_by_hand():
    scores = spread_labels(torch.tensor([[[0.0, 1], [1, 0]]]), torch.tensor([[[1.0], [0]]]), 0.5)
    assert_close(scores.flatten(), torch.tensor([1, 0.5]) / 0.75)


def test_sinkhorn_by_hand():
    logits = torch.tensor([[[4.0, 1], [1, 1]]]).log()
    scaling = sinkhorn(logits, torch.ones(1, 1, 2), torch.ones(1, 2, 1), torch.zeros(1, 2, 1))
    assert_close(
        (logits + scaling).softmax(1)[0], torch.tensor([[2.0, 1], [1, 2]]) / 3, atol=1e-4, rtol=0
    )


def test_without_their_own_terms_they_are_nearest_means(episode):
    plain = LaplacianShot(PROBLEM, strength=0, rectify=False).predict(episode)
    assert_close(plain, SimpleShot(PROBLEM).predict(episode))
    expected = 7.5 * ProtoNet(PROBLEM).predict(episode.with_x(F.normalize(episode.x)))
    assert_close(TIM(PROBLEM, steps=0).predict(episode).log_softmax(1), expected.log_softmax(1))


def test_ptmap_equals_its_equations(episode):
    x, is_query = (
        F.normalize(episode.x.sign() * (episode.x.abs() + 1e-6).sqrt()),
        episode["instance"].is_query,
    )
    support, query = (F.normalize(part - part.mean(0)) for part in (x[~is_query], x[is_query]))
    labels = episode.labels[~is_query]
    means = labels.T @ support / 2
    for _ in range(4):
        plan = (-10 * torch.cdist(query, means).square()).double().exp()
        for _ in range(3000):
            plan = F.normalize(4 * F.normalize(plan, p=1, dim=0), p=1, dim=1)
        weights = torch.cat([labels, plan.float()])
        means = means + 0.2 * (
            F.normalize(weights, p=1, dim=0).T @ torch.cat([support, query]) - means
        )
    assert_close(
        PTMap(PROBLEM, steps=3).predict(episode).softmax(1), plan.float(), atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("options", [{}, {"alpha": 2}, {"alpha": 7}, {"metric": "cosine"}])
def test_tims_gradient_equals_autograd(episode, options):
    method = TIM(PROBLEM, temperature=4, **options)
    batch = DenseBatch(episode, method.prepare(episode.x).double(), InstanceToCategory())
    weights = batch.class_means(batch.x).requires_grad_()
    p = method.logits(weights, batch.x, batch.shots > 0)[0].T.softmax(1)

    def entropy(p):
        alpha = method.alpha
        return -(p * p.log()).sum(-1) if alpha == 1 else (1 - (p**alpha).sum(-1)) / (alpha - 1)

    fit = -(batch.labels[0] * p.log()).sum() / 6
    loss = method.fit * fit - entropy(p[6:].mean(0)) + method.confidence * entropy(p[6:]).mean()
    assert_close(
        method.gradient_function(batch)(weights.detach()),
        torch.autograd.grad(loss, weights)[0],
        atol=1e-6,
        rtol=1e-5,
    )


def test_a_transductive_method_asks_for_the_flag(toy):
    with pytest.raises(InputError, match="transductive=True"):
        evaluate(toy, method="ptmap")
