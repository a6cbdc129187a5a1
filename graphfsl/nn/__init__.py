"""MessagePassing layers and the graph primitives under them."""

from graphfsl.nn.features import SplitFeatures, linear
from graphfsl.nn.graph_conv import GraphConv
from graphfsl.nn.mlp_distance import MLPDistance
from graphfsl.nn.pair_network import PairNetwork
from graphfsl.nn.primitives import (
    NeighbourSum,
    as_topology,
    pair_products,
    score_pairs,
    softmax,
)

__all__ = [
    "GraphConv",
    "MLPDistance",
    "NeighbourSum",
    "PairNetwork",
    "SplitFeatures",
    "as_topology",
    "linear",
    "pair_products",
    "score_pairs",
    "softmax",
]
