"""The strongest paths between two classes."""

import math
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from knowledge.parts import LINKED_TO, Edge
from knowledge.typed_graph import TypedGraph

if TYPE_CHECKING:
    import networkx as nx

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


class PathFinder:
    """Holds a network for each source, since a path stays within one."""

    def __init__(self, graph: TypedGraph) -> None:
        self.graph = graph
        self.networks = [_network(graph, origin) for origin in graph.origins]

    def strongest(self, first: str, second: str, *, count: int) -> list[Explanation]:
        import networkx as nx

        found = []
        for network in self.networks:
            if first == second or not nx.has_path(network, first, second):
                continue
            for nodes in islice(nx.shortest_simple_paths(network, first, second, "cost"), count):
                steps = tuple(network.edges[pair]["edge"] for pair in pairwise(nodes))
                strength = math.exp(-nx.path_weight(network, nodes, "cost"))
                text = _describe(self.graph, nodes, steps)
                found.append(Explanation(tuple(nodes), steps, strength, text))
        return sorted(found, key=lambda path: -path.strength)[:count]


def _network(graph: TypedGraph, origin: str) -> "nx.Graph":
    import networkx as nx

    network, edges = nx.empty_graph(graph.names), graph.similarity_edges(origin)
    for edge in sorted(edges, key=lambda e: (e.weight, e.relation != "RelatedTo", e)):
        network.add_edge(edge.source, edge.target, edge=edge)
    for a, b, data in network.edges(data=True):
        hubs, edge = math.log(len(network[a]) * len(network[b])), data["edge"]
        cost = _STEP_COST + _HUB_COST * hubs - math.log(edge.weight)
        data["cost"] = 0 if edge.relation == LINKED_TO else cost
    return network


def _describe(graph: TypedGraph, nodes: list[str], edges: tuple[Edge, ...]) -> str:
    """Such as `otter -IsA-> mammal <-IsA- seal`."""
    labels, arrows = [graph.label(nodes[0])], []
    for node, edge in zip(nodes[1:], edges, strict=True):
        label = graph.label(node)
        if label.replace("_", " ").lower() != labels[-1].replace("_", " ").lower():
            arrows.append(f"-{edge.relation}->" if edge.target == node else f"<-{edge.relation}-")
            labels.append(label)
    return " ".join([labels[0], *map(" ".join, zip(arrows, labels[1:], strict=True))])
