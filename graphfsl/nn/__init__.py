"""MessagePassing layers, and the functions and small modules that methods are built from."""

from graphfsl.episodes.pairs import pair_products
from graphfsl.nn.conv.class_instance import CategoryConv, CategoryToInstance, InstanceToCategory
from graphfsl.nn.conv.dense_propagation import DensePropagation
from graphfsl.nn.conv.distribution import DistributionUpdate, EdgeBlock, PointUpdate
from graphfsl.nn.conv.edge_labels import EdgeLabelConv, EdgeLabelUpdate
from graphfsl.nn.conv.graph_conv import GraphConv
from graphfsl.nn.conv.label_vote import LabelVote
from graphfsl.nn.conv.mlp_distance import MLPDistance, PairScore
from graphfsl.nn.conv.multi_head_sage import MultiHeadSAGEConv
from graphfsl.nn.conv.neighbour_sum import NeighbourSum
from graphfsl.nn.conv.prototype_propagation import PrototypePropagation
from graphfsl.nn.dense_batch import DenseBatch
from graphfsl.nn.features import SplitFeatures, linear
from graphfsl.nn.fitted import Fitted
from graphfsl.nn.functional import as_topology, reweigh, row_share, row_total, score_pairs, softmax
from graphfsl.nn.metric import CL2N, NearestMean, class_means, embedding_loss
from graphfsl.nn.pair_network import PairNetwork
from graphfsl.nn.scalars import Choice, LearnableScalar
