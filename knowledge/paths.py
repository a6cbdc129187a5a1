"""The strongest paths between two classes."""

import math
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from knowledge.parts import LINKED_TO, Edge

if TYPE_CHECKING:
    from knowledge.graph import CategoryGraph

_STEP_COST = 0.15
_HUB_COST = 0.05


@dataclass(frozen=True)
class Explanation:
    """A path. Its strength is its weights' product, discounted for length and for hubs."""

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    strength: float
    text: str

    def __str__(self) -> str:
        return self.text


def strongest(graph: "CategoryGraph", first: str, second: str, *, count: int) -> list[Explanation]:
    """Each path stays within one source."""
    import networkx as nx

    found = []
    for origin in graph.origins:
        network = nx.Graph()
        network.add_nodes_from((first, second))
        edges = graph.similarity_edges(origin)
        for edge in sorted(edges, key=lambda e: (e.weight, e.relation != "RelatedTo", e)):
            network.add_edge(edge.source, edge.target, edge=edge)
        for a, b, data in network.edges(data=True):
            hubs = math.log(len(network[a]) * len(network[b]))
            linking = data["edge"].relation == LINKED_TO
            data["cost"] = (
                0 if linking else _STEP_COST + _HUB_COST * hubs - math.log(data["edge"].weight)
            )
        if first == second or not nx.has_path(network, first, second):
            continue
        for nodes in islice(nx.shortest_simple_paths(network, first, second, "cost"), count):
            steps = tuple(network.edges[pair]["edge"] for pair in pairwise(nodes))
            strength = math.exp(-nx.path_weight(network, nodes, "cost"))
            found.append(Explanation(tuple(nodes), steps, strength, _describe(graph, nodes, steps)))
    return sorted(found, key=lambda path: -path.strength)[:count]


def _describe(graph: "CategoryGraph", nodes: list[str], edges: tuple[Edge, ...]) -> str:
    """Such as `otter -IsA-> mammal <-IsA- seal`."""
    labels, arrows = [graph.label(nodes[0])], []
    for node, edge in zip(nodes[1:], edges, strict=True):
        label = graph.label(node)
        if label.replace("_", " ").lower() != labels[-1].replace("_", " ").lower():
            arrows.append(f"-{edge.relation}->" if edge.target == node else f"<-{edge.relation}-")
            labels.append(label)
    return " ".join([labels[0], *map(" ".join, zip(arrows, labels[1:], strict=True))])
