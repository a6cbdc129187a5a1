import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from graphfsl import Problem, evaluate
from graphfsl.models import DUS, ESZSL, Examples
from graphfsl.models.zero_shot.decision import Decision
from graphfsl.models.zero_shot.dus_vae import PowerSpherical, VonMisesFisher, wasserstein
from graphfsl.models.zero_shot.synthesis import Critic
from graphfsl.models.zero_shot.tgg_bank import Bank, class_graph, first_of_each
from graphfsl.models.zero_shot.tgg_network import Relation, RelationGraph, dual_loss, graph_loss
from graphfsl.nn import DensePropagation, MultiHeadSAGEConv
from graphfsl.nn.label_spreading import spread_labels
from graphfsl.testing import toy_graph
from knowledge.graph_similarity import structural_similarity
from knowledge.taxonomy import clustered

PROBLEM = Problem(channels=6, vector_channels=4, classes=7, task="zero-shot")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def known(seeded):
    return Examples(torch.randn(50, 6), torch.arange(50) % 5, vectors=torch.randn(7, 4))


def test_eszsl_is_the_stationary_point_of_its_objective(known):
    method = ESZSL(PROBLEM, feature_ridge=0.5, vector_ridge=2.0)
    method.solve(known)
    x, a = known.x, known.vectors[:5]
    gamma, lam = 0.5 * x.square().sum() / 6, 2 * a.square().sum() / 5
    v = torch.linalg.lstsq(known.vectors, method.weight.T).solution.T.requires_grad_()
    loss = (x @ v @ a.T - F.one_hot(known.y)).square().sum() + gamma * (v @ a.T).square().sum()
    (loss + lam * (x @ v).square().sum() + gamma * lam * v.square().sum()).backward()
    assert v.abs().max() > 1e-3 and v.grad.abs().max() < 1e-3


def test_the_critics_penalty_and_its_gradient_match_autograd():
    critic, vectors, y = Critic(5, 3, 16), torch.randn(4, 3), torch.tensor([0, 3, 3, 1])
    real, fake = torch.randn(2, 4, 5)
    torch.manual_seed(1)
    ours = critic.loss(real, fake, vectors, y)
    torch.manual_seed(1)
    blend = real.lerp(fake, torch.rand(4, 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(blend, vectors, y).sum(), blend, create_graph=True)
    plain = (critic(fake, vectors, y) - critic(real, vectors, y)).mean()
    plain = plain + 10 * (slope.norm(dim=1) - 1).square().mean()
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(loss, list(critic.parameters())) for loss in (ours, plain)))


@pytest.mark.parametrize(
    ("family", "kappa", "cosine", "divergence"),
    [
        (VonMisesFisher, 100, 0.7324, 24.4295),
        (PowerSpherical, 100, 0.6135, 15.0414),
        (VonMisesFisher, 20, 0.287, None),
        (VonMisesFisher, 1e-3, 0, 0),
        (PowerSpherical, 1e-3, 0, 0),
    ],
)
def test_spherical_moments(family, kappa, cosine, divergence):
    density = family(torch.eye(64)[:1], torch.tensor([float(kappa)]))
    samples = density.rsample(8000)[:, 0]
    assert_close(samples.norm(dim=1), torch.ones(8000))
    assert samples[:, 0].mean() == pytest.approx(cosine, abs=0.005)
    assert divergence is None or density.divergence().item() == pytest.approx(divergence, abs=1e-3)


def test_the_von_mises_fisher_divergence_in_three_dimensions():
    kappa = torch.tensor([0.5, 3.0, 40.0]).double()
    exact = kappa / kappa.tanh() - 1 + (kappa / kappa.sinh()).log()
    found = VonMisesFisher(torch.eye(3).double(), kappa).divergence()
    assert_close(found, exact, atol=2e-3, rtol=0)


@pytest.mark.parametrize("family", [VonMisesFisher, PowerSpherical])
@pytest.mark.parametrize("width", [3, 64, 512])
def test_spherical_gradients_are_finite(family, width):
    raw, kappa = torch.randn(3, width, requires_grad=True), torch.tensor([1e-2, 10, 1e4])
    density = family(F.normalize(raw, dim=1), kappa.requires_grad_())
    (density.rsample(4)[..., 0].sum() + density.divergence().sum()).backward()
    for gradient in (raw.grad, kappa.grad):
        assert gradient.isfinite().all() and gradient.abs().sum() > 0


def test_transport_matches_points_and_grows_with_the_angle():
    points = torch.eye(4)[:, None]
    assert wasserstein(points, points.flip(0)) < 1e-6
    assert wasserstein(points, points[:1].expand(4, 1, 4)).item() == pytest.approx(1.5, abs=1e-2)
    angle, kappa = torch.tensor([0, 0.7, 1.5]), torch.full([3], 300.0)
    turned = F.pad(torch.stack([angle.cos(), angle.sin()], 1), (0, 6))
    sides = (PowerSpherical(mu, kappa).rsample(10) for mu in (turned, turned[[0, 0, 0]]))
    assert (wasserstein(*sides).diff() > 0.2).all()


def test_stage_two_moves_only_the_semantic_side(known):
    method = DUS(PROBLEM, hidden_channels=8)
    know, *_, gate, _ = method.stages(torch.nn.Identity())
    know.solve(known)
    before, update = {k: v.clone() for k, v in method.named_parameters()}, gate.updates[0]
    update.loss(known).backward()
    update.optimizer.step()
    moved = {k.split(".")[0] for k, v in method.named_parameters() if not v.equal(before[k])}
    assert moved == {"semantic", "all_classes"}
    assert all(weight.grad is None for weight in method.visual.parameters())


def test_dense_propagation_by_hand():
    layer = DensePropagation(1, 1, farthest=2)
    layer.load_state_dict(
        {
            "lin.weight": torch.ones(1, 1),
            "lin.bias": torch.zeros(1),
            "distance_logits": torch.tensor([0.5, 0.3, 0.2]).log(),
        }
    )
    edges, distance = torch.tensor([[0, 1, 2, 3], [0, 0, 0, 0]]), torch.tensor([0, 1, 1, 7])
    out = layer(torch.tensor([[1.0], [2], [4], [10]]), edges, distance)
    assert_close(out[:, 0], torch.tensor([0.5 + 0.3 * 3 + 0.2 * 10, 0, 0, 0]))


def test_clustering_gives_a_tree():
    above = clustered(np.array([[0.0], [10], [1], [12]]))
    assert above.astype(int).tolist() == [
        [0, 0, 1],
        [0, 0, 1],
        [0, 0, 0],
        *[[1, 0, 1], [0, 1, 1]] * 2,
    ]


def test_attention_heads_by_hand():
    layer, x = MultiHeadSAGEConv(3, 2), torch.randn(3, 3)
    weight = torch.tensor([0.9, 0.1])
    out = layer(x, torch.tensor([[1, 2], [0, 0]]), weight)
    instance, by_class = layer.sent(x).chunk(2, 1)
    pairs = torch.cat([instance[:1].expand(2, -1), instance[1:]], 1).tanh()
    score = F.leaky_relu(pairs @ layer.attention.weight.flatten(), 0.2)
    heads = score.softmax(0) @ instance[1:] + weight.softmax(0) @ by_class[1:]
    assert_close(out[0], layer.own(x[0]) + heads / 2)


def test_spreading_is_the_limit_of_iteration():
    weight = torch.rand(6, 6)
    weight, seeds = weight + weight.T, torch.eye(6)[:, :2]
    scale, labels = weight.sum(1, True).rsqrt(), seeds
    for _ in range(200):
        labels = 0.9 * (scale * weight * scale.T) @ labels + seeds
    assert_close(spread_labels(weight, seeds, 0.9), labels)


def make_bank(classes=4):
    centres = F.normalize(torch.randn(classes, 8), dim=1)
    items = F.normalize(centres[:, None] + 0.1 * torch.randn(classes, 2, 8), dim=2)
    return Bank(items, centres, torch.zeros(classes), class_graph(centres, 0.1))


def test_the_generated_graph_permutes_with_its_classes_and_queries():
    network, bank = RelationGraph(8, (8, 8), (8, 4)).eval(), make_bank()
    for weight in network.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    order = torch.tensor([2, 0, 3, 1])
    relation = network(bank, bank.centres)
    assert relation.shares.argmax(1).tolist() == [0, 1, 2, 3]
    assert_close(relation.shares.sum(1), torch.ones(4))
    assert_close(
        network(bank.of(order), bank.centres[[3, 1]]).shares, relation.shares[[3, 1]][:, order]
    )
    matrix = torch.zeros(8, 8).index_put(tuple(relation.edge_index), relation.edge_weight)
    assert_close(matrix, matrix.T)
    assert matrix.min() >= 0 and matrix.max() <= 1 and not matrix.diagonal().any()


def test_both_regularisers_train_the_kernel():
    network, bank, is_seen = RelationGraph(8, (8,), (8,)), make_bank(), torch.arange(4) < 2
    relation = network(bank, F.normalize(torch.randn(5, 8), dim=1))
    for loss in (graph_loss(relation, bank), dual_loss(relation.shares, is_seen, bank.related)):
        weight = network.kernels[-1].network.score.weight
        assert torch.autograd.grad(loss, weight, retain_graph=True)[0].abs().sum() > 0
    exact = bank.related[tuple(relation.edge_index // 2)]
    assert graph_loss(Relation(relation.shares, relation.edge_index, exact), bank) == 0
    assert dual_loss(relation.shares, is_seen | True, bank.related) == 0


def test_the_dual_loss_by_hand():
    shares, related = torch.tensor([[0.9, 0.1]]), torch.tensor([[1.0, 0.25], [0.25, 1]])
    assert dual_loss(shares, torch.tensor([True, False]), related).item() == pytest.approx(0.72)


def test_small_classes_repeat_their_rows():
    assert first_of_each(torch.tensor([1, 0, 1, 1, 1]), 3).tolist() == [[1, 1, 1], [0, 2, 3]]


def test_an_ungated_decision_is_calibrated_stacking():
    torch.manual_seed(0)
    decision, scores = Decision(), torch.randn(3000, 6)
    decision.threshold.fill_(0.4)
    margin = scores[:, :4].amax(1) - scores[:, 4:].amax(1)
    stacked = scores - 0.4 * (torch.arange(6) < 4)
    assert_close(decision(scores, 4, margin).softmax(1), stacked.softmax(1))
    y = torch.multinomial((3 * stacked).softmax(1), 1)[:, 0]
    decision.fit_sharpness(scores, 4, margin, y)
    assert decision(scores, 4, margin).argmax(1).equal(stacked.argmax(1))
    assert_close(decision.sharpness, torch.full([3], 3.0), atol=0.4, rtol=0)


def test_structural_similarity():
    ring = np.roll(np.eye(9), 1, 1) + np.roll(np.eye(9), -1, 1)
    star, order = np.zeros((9, 9)), np.random.default_rng(0).permutation(9)
    star[0] = star[:, 0] = 1
    assert structural_similarity(ring, ring[order][:, order]) == pytest.approx(1)
    assert structural_similarity(ring, star) == 0

    class Sizes:
        def fit(self, graphs):
            self.get_embedding = lambda: [[g.number_of_edges(), g.degree(0)] for g in graphs]

    # The ring has 9 edges, 2 of them at node 0. The star has all its 8 there.
    expected = (9 * 8 + 2 * 8) / (85 * 128) ** 0.5
    assert structural_similarity(ring, star, Sizes()) == pytest.approx(expected)


def test_a_useless_source_of_class_vectors_does_little_harm(toy):
    graph = toy_graph(toy)
    noisy = graph.with_vectors("noise", np.random.default_rng(1).normal(size=(56, 6)))
    clean, mixed = (
        evaluate(toy, method="kgprop", task="zero-shot", graph=g).ausuc for g in (graph, noisy)
    )
    assert mixed > clean - 3
