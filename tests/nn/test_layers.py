import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from graphfsl.episodes import Shape, Topology, complete, nearest_neighbours, pairs, per_query
from graphfsl.episodes.pairs import pair_products
from graphfsl.nn import GraphConv, MLPDistance, NeighbourSum, SplitFeatures, functional
from graphfsl.nn.features import joined
from graphfsl.nn.metric import neighbour_loss

shape = st.builds(Shape, st.just(2), st.integers(2, 4), st.integers(0, 2), st.integers(1, 3))
shapes = st.one_of(st.lists(shape, min_size=1, max_size=3).map(tuple), shape.map(lambda s: (s, s)))


def layers(channels):
    torch.manual_seed(0)
    edges = MLPDistance(channels, (8, 6)).double()
    edges(torch.randn(9, channels).double(), torch.randint(9, (2, 30)))  # moves the statistics
    return edges.eval(), GraphConv(channels, 3).double()


def test_convolution_by_hand():
    conv = GraphConv(1, 1)
    conv.load_state_dict({"lin.weight": torch.tensor([[2.0, 3]]), "lin.bias": torch.ones(1)})
    x, edge_index = torch.tensor([[1.0], [10], [100]]), torch.tensor([[1, 2, 0], [0, 0, 1]])
    out = conv(x, edge_index, torch.tensor([0.25, 0.75, 1]))
    assert_close(out[:, 0], torch.tensor([2 + 3 * 77.5 + 1, 20 + 3 + 1, 200 + 1]))


def test_edge_weights_by_hand():
    edges = MLPDistance(1, (1,)).eval()
    for layer, weight in ((edges.network.linears[0], 1), (edges.network.score, -1)):
        layer.load_state_dict({"weight": torch.full((1, 1), weight), "bias": torch.zeros(1)})
    x = torch.tensor([[0.0], [1], [-3]])
    weight = edges(x, torch.tensor([[1, 2, 0], [0, 0, 1]]))
    near = 1 / (1 + math.exp(-2))
    assert_close(weight, torch.tensor([near, 1 - near, 1]))


def test_a_zero_score_averages_the_other_nodes():
    edges, _ = layers(2)
    torch.nn.init.zeros_(edges.network.score.weight)
    x, topology = torch.randn(5, 2).double(), complete((Shape(2, 3, 0, 2),))
    assert_close(NeighbourSum()(x, topology, edges(x, topology)), (x.sum(0) - x) / 4)


def test_folding_batch_norm_changes_nothing():
    network = layers(4)[0].network
    hidden = difference = torch.rand(7, 4).double()
    for linear, norm in zip(network.linears, network.norms, strict=True):
        hidden = torch.nn.functional.leaky_relu(norm(linear(hidden)))
    assert_close(network(difference), network.score(hidden)[:, 0])


@given(shapes, st.sampled_from(["complete", "per_query", "nearest"]), st.booleans(), st.booleans())
def test_every_fast_path_equals_the_bare_edge_index(shapes, kind, own_columns, readout):
    edges, conv = layers(5 if own_columns else 3)
    shared = torch.randn(sum(s.instances for s in shapes), 3).double().requires_grad_()
    topology = {
        "complete": complete(shapes),
        "per_query": per_query(shapes),
        "nearest": nearest_neighbours(shared, shapes, 3),
    }[kind]
    x = SplitFeatures(shared, torch.randn(topology.num_nodes, 2).double() if own_columns else None)
    plain = joined(x, topology)
    slow = conv(plain, topology.edge_index, edges(plain, topology.edge_index))
    if readout:
        slow, topology = slow[topology.queries], topology.into_queries
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(pairs._PAIRS_AT_ONCE, "cpu", 7)
        fast = conv(x, topology, edges(x, topology))
        products = pair_products(shared, topology)
        patch.setattr(pairs, "GRAM_ENTRIES_PER_EDGE", 0)
        assert_close(pair_products(shared, topology), products)

    assert_close(fast, slow)
    wrt = [shared, *edges.parameters(), *conv.parameters()]
    gradients = [torch.autograd.grad(out.sin().sum(), wrt) for out in (fast, slow)]
    assert_close(*gradients)
    assert_close(products, topology.at_nodes(shared)[topology.edge_index].prod(0).sum(1))


@given(shapes)
def test_weights_into_each_node_sum_to_one(shapes):
    topology = complete(shapes)
    weight = layers(2)[0](torch.randn(topology.num_nodes, 2).double(), topology)
    totals = torch.bincount(topology.edge_index[1], weight.detach())
    assert_close(totals, torch.ones_like(totals))


def test_a_graph_without_edges_keeps_each_node_alone():
    edges, conv = layers(2)
    x, none = torch.randn(3, 2).double(), torch.empty(2, 0, dtype=torch.long)
    assert_close(conv(x, none, edges(x, none)), conv.lin(torch.cat([x, 0 * x], 1)))


def test_sparse_tensor_input():
    torch_sparse = pytest.importorskip("torch_sparse")
    edges, conv = layers(4)
    x, edge_index = torch.randn(9, 4).double(), (torch.rand(9, 9) < 0.4).nonzero().T
    adj_t = torch_sparse.SparseTensor(row=edge_index[1], col=edge_index[0], sparse_sizes=(9, 9))
    expected = conv(x, edge_index, edges(x, edge_index))
    assert_close(conv(x, adj_t, edges(x, adj_t)), expected)


def test_softmax_and_sums_equal_torch_scatter():
    torch_scatter = pytest.importorskip("torch_scatter")
    x, edge_index, score = torch.randn(9, 4), torch.randint(9, (2, 40)), torch.randn(40)
    weight = functional.softmax(score, Topology(edge_index, 9))
    assert_close(weight, torch_scatter.scatter_softmax(score, edge_index[1]))
    messages = weight[:, None] * x[edge_index[0]]
    expected = torch_scatter.scatter_sum(messages, edge_index[1], 0, dim_size=9)
    assert_close(NeighbourSum()(x, edge_index, weight), expected)


def test_neighbour_loss_by_hand():
    x = torch.tensor([[1.0, 0], [2, 0], [0, 1]])
    loss = neighbour_loss(
        x, torch.tensor([0, 0, 1]), torch.arange(3), torch.ones(3, dtype=torch.bool), scale=1
    )
    assert loss.item() == pytest.approx(2 / 3 * math.log(1 + math.exp(-1)))
