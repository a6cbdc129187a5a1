"""The plugin that the runs in 0.2.0/layer-runs were trained with."""

import torch_geometric.nn as pyg

import graphfsl


@graphfsl.register("stored-gat")
class GAT(graphfsl.LayerMethod):
    def make_layer(self, channels):
        return pyg.GATv2Conv(channels, channels // 2, heads=2, edge_dim=1)


@graphfsl.register("stored-gcn")
class GCN(graphfsl.LayerMethod):
    def __init__(self, problem, *, width: int = 8):
        super().__init__(problem, hidden_channels=width, learning_rate=0.05)

    def make_layer(self, channels):
        return pyg.GCNConv(channels, channels)


@graphfsl.register("stored-hetero")
class Hetero(graphfsl.LayerMethod):
    traits = graphfsl.Traits(transductive=True, reads_graph=True)

    def make_layer(self, channels):
        edge_types = [
            ("instance", "labelled", "category"),
            ("category", "related", "category"),
            ("category", "describes", "instance"),
        ]
        return pyg.HeteroConv({kind: pyg.GraphConv(channels, channels) for kind in edge_types})
