"""PyG's explainer on the built-in methods."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

from graphfsl import EpisodeSampler, Protocol, train
from graphfsl.episodes import (
    LABELLED,
    NEAR,
    Complete,
    Shape,
    complete,
    nearest_neighbours,
    per_query,
)
from graphfsl.testing import toy_graph

CONFIG = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
CASES = [(name, False, LABELLED) for name in ("protonet", "simpleshot", "kgprop", "ppn", "cmgnn")]
CASES += [(name, mode, NEAR) for name in ("gnn", "egnn") for mode in (False, True)]
CASES += [("dpgn", True, NEAR), ("kgprop", True, NEAR)]


class OnEpisode(nn.Module):
    def __init__(self, method, episode):
        super().__init__()
        self.method, self.episode = method, episode

    def forward(self, x, edge_index):
        return self.method.predict(self.episode.with_x(x))


@pytest.mark.parametrize(("name", "transductive", "edge_type"), CASES)
def test_edge_masks(toy, tmp_path, name, transductive, edge_type):
    sizes, graph = {"ways": 3, "shots": 2, "queries": 2}, toy_graph(toy)
    given = {"transductive": transductive, "steps": 0, "validate_every": 0, "device": "cpu"}
    model = train(toy, method=name, graph=graph, out=tmp_path, **sizes, **given).model
    sampler = EpisodeSampler(toy, Protocol(**sizes), split="test", transform=Complete())
    sampler.relations = model.relations(sampler.classes)
    episode = sampler[0]
    wrapped, edge_index = OnEpisode(model.method, episode).eval(), episode[edge_type].edge_index
    before = wrapped(episode.x, edge_index)
    explainer = Explainer(wrapped, GNNExplainer(3), "model", CONFIG, edge_mask_type="object")
    mask = explainer(episode.x, edge_index, index=0).edge_mask
    assert mask.shape == edge_index[0].shape and mask.std() > 0
    assert_close(wrapped(episode.x, edge_index), before)
    if edge_type == NEAR and not transductive:  # no edge of another query can matter
        assert not mask[(edge_index > 6).any(0)].any() and mask[edge_index[1] == 6].any()
    set_masks(wrapped, torch.ones_like(mask), edge_index, apply_sigmoid=False)
    assert_close(wrapped(episode.x, edge_index), before)
    clear_masks(wrapped)


def test_every_topology_finds_its_edges_among_the_complete_ones():
    shapes, x = (Shape(2, 2, 1, 2), Shape(2, 3, 0, 3)), torch.randn(11, 2)
    whole = complete(shapes)
    for topology in (whole, per_query(shapes), nearest_neighbours(x, shapes, 2)):
        for part in (topology, topology.into_queries):
            assert torch.equal(whole.edge_index[:, part.complete_ids], part.instance_edges)
