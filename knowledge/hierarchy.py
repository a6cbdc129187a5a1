"""The is-a part of a category graph."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from knowledge.common.errors import InputError
from knowledge.parts import IS_A, LINKED_TO, Edge
from knowledge.typed_graph import TypedGraph

if TYPE_CHECKING:
    import networkx as nx


def is_trusted(edge: Edge) -> bool:
    """Whether the edge is part of a strict hierarchy. ConceptNet's IsA has errors and cycles."""
    return edge.relation == IS_A and edge.origin != "conceptnet"


def refuse_cycles(graph: TypedGraph) -> None:
    order = TopologicalSorter[str]()
    for edge in filter(is_trusted, graph.edges):
        order.add(edge.target, edge.source)
    try:
        order.prepare()
    except CycleError as error:
        cycle = " is a ".join(repr(graph.label(node)) for node in error.args[1])
        raise InputError(
            f"The hierarchy has a cycle: {cycle}. Remove one of those edges."
        ) from None


def dag(graph: TypedGraph) -> "nx.DiGraph":
    import networkx as nx

    result = nx.DiGraph()
    result.add_nodes_from(graph.names)
    for edge in list(filter(is_trusted, graph.edges)) or _upward_in_conceptnet(graph):
        result.add_edge(edge.target, edge.source, weight=edge.weight, origin=edge.origin)
    for node in reversed(list(nx.topological_sort(result))):
        level = max((result.nodes[child]["level"] + 1 for child in result[node]), default=0)
        result.nodes[node].update(level=level, label=graph.label(node))
    return result


def _upward_in_conceptnet(graph: TypedGraph) -> list[Edge]:
    """IsA edges that lead one step farther from the classes, and so cannot form a cycle."""
    upward = defaultdict(list)
    for edge in graph.edges:
        if edge.relation in (IS_A, LINKED_TO):
            upward[edge.source].append(edge)
    kept: list[Edge] = []
    seen, frontier = set(graph.names), graph.names
    while step := [edge for node in frontier for edge in upward[node] if edge.target not in seen]:
        frontier = list(dict.fromkeys(edge.target for edge in step))
        seen.update(frontier)
        kept += step
    return kept
