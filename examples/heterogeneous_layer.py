"""A layer of your own on a ConceptNet graph: python heterogeneous_layer.py DATA CONCEPTNET"""

import sys

import torch
from torch_geometric.nn import HeteroConv, MessagePassing

import graphfsl


class Borrow(MessagePassing):
    """A class borrows from related concepts, as far as they look like it."""

    def __init__(self):
        super().__init__(aggr="sum")
        self.gate = torch.nn.Linear(1, 1)

    def forward(self, x, edge_index, edge_weight):
        return 10 * self.propagate(edge_index, x=x, weight=edge_weight[:, None])

    def message(self, x_i, x_j, weight):
        return weight * self.gate(torch.cosine_similarity(x_i, x_j)[:, None]).sigmoid() * x_j


@graphfsl.register("borrowing")
class Borrowing(graphfsl.LayerMethod):
    traits = graphfsl.Traits(reads_graph=True)

    def make_layer(self, channels):
        return HeteroConv({("concept", "linked", "category"): Borrow()})


if __name__ == "__main__":
    data = graphfsl.load_dataset(sys.argv[1])
    graph = graphfsl.build_graph(data.classes, conceptnet=sys.argv[2])
    options = {"layers": 1, "hops": 1, "top_k": 10, "hidden_channels": 384}
    episodes = {"graph": graph, "ways": 20, "shots": 1, "steps": 200}
    run = graphfsl.train(data, method="borrowing", options=options, out="runs/borrow", **episodes)
    print(graphfsl.evaluate(data, run=run))
