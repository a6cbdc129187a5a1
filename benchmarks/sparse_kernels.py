"""Which kernel normalises and aggregates fastest on sparse graphs, forward and backward.

Needs the `sparse` extra. Every contender starts from a fresh edge list, as a training step does.
"""

from dataclasses import replace

import torch
from torch import Tensor

from benchmarks.timing import processor, race
from graphfsl.episodes import Shape, Topology, complete, nearest_neighbours
from graphfsl.nn import NeighbourSum, softmax
from knowledge.common.extras import require

torch_scatter = require("torch_scatter")
SparseTensor = require("torch_sparse").SparseTensor

CHANNELS = 48


def compare(name: str, topology: Topology) -> None:
    (source, target), nodes = topology.edge_index, topology.num_nodes
    x = torch.randn(nodes, CHANNELS, requires_grad=True)
    score, layer = torch.randn(len(source), requires_grad=True), NeighbourSum()

    def pointers() -> Tensor:
        return torch.searchsorted(target, torch.arange(nodes + 1))

    def with_torch_scatter() -> Tensor:
        weight = torch_scatter.scatter_softmax(score, target, dim_size=nodes)
        return torch_scatter.segment_csr(weight[:, None] * x.index_select(0, source), pointers())

    def with_torch_sparse() -> Tensor:
        weight = softmax(score, topology)
        return SparseTensor(target, None, source, weight, (nodes, nodes), True, True) @ x

    kernels = {
        "graphfsl": lambda: layer(x, replace(topology), softmax(score, topology)),
        "bare edge_index": lambda: layer(x, topology.edge_index, softmax(score, topology)),
        "torch-scatter": with_torch_scatter,
        "torch-sparse": with_torch_sparse,
    }
    for kernel in kernels.values():
        torch.testing.assert_close(kernel(), kernels["graphfsl"]())
    seconds = race(
        {k: lambda _, f=f: f().square().sum().backward() for k, f in kernels.items()}, 30
    )
    times = ", ".join(f"{kernel} {1000 * value:.1f} ms" for kernel, value in seconds.items())
    print(f"{name} ({len(source):,} edges): {times}")


if __name__ == "__main__":
    print(f"{processor()}, {torch.get_num_threads()} threads")
    compare("ragged", complete(tuple(Shape(5, 5, 0, queries) for queries in range(5, 100, 12))))
    for size in (200, 5000):
        shapes = (Shape(5, 25, 0, size - 25),) * 2
        compare(
            f"10-NN, 2 x {size} nodes", nearest_neighbours(torch.randn(2 * size, 16), shapes, 10)
        )
