"""Category graphs as JSON, GraphML and networkx."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from knowledge.common.errors import InputError
from knowledge.common.files import refuse_foreign, refuse_newer, replacing, write_text
from knowledge.names import NameIndex
from knowledge.parts import Category, Concept, Edge
from knowledge.typed_graph import TypedGraph

if TYPE_CHECKING:
    import networkx as nx

FORMAT, FORMAT_VERSION = "graphfsl category graph", 1
MAX_BYTES = 500_000_000
SUFFIXES = (".json", ".graphml")
REMEDY = "Give a file that `CategoryGraph.save` wrote, or GraphML."
_LISTS = ("alternatives", "suggestions")

Parts = tuple[list[Category], list[Concept], list[Edge], dict[str, Any]]
_Stored = tuple[list[Category], list[Concept], list[Edge], dict[str, list[list[float]]]]
_VECTOR = "vector:"


def refuse_to_overwrite(path: Path) -> None:
    """An earlier graph may be replaced, but no other file."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"A graph's name must end in .json or .graphml, and {path} does not.")
    refuse_foreign(path, FORMAT)


def save(graph: TypedGraph, path: Path) -> None:
    refuse_to_overwrite(path)
    if path.suffix.lower() == ".graphml":
        import networkx as nx

        with replacing(path) as scratch:
            nx.write_graphml(to_networkx(graph), scratch)
        return
    # One node or edge per line, so that the file can be read, searched and compared.
    encode = json.JSONEncoder(ensure_ascii=False).encode
    parts = {"classes": map(asdict, graph.classes), "concepts": graph.concepts.values()}
    members = [f'"format": "{FORMAT}"', f'"format_version": {FORMAT_VERSION}']
    for name, items in (parts | {"edges": graph.edges}).items():
        members.append(f'"{name}": [\n' + ",\n".join(map(encode, items)) + "\n]")
    matrices = (
        f"{encode(origin)}: [\n" + ",\n".join(f"[{_spelt(row)}]" for row in rows) + "\n]"
        for origin, rows in graph.vectors.items()
    )
    members.append('"vectors": {' + ",\n".join(matrices) + "}")
    write_text(path, "{\n" + ",\n".join(members) + "\n}\n")


def _spelt(row: np.ndarray) -> str:
    return ",".join(row.astype(str))


def load(path: Path) -> Parts:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Prune the graph.")
    if path.suffix.lower() == ".graphml":
        import networkx as nx

        return from_networkx(nx.read_graphml(path), None)
    record = json.loads(path.read_bytes())
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("it is not a category graph")
    refuse_newer(path, record["format_version"], FORMAT_VERSION)
    keys, record = ("classes", "concepts", "edges", "vectors"), {"vectors": {}} | record
    try:
        return TypeAdapter(_Stored).validate_python([record.get(key) for key in keys])
    except ValidationError as error:
        first = error.errors()[0]
        part, *place = first["loc"]
        raise ValueError(f"{keys[int(part)]}{place}: {first['msg']}") from None


def to_networkx(graph: TypedGraph) -> "nx.MultiDiGraph":
    import networkx as nx

    network = nx.MultiDiGraph(format=FORMAT)
    for category in graph.classes:  # GraphML has no nulls or lists
        facts = {k: "\n".join(v) if k in _LISTS else v for k, v in vars(category).items() if v}
        network.add_node(category.name, kind="class", label=facts.pop("name"), **facts)
    for origin, rows in graph.vectors.items():
        nx.set_node_attributes(
            network, dict(zip(graph.names, map(_spelt, rows), strict=True)), _VECTOR + origin
        )
    for node, label, gloss in graph.concepts.values():
        network.add_node(node, kind="concept", label=label, **({"gloss": gloss} if gloss else {}))
    for source, target, relation, weight, origin in graph.edges:
        network.add_edge(source, target, relation=relation, weight=float(weight), origin=origin)
    return network


def from_networkx(network: "nx.Graph", names: Sequence[str] | None) -> Parts:
    nodes: dict[str, Any] = {str(node): facts for node, facts in network.nodes(data=True)}
    if names is None:
        names = [node for node, facts in nodes.items() if facts.get("kind") != "concept"]
    ids = list(nodes)
    class_nodes = [ids[place] for place in NameIndex(ids).join(names, "The networkx graph")]
    renamed = {node: node for node in ids} | dict(zip(class_nodes, names, strict=True))
    known = {field.name for field in fields(Category)} - {"name"}
    vectors = {
        key.removeprefix(_VECTOR): [nodes[node][key].split(",") for node in class_nodes]
        for key in (nodes[class_nodes[0]] if class_nodes else ())
        if str(key).startswith(_VECTOR) and all(key in nodes[node] for node in class_nodes)
    }
    classes = []
    for node in class_nodes:
        facts = {key: value for key, value in nodes.pop(node).items() if key in known}
        facts |= {key: tuple(facts[key].split("\n")) for key in _LISTS if key in facts}
        classes.append(Category(renamed[node], **facts))
    concepts = [
        Concept(node, str(f.get("label", node)), f.get("gloss")) for node, f in nodes.items()
    ]
    scale = max([1.0, *(float(w) for *_, w in network.edges(data="weight", default=1))])
    edges = [
        Edge(
            renamed[str(source)],
            renamed[str(target)],
            facts.get("relation", "RelatedTo"),
            float(facts.get("weight", 1)) / scale,
            facts.get("origin", "edges"),
        )
        for source, target, facts in network.edges(data=True)
        if facts.get("weight") != 0
    ]
    return classes, concepts, edges, vectors
