"""The category graph that a method gets, and the weak examples that go with it."""

from collections.abc import Sequence
from pathlib import Path

from graphfsl.data import SPLITS, Dataset
from graphfsl.data.graphs import build_graph
from graphfsl.data.weak import with_weak_examples
from graphfsl.encoders.text import with_text, with_words
from graphfsl.models import ZERO_SHOT, Traits, find_method
from knowledge.common.errors import InputError, log, some
from knowledge.descriptions import described, refuse_undescribed
from knowledge.graph import CategoryGraph
from knowledge.names import NameIndex

GraphLike = CategoryGraph | str | Path


def graph_for(
    method: str,
    graph: GraphLike | None,
    data: Dataset,
    names: Sequence[str],
    trained: CategoryGraph | None = None,
    base_classes: Sequence[str] = (),
    *,
    zero_shot: bool = False,
    text: bool = True,
) -> CategoryGraph | None:
    """The graph in the form that the method reads, if it has a use for one.

    Without one, the default is the graph that it was `trained` with, and else one made of the
    data's own attributes or folders, or of the text of the classes `names`.
    If `text` allows, a zero-shot method also gets that text for a graph of words without vectors.
    """
    traits = ZERO_SHOT if zero_shot else find_method(method).traits
    if isinstance(graph, str | Path):
        graph = CategoryGraph.load(graph)
    if not traits.takes_graph:
        if graph is not None:
            log.info("%s does not use `graph`.", method)
        return None
    if graph is None:
        graph = _default(traits, data, names, trained, text)
    if graph is None and (traits.needs_graph or traits.hierarchy != "none"):
        raise InputError(f"{method} needs a category graph. Pass `graph`.")
    if graph is None:
        return None
    if traits.hierarchy == "training" and trained is not None and (new := _absent(graph, names)):
        graph = graph.merge(CategoryGraph(new))
    if traits.hierarchy != "none" and not graph.taxonomy.coarse:
        raise InputError(
            f"{method} needs a hierarchy, and the graph has no parent of two classes. "
            "Build it with `wordnet`, or with `edges` and a table of child,parent."
        )
    if traits.needs_class_vectors:
        wanted = "names" in trained.vectors if trained else zero_shot and text and _is_words(graph)
        if wanted and "names" not in graph.vectors:
            log.info("Describing the classes by the text of their names and glosses too.")
            graph = with_words(graph)
        graph = described(graph, trained, base_classes)
        refuse_undescribed(graph, names)
    return graph


def _is_words(graph: CategoryGraph) -> bool:
    linked = any(category.wordnet or category.conceptnet for category in graph.classes)
    return linked and set(graph.vectors) <= {"text"}


def _default(
    traits: Traits, data: Dataset, names: Sequence[str], trained: CategoryGraph | None, text: bool
) -> CategoryGraph | None:
    if trained is not None:
        new = _absent(trained, names)
        if new and traits.needs_class_vectors and trained.origins == ["text"]:
            return trained.merge(with_text(CategoryGraph(new)))
        return trained
    if traits.hierarchy != "none":
        return build_graph(data) if data.hierarchy else None
    if not traits.needs_class_vectors:
        return None
    if data.attributes is not None:
        return build_graph(data)
    if not text:
        raise InputError(f"Only text could describe the classes of {data.name}. Pass `graph`.")
    log.info("With no `graph` or attributes, classes are described by the text of their names.")
    return with_text(CategoryGraph(names))


def _absent(graph: CategoryGraph, names: Sequence[str]) -> list[str]:
    index = NameIndex(graph.names)
    return [name for name in names if index.find(name) is None]


def weak_splits(traits: Traits) -> Sequence[str]:
    """The splits whose weak examples a method may use at test time."""
    return {"none": (), "training": SPLITS[:1], "all": SPLITS}[traits.hierarchy]


def for_hierarchy(data: Dataset, method: str, graph: CategoryGraph | None, seed: int) -> Dataset:
    """The data with weak examples, if the method needs them."""
    splits = weak_splits(find_method(method).traits)
    return with_weak_examples(data, graph, splits, seed) if splits and graph is not None else data


def check_coarse_labels(data: Dataset, method: str, *, strict: bool = True) -> None:
    """Say so if the method will pass over the photos that lie in a parent folder.

    If they outnumber those of a folder inside it, the parent may well be meant as the class.
    """
    weak = data.weak
    if weak is None or weak.row_split or find_method(method).traits.hierarchy != "none":
        return
    sizes = dict(zip(data.classes, data.counts.tolist(), strict=True))
    for parent, count in zip(weak.classes, weak.counts.tolist(), strict=True):
        inside = [child for child, above in data.hierarchy if above == parent and child in sizes]
        if strict and any(sizes[child] < count for child in inside):
            raise InputError(
                f"In {data.name}, {parent} has {count} photos of its own, and also the folders "
                f"{some(inside)}. If {parent} is the class, move their photos up into it. If "
                "they are the classes, move its own photos into them, or away."
            )
    message = "%s cannot use the %d examples that are labelled only with a parent class: %s."
    log.warning(message, method, len(weak), some(weak.classes))
