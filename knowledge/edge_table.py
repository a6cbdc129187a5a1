"""The user's own edges and hierarchies."""

from collections.abc import Iterable, Sequence

from knowledge.names import NameIndex, squash
from knowledge.parts import IS_A, Concept, Edge
from knowledge.tables import Table, warn_of_unused

ORIGIN = "edges"
_IS_A_SPELLINGS = ("isa", "risa", "childof", "kindof", "subclassof")


def is_edge_header(columns: list[str]) -> bool:
    return {"source", "target"} <= set(columns) or (
        "parent" in columns and ("child" in columns or "name" in columns)
    )


def read_edges(table: Table) -> list[Edge]:
    """A table of `child,parent`, or of `source,target` with optional `relation` and `weight`.

    If any weight is above 1, all are divided by the largest.
    """
    edges, rows = [], table.read(is_edge_header, "child and parent, or source and target")
    warn_of_unused(rows, ("child", "name", "parent", "source", "target", "relation", "weight"))
    weighted = any(row.get("weight") for row in rows)
    for row in rows:
        weight = row.number("weight") if weighted else 1.0
        if weight < 0:
            raise row.error("the weight is negative. For things that differ, use DistinctFrom.")
        if "source" in row.cells and "target" in row.cells:
            relation = row.get("relation") or "RelatedTo"
            relation = IS_A if squash(relation) in _IS_A_SPELLINGS else relation
            edges.append(
                Edge(row.required("source"), row.required("target"), relation, weight, ORIGIN)
            )
        elif row.get("parent"):  # a root has none
            child = row.get("name") or row.required("child")
            edges.append(Edge(child, row.get("parent"), IS_A, weight, ORIGIN))
    scale = max([1.0, *(edge.weight for edge in edges)])
    return [edge._replace(weight=edge.weight / scale) for edge in edges if edge.weight]


def hierarchy_edges(pairs: Iterable[tuple[str, str]]) -> list[Edge]:
    return [Edge(child, parent, IS_A, 1.0, ORIGIN) for child, parent in pairs]


def attach(edges: Sequence[Edge], names: Sequence[str]) -> tuple[list[Concept], list[Edge]]:
    """Join the edges' ends to the classes by name. Any other name becomes a `group:` concept."""
    classes, groups = NameIndex(names), dict[str, Concept]()

    def node(name: str) -> str:
        if (place := classes.find(name)) is not None:
            return names[place]
        key = " ".join(name.casefold().replace("_", " ").split())
        return groups.setdefault(key, Concept(f"group:{name}", name)).id

    attached = [edge._replace(source=node(edge.source), target=node(edge.target)) for edge in edges]
    return list(groups.values()), attached
