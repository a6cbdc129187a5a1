"""`LayerMethod` around stock and custom layers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close

import graphfsl
from benchmarks.trials import shuffled
from graphfsl import EpisodeSampler, FewShotClassifier, InputError, Problem, Protocol
from graphfsl.episodes import NEAR, RELATED
from graphfsl.episodes.edges import EDGE_TYPES, REV_LINKED
from graphfsl.models import registry
from graphfsl.nn import MultiHeadSAGEConv
from graphfsl.testing import check_method, toy_graph
from knowledge.neighbourhoods import RELATIONS


class TwoSteps(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = pyg.SAGEConv(channels, channels)
        self.second = pyg.GATv2Conv(channels, channels, edge_dim=1, add_self_loops=False)

    def forward(self, x, edge_index, edge_attr):
        return self.second(self.first(x, edge_index).relu(), edge_index, edge_attr)


class Centring(nn.Module):
    """A step over each whole graph, behind a gate that starts shut."""

    def __init__(self):
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, x, edge_index, batch):
        return x - self.gate * pyg.global_mean_pool(x, batch)[batch]


class Blind(Centring):
    """The same over all that it is given."""

    def forward(self, x, edge_index):
        return x - self.gate * x.mean(0)


def tied(channels):
    conv = pyg.SAGEConv(channels, channels)
    conv.lin_r.weight = conv.lin_l.weight
    return conv


def mixed(method, c):
    convs = {kind: pyg.SAGEConv((-1, -1), c) for kind in method.metadata[1]}
    convs[NEAR], convs[RELATED] = pyg.GCNConv(c, c), pyg.TransformerConv(c, c, edge_dim=2)
    return pyg.HeteroConv(convs)


PLAIN = {
    "gatv2": lambda m, c: pyg.GATv2Conv(c, c // 4, heads=4),
    "gatv2-edges": lambda m, c: pyg.GATv2Conv(c, c // 4, heads=4, edge_dim=1),
    "transformer-edges": lambda m, c: pyg.TransformerConv(c, c // 2, heads=2, edge_dim=3),
    "gine": lambda m, c: pyg.GINEConv(nn.Linear(c, c)),
    "gine-edges": lambda m, c: pyg.GINEConv(nn.Linear(c, c), edge_dim=3),
    "gcn-cached": lambda m, c: pyg.GCNConv(c, c, cached=True),
    "cheb": lambda m, c: pyg.ChebConv(c, c, 2),
    "cg": lambda m, c: pyg.CGConv(c),
    "model": lambda m, c: pyg.GraphSAGE(c, c, 2, norm="graph_norm"),
    "tied": lambda m, c: tied(c),
    "centring": lambda m, c: Centring(),
    "blind": lambda m, c: Blind(),
    "ours": lambda m, c: MultiHeadSAGEConv(c, c),
}
TYPED = {
    "hgt": lambda m, c: pyg.HGTConv(c, c, m.metadata, heads=2),
    "han": lambda m, c: pyg.HANConv(c, c, m.metadata),
    "rgcn": lambda m, c: pyg.RGCNConv(c, c, m.num_relations),
    "to_hetero": lambda m, c: pyg.to_hetero(TwoSteps(c), m.metadata),
    "hetero": mixed,
}
SMALL = {"hidden_channels": 8, "layers": 1}


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(graphfsl.methods()))


def around(make, reads_graph=False):
    @graphfsl.register("layer")
    class Layer(graphfsl.LayerMethod):
        traits = graphfsl.Traits(transductive=True, reads_graph=reads_graph)
        make_layer = make

    return Layer


@pytest.mark.parametrize("name", PLAIN)
def test_a_homogeneous_layer_meets_the_contract(name):
    around(PLAIN[name])
    assert len(check_method("layer", SMALL, steps=10)) == 17


@pytest.mark.parametrize(
    ("name", "hops"), [*((name, 0) for name in TYPED), ("hgt", 2), ("rgcn", 1)]
)
def test_a_layer_on_the_typed_graph_meets_the_contract(name, hops):
    around(TYPED[name], reads_graph=True)
    assert len(check_method("layer", SMALL | {"hops": hops}, steps=10)) == 17


@pytest.mark.parametrize(
    ("name", "per_query", "per_episode"),
    [
        ("gatv2", False, False),
        ("centring", True, False),
        ("blind", True, True),
        ("han", True, True),
    ],
)
def test_only_layers_that_mix_get_graphs_of_their_own(name, per_query, per_episode):
    method = around((PLAIN | TYPED)[name])(Problem(channels=12))
    assert (method.per_query, method.per_episode) == (per_query, per_episode)


def test_mixing_among_categories_is_found_too():
    class Pooling(nn.Module):
        def forward(self, x_dict, edge_index_dict):
            return {"category": x_dict["category"].mean(0).expand_as(x_dict["category"])}

    assert around(lambda m, c: Pooling())(Problem(channels=12)).per_episode


@pytest.mark.parametrize("channels", [12, 2048])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_is_not_taken_for_mixing_nor_the_reverse(channels, seed):
    torch.manual_seed(seed)
    for name in ("gatv2-edges", "gine", "hgt", "rgcn", "to_hetero", "han"):
        method = around((PLAIN | TYPED)[name], True)(Problem(channels=channels), layers=3, hops=1)
        assert (method.per_query or method.per_episode) == (name == "han"), name


@pytest.mark.parametrize("channels", [12, 384, 84 * 84 * 3])
def test_slight_mixing_is_found_at_any_width(channels):
    torch.manual_seed(0)
    steps = lambda c: [(pyg.SAGEConv(c, c), "x, edge_index -> x"), pyg.LayerNorm(c)]  # noqa: E731
    method = around(lambda m, c: pyg.Sequential("x, edge_index", steps(c)))(
        Problem(channels=channels)
    )
    assert method.per_query and method.per_episode


def test_a_layer_gets_what_its_forward_names(toy):
    seen = {}

    class Spy(nn.Module):
        def forward(self, x, edge_index, edge_type, batch, edge_attr=None, edge_weight=None):
            seen.update(locals())
            return x

    method = around(lambda m, c: Spy(), True)(Problem(channels=12), layers=1, hops=1)
    protocol, graph = Protocol(ways=3, queries=2), toy_graph(toy)
    batch = EpisodeSampler(toy, protocol, graph=graph, hops=1).sample(2)
    method.predict(batch)
    assert (
        seen["batch"].tolist() == torch.cat([batch[k].batch for k in method.metadata[0]]).tolist()
    )
    near, related = (seen["edge_type"] == EDGE_TYPES.index(kind) for kind in (NEAR, RELATED))
    assert_close(seen["edge_index"][:, related], 18 + batch[RELATED].edge_index)
    assert_close(seen["edge_weight"][related], batch[RELATED].edge_weight)
    cosine = F.cosine_similarity(*batch.x[seen["edge_index"][:, near]])
    assert_close(seen["edge_attr"][near, 0], cosine)
    relations = {RELATIONS[t - 4] for t in seen["edge_type"].tolist() if t >= 4}
    assert relations == {"IsA", "rev_IsA"} and seen["edge_type"].max() < method.num_relations


def test_a_layer_learns_from_a_true_graph_and_not_from_a_shuffled_one(families, tmp_path):
    (data, graph), found = families, []
    around(lambda m, c: pyg.HeteroConv({REV_LINKED: pyg.GraphConv(c, c, aggr="mean")}), True)
    given = {"method": "layer", "options": {"layers": 1, "hops": 1, "learning_rate": 0.01}}
    for name, knowledge in (("true", graph), ("shuffled", shuffled(graph))):
        run = graphfsl.train(data, out=tmp_path / name, graph=knowledge, steps=150, **given)
        found.append(graphfsl.evaluate(data, run=run, ways=10, episodes=60).accuracy)
    assert found[0] > found[1] + 5

    rows = [np.flatnonzero(data.y == label)[0] for label in range(50, 60)]
    fitted = FewShotClassifier(run=tmp_path / "true").fit(data.x[rows], data.classes[50:])
    fitted.save(tmp_path / "saved")
    loaded = FewShotClassifier.load(tmp_path / "saved")
    assert_close(loaded.predict_proba(data.x[-9:]), fitted.predict_proba(data.x[-9:]))


class Remembering(nn.Module):
    last = 0.0

    def forward(self, x, edge_index):
        out, self.last = x + self.last, x.mean(0)
        return out


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda m, c: pyg.HeteroConv({RELATED: pyg.SAGEConv(c, c)}), "reads_graph=True"),
        (lambda m, c: pyg.GATv2Conv(c, c, heads=2), "concat=False"),
        (lambda m, c: Remembering(), "keep nothing from one call"),
        (lambda m, c: pyg.PointNetConv(), "fails on a small episode.*edge_index"),
    ],
)
def test_layers_that_cannot_work_are_explained(make, remedy):
    with pytest.raises(InputError, match=remedy):
        around(make)(Problem(channels=12))
