"""Every layer takes bipartite inputs and sparse matrices, and gives what an `edge_index` gives."""

from importlib import import_module
from pkgutil import iter_modules
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import to_torch_csr_tensor

import graphfsl.nn as layers
from graphfsl.nn import conv

C, NODES = 4, 7
WEIGHTED = {
    "NeighbourSum": (),
    "InstanceToCategory": (),
    "CategoryToInstance": (),
    "CategoryConv": (),
    "GraphConv": (C, 3),
    "EdgeLabelConv": (C, 3),
    "PointUpdate": (C,),
    "MultiHeadSAGEConv": (C, 3),
    "EdgeLabelUpdate": (C, (5,)),
    "EdgeBlock": (C,),
}
OTHERS = {
    "PairScore": ((C, (5,)), lambda layer, x, graph, n: layer(x, graph)),
    "MLPDistance": ((C, (5,)), lambda layer, x, graph, n: layer(x, graph)),
    "PrototypePropagation": ((C,), lambda layer, x, graph, n: layer(x, graph, 0.3)),
    "DensePropagation": ((C, 3), lambda layer, x, graph, n: layer(x, graph, torch.arange(9) % 3)),
    "LabelVote": ((), lambda layer, x, graph, n: layer(x, graph, None, torch.ones(n, C))),
    "DistributionUpdate": (
        (C,),
        lambda layer, x, graph, n: layer(torch.ones(n, C), graph, None, x),
    ),
}
# Nine edges from nodes 0 to 3 into nodes 4 to 6, sorted by target and then source.
EDGES = torch.tensor([[0, 1, 3, 0, 1, 2, 3, 1, 2], [4, 4, 4, 5, 5, 5, 5, 6, 6]])
BIPARTITE = EDGES - torch.tensor([[0], [4]])


def sparse_tensor(edge_index, weight, size):
    kind = pytest.importorskip("torch_sparse").SparseTensor
    return kind(edge_index[1], None, edge_index[0], weight, size)


FORMATS = {
    "csr": lambda edge_index, weight, size: to_torch_csr_tensor(edge_index.flip(0), weight, size),
    "coo": lambda edge_index, weight, size: torch.sparse_coo_tensor(
        edge_index.flip(0), weight, size, check_invariants=True
    ),
    "SparseTensor": sparse_tensor,
}


def test_conv_holds_only_layers_and_all_are_exported_and_tested_here():
    modules = (import_module(f"{conv.__name__}.{m.name}") for m in iter_modules(conv.__path__))
    kinds = [
        k
        for m in modules
        for k in vars(m).values()
        if isinstance(k, type) and k.__module__ == m.__name__
    ]
    assert {kind.__name__ for kind in kinds} == {*WEIGHTED, *OTHERS}
    for kind in kinds:
        assert issubclass(kind, MessagePassing) and getattr(layers, kind.__name__) is kind
        assert ".. math::" in kind.__doc__ and "shapes" in kind.__doc__.lower()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", ["edge_index", *FORMATS])
@pytest.mark.parametrize("name", [*WEIGHTED, *OTHERS])
def test_all_inputs_agree(name, form):
    torch.manual_seed(0)
    x, weight = (
        torch.rand(NODES, C, requires_grad=True),
        torch.rand(9) if name in WEIGHTED else torch.ones(9),
    )
    arguments, call = OTHERS.get(name) or (
        WEIGHTED[name],
        lambda layer, x, graph, n: layer(x, graph, weight),
    )
    layer = getattr(layers, name)(*arguments).eval()
    expected = call(layer, x, EDGES, NODES)
    whole, bipartite = EDGES, BIPARTITE
    if form != "edge_index":
        whole, bipartite = (
            FORMATS[form](EDGES, weight, (7, 7)),
            FORMATS[form](BIPARTITE, weight, (3, 4)),
        )
        weight = None  # the matrix holds them
    found = call(layer, (x[:4], x[4:]), bipartite, 3)
    assert_close(call(layer, x, whole, NODES), expected)
    expected = expected[4:] if expected.ndim == 2 else expected
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(out.sin().sum(), x) for out in (found, expected)))
    layer.reset_parameters()


def test_the_class_instance_layers_by_hand():
    instances, categories = torch.tensor([[1.0, 0], [3, 4], [0, 2]]), torch.zeros(3, 2)
    labelled = torch.tensor([[0, 1, 2], [0, 0, 1]])
    means = layers.InstanceToCategory()(
        (instances, categories), labelled, torch.tensor([3.0, 1, 5])
    )
    assert means.tolist() == [[1.5, 1], [0, 2], [0, 0]]
    for metric, scores in (("euclidean", [-1.25, -11.25, 0]), ("dot", [1.5, 8.5, 4])):
        layer = layers.CategoryToInstance(metric)
        assert layer.score((means, instances), labelled.flip(0)).tolist() == scores
        assert layer.score((means[None], instances[None]))[0][tuple(labelled)].tolist() == scores
    layer, edge_attr = layers.CategoryConv(2), torch.tensor([[1.0, 0], [0, 1]])
    layer.source_logits.data = torch.tensor([3.0, 1]).log()
    out = layer(means, torch.tensor([[0, 1], [2, 2]]), edge_attr=edge_attr)
    assert_close(out[2], 0.75 * means[0] + 0.25 * means[1])
    assert_close(layer(means, torch.tensor([[0.75, 0.25, 0]]))[0], out[2])


def test_the_sparse_extra_does_the_work(monkeypatch):
    torch_scatter, torch_sparse = map(pytest.importorskip, ("torch_scatter", "torch_sparse"))
    for module, name in ((torch_scatter, "segment_csr"), (torch_sparse, "matmul")):
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    x, adj_t = torch.rand(NODES, C), sparse_tensor(EDGES, None, (7, 7))
    layers.GraphConv(C, 3)(x, adj_t, layers.MLPDistance(C, (5,))(x, adj_t)).sum().backward()
    assert torch_scatter.segment_csr.called and torch_sparse.matmul.called
