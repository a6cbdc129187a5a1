"""From a class list and sources to one graph."""

from collections.abc import Sequence
from dataclasses import replace

from knowledge.attributes import ATTRIBUTE_NEIGHBOURS, Attributes, comparable
from knowledge.class_list import ClassList
from knowledge.conceptnet import ConceptNet, Walk
from knowledge.edge_table import attach, hierarchy_edges
from knowledge.graph import CategoryGraph
from knowledge.linking import link_classes
from knowledge.names import NameIndex, similar
from knowledge.parts import IS_A, LINKED_TO, Category, Concept, Edge
from knowledge.wordnet import WordNet


def build(
    classes: ClassList,
    *,
    conceptnet: ConceptNet | None = None,
    wordnet: WordNet | None = None,
    attributes: Attributes | None = None,
    edges: Sequence[Edge] = (),
    walk: Walk | None = None,
    attribute_neighbours: int = ATTRIBUTE_NEIGHBOURS,
) -> CategoryGraph:
    concepts, found = attach([*hierarchy_edges(classes.hierarchy), *edges], classes.names)
    label = {concept.id: concept.label for concept in concepts}
    parents = [
        (label.get(e.source, e.source), label.get(e.target, e.target))
        for e in found
        if e.relation == IS_A
    ]
    categories = link_classes(replace(classes, hierarchy=parents), wordnet, conceptnet)
    if label:
        categories = _suggest_misspelt(categories, list(label.values()), found)
    parts = [(concepts, found)]
    if wordnet:
        parts.append(_hypernyms(categories, wordnet))
    if conceptnet:
        parts.append(_neighbourhood(categories, conceptnet, walk or Walk()))
    graph = CategoryGraph(
        categories,
        (concept for some_concepts, _ in parts for concept in some_concepts),
        (edge for _, some_edges in parts for edge in some_edges),
    )
    if attributes is None:
        return graph
    listed = NameIndex(attributes.classes)
    names = zip(graph.names, graph.wording(), strict=True)
    rows = attributes.of([words if listed.find(name) is None else name for name, words in names])
    return graph.with_vectors("attributes", comparable(rows), attribute_neighbours)


def _suggest_misspelt(
    categories: list[Category], labels: list[str], edges: list[Edge]
) -> list[Category]:
    """A class that the user's edges never mention may be there under another spelling."""
    mentioned = {node for edge in edges for node in edge[:2]}
    return [
        c
        if c.name in mentioned or c.wordnet or c.conceptnet
        else replace(c, suggestions=(*similar(c.name, labels, 1), *c.suggestions))
        for c in categories
    ]


def _hypernyms(categories: list[Category], wordnet: WordNet) -> tuple[list[Concept], list[Edge]]:
    """Each class is a leaf under its own synset, even if that is above another class's."""
    linked = {category.name: category.wordnet for category in categories if category.wordnet}
    synsets = [wordnet[i] for i in sorted(set().union(*map(wordnet.ancestors, linked.values())))]
    pairs = [
        *linked.items(),
        *((f"wordnet:{s.id}", parent) for s in synsets for parent in s.parents),
    ]
    return (
        [Concept(f"wordnet:{synset.id}", synset.label, synset.gloss) for synset in synsets],
        [Edge(child, f"wordnet:{parent}", IS_A, 1.0, "wordnet") for child, parent in pairs],
    )


def _neighbourhood(
    categories: list[Category], net: ConceptNet, walk: Walk
) -> tuple[list[Concept], list[Edge]]:
    links = [
        Edge(c.name, c.conceptnet, LINKED_TO, 1.0, "conceptnet") for c in categories if c.conceptnet
    ]
    terms = (net.find(link.target.rsplit("/", 1)[1]) for link in links)
    concepts, edges = walk.around(net, [term for term in terms if term is not None])
    return concepts, links + edges
