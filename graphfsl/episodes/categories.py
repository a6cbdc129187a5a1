"""Category graphs as PyG objects, joined to a data set's classes by name."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch_geometric.data import Data, HeteroData

from knowledge.graph import CategoryGraph


def to_data(graph: CategoryGraph, classes: Sequence[str] | None = None) -> Data:
    """A homogeneous graph whose node `i` is `classes[i]`; the graph's other nodes follow.

    It has `edge_weight`, `edge_type` (a position in `relations`), `is_class` and `node_ids`.
    Negative relations are left out, because layers treat every edge as similarity.
    """
    first = [graph.names[place] for place in graph.positions(classes)]
    number = {node: i for i, node in enumerate(dict.fromkeys([*first, *graph.nodes]))}
    edges = graph.similarity_edges()
    relations = {name: i for i, name in enumerate(sorted({edge.relation for edge in edges}))}
    ends = [[number[edge.source] for edge in edges], [number[edge.target] for edge in edges]]
    return Data(
        edge_index=torch.tensor(ends, dtype=torch.long),
        edge_weight=torch.tensor([edge.weight for edge in edges]),
        edge_type=torch.tensor([relations[edge.relation] for edge in edges], dtype=torch.long),
        is_class=torch.arange(len(number)) < len(first),
        node_ids=list(number),
        relations=list(relations),
        num_nodes=len(number),
    )


def to_hetero_data(graph: CategoryGraph, classes: Sequence[str] | None = None) -> HeteroData:
    """`category` nodes in the order of `classes`, `concept` nodes, and edges by relation."""
    flat, result = to_data(graph, classes), HeteroData()
    count = int(flat.is_class.sum())
    for kind, node_ids in (("category", flat.node_ids[:count]), ("concept", flat.node_ids[count:])):
        result[kind].update({"node_ids": node_ids, "num_nodes": len(node_ids)})
    is_concept, members = flat.edge_index >= count, defaultdict(list)
    kinds = ("category", "concept")
    for edge, (a, b, relation) in enumerate(
        zip(*is_concept.tolist(), flat.edge_type.tolist(), strict=True)
    ):
        members[kinds[a], flat.relations[relation], kinds[b]].append(edge)
    for edge_type, edges in members.items():
        result[edge_type].edge_index = (flat.edge_index - count * is_concept)[:, edges]
        result[edge_type].edge_weight = flat.edge_weight[edges]
    return result
