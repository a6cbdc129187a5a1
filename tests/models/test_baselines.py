import torch
from torch.testing import assert_close

from graphfsl import Episode, EpisodeSampler, Problem, evaluate
from graphfsl.models import ProtoNet, SimpleShot


def test_protonet_by_hand():
    """The variance is 2, so the one-shot class is given back 2 * (1 - 1/2)."""
    support = torch.tensor([[0.0, 0], [2, 0], [0, 3], [9, 9]])
    episode = Episode.from_examples(support, torch.tensor([7, 7, 4, -1]), torch.tensor([[1.0, 1]]))
    assert episode.class_ids.tolist() == [[4, 7]]
    assert_close(ProtoNet(Problem(channels=2)).predict(episode), torch.tensor([[-5.0 + 1, -1]]))


def test_simpleshot_centres_and_scales_but_leaves_the_means_short():
    method = SimpleShot(Problem(channels=2))
    method.normalise.fit(torch.tensor([[0.0, 0], [2, 2]]))
    support = torch.tensor([[5.0, 1], [1, 3], [-1, 1]])
    episode = Episode.from_examples(support, torch.tensor([0, 0, 1]), torch.tensor([[2.0, 1]]))
    assert_close(method.predict(episode), torch.tensor([[-0.5, -4.0 + 0.5]]))


def test_features_far_from_the_origin(toy):
    episode, method = EpisodeSampler(toy)[0], ProtoNet(Problem(channels=12))
    assert_close(
        method.predict(episode.with_x(episode.x + 3000)), method.predict(episode), atol=0.05, rtol=0
    )


def test_simpleshot_matches_independent_figures_on_cifar(real_data):
    features = real_data / "cifar100" / "cifar100-dinov2s.npz"
    for ways, expected in ((5, 88.5), (20, 73.3)):
        assert abs(evaluate(features, method="simpleshot", ways=ways).accuracy - expected) < 0.7
