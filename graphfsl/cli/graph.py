"""`graphfsl graph`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

import graphfsl
from graphfsl.cli import options as shared
from knowledge.common.errors import InputError, some
from knowledge.common.files import refuse_replacing_inputs
from knowledge.common.pictures import check_picture_path

if TYPE_CHECKING:
    from knowledge.graph import CategoryGraph

_SOURCES = ("conceptnet", "wordnet", "attributes", "edges", "corrections", "known")
_WALK = ("hops", "neighbours", "hub_degree", "max_nodes")


def graph(
    context: Context,
    classes: Annotated[
        str,
        Argument(
            help="A text file of names, a table with a name column, any DATA, or a saved graph."
        ),
    ],
    conceptnet: Annotated[
        Path | None, Option(help="The dump, or a conceptnet-lite database.")
    ] = None,
    wordnet: Annotated[Path | None, Option(help="WordNet 3.0: a dict folder or a zip.")] = None,
    attributes: Annotated[
        str | None, Option(help="A table, AwA's folder, att_splits.mat or a feature file.")
    ] = None,
    edges: Annotated[
        Path | None,
        Option(help="child,parent or source,target,relation,weight; or nested folders."),
    ] = None,
    corrections: Annotated[
        Path | None, Option(help="A table of name, and wordnet or conceptnet.")
    ] = None,
    known: Annotated[
        str | None, Option(metavar="DATA", help="More classes to include, as for --known.")
    ] = None,
    text: Annotated[
        bool, Option("--text", help="Also relate names and glosses by a sentence encoder.")
    ] = False,
    word_vectors: Annotated[
        Path | None, Option(help="A GloVe, word2vec or Numberbatch text file.")
    ] = None,
    karateclub: Annotated[
        str | None, Option(metavar="ESTIMATOR", help="Add its vectors of the graph, as in NetMF.")
    ] = None,
    out: Annotated[Path | None, Option(help="Save the graph as .json or .graphml.")] = None,
    plot: Annotated[Path | None, Option(help="Draw it as .png, .svg or .pdf.")] = None,
    why: Annotated[
        tuple[str, str] | None,
        Option(metavar="A B", help="Show the strongest paths between two classes."),
    ] = None,
    nearest: Annotated[
        str | None, Option(metavar="CLASS", help="Show the most related classes.")
    ] = None,
    language: Annotated[str, Option(help="The names' language in ConceptNet.")] = "en",
    relations: Annotated[
        str | None, Option(help="The ConceptNet relations to follow, such as IsA,PartOf.")
    ] = None,
    hops: Annotated[int | None, Option(help="Steps into ConceptNet. Default: 2.")] = None,
    neighbours: Annotated[
        int | None, Option(help="Assertions to follow per class. Default: 64.")
    ] = None,
    hub_degree: Annotated[
        int | None, Option(help="Do not walk through terms with more assertions. Default: 2000.")
    ] = None,
    max_nodes: Annotated[
        int | None, Option(help="The most terms to visit. Default: 50000.")
    ] = None,
    attribute_neighbours: Annotated[int, Option(help="Attribute edges per class.")] = 200,
    min_weight: Annotated[float, Option(help="Drop weaker edges.")] = 0,
    top_k: Annotated[int | None, Option(help="Keep each node's strongest edges only.")] = None,
    root: shared.Root = None,
    columns: shared.Columns = None,
    as_json: shared.Json = False,
) -> None:
    """Build a category graph from class names, or inspect a saved one."""
    from knowledge.storage import SUFFIXES, refuse_to_overwrite

    given = {name: value for name, value in context.params.items() if value is not None}
    sources = {name: given[name] for name in _SOURCES if name in given}
    refuse_replacing_inputs([out, plot], [classes, *sources.values()])
    if plot:
        check_picture_path(plot)
    if out:
        refuse_to_overwrite(out)
    if Path(classes).suffix.lower() not in SUFFIXES:
        sizes = {name: given[name] for name in _WALK if name in given}
        walk = graphfsl.Walk(relations=relations.split(",") if relations else None, **sizes)
        built = graphfsl.build_graph(
            shared.with_columns(classes, root, columns),
            **sources,
            language=language,
            walk=walk,
            attribute_neighbours=attribute_neighbours,
            root=root,
            allow_bare=text or word_vectors is not None,
        )
    else:
        built = graphfsl.CategoryGraph.load(classes)
        if sources:
            raise InputError(f"{classes} is a saved graph. Build from the names to change sources.")
    if text:
        built = graphfsl.with_text(built)
    if word_vectors:
        rows = graphfsl.word_vectors(word_vectors, built.wording(), language)
        built = built.with_vectors("words", rows, attribute_neighbours)
    if min_weight or top_k is not None:
        built = built.prune(min_weight=min_weight, top_k=top_k)
    built = graphfsl.with_karateclub(built, karateclub) if karateclub else built

    answers: dict[str, Any] = {}
    if why:
        answers["why"] = [{"strength": p.strength, "path": p.text} for p in built.explain(*why, 5)]
    if nearest:
        answers["nearest"] = [{"relatedness": r, "name": n} for n, r in built.nearest(nearest, 10)]
    if out:
        built.save(out)
    if plot:
        built.plot(plot)
    if as_json:
        print(json.dumps(built.summary() | answers))
    elif answers:
        for answer in answers.values():
            lines = ["{:.2f}  {}".format(*row.values()) for row in answer]
            shared.print_lines(lines or ["Nothing is related."])
    else:
        shared.print_lines(_describe(built))


def _describe(built: "CategoryGraph") -> Iterator[str]:
    width = min(36, max(map(len, built.names)))
    for category in built.classes:
        links = [
            link if match in ("exact", "singular") else f"{link} ({match})"
            for link, match in (
                (category.conceptnet, category.conceptnet_match),
                (category.wordnet, category.wordnet_match),
            )
            if link
        ]
        if links:
            yield f"{category.name:{width}}  " + "  ".join([*links, category.gloss or ""]).rstrip()
            yield from (f"{'':{width}}    or {other}" for other in category.alternatives)
            if category.suggestions:
                yield f"{'':{width}}    did you mean {' or '.join(category.suggestions)}?"
    counts = Counter(edge.origin for edge in built.edges)
    sources = ", ".join(f"{count:,} from {origin}" for origin, count in sorted(counts.items()))
    yield f"\n{len(built.classes):,} classes and {len(built.concepts):,} concepts."
    yield f"Edges: {sources or 'none'}."
    for source in sorted({"conceptnet", "wordnet"}.intersection(built.origins)):
        if absent := [c.name for c in built.classes if not (getattr(c, source) or c.unmatched)]:
            yield f"Not in {source}: {some(absent, 20)}."
    suggestions = {category.name: category.suggestions for category in built.classes}
    for title, names in (("Unmatched", built.unmatched), ("Isolated", built.isolated)):
        yield f"{title}:" + ("" if names else " none.")
        for name in names:
            hint = f": did you mean {' or '.join(suggestions[name])}?" if suggestions[name] else ""
            yield f"  {name}{hint}"
    if built.unmatched or any(category.alternatives for category in built.classes):
        yield "To change links, give --corrections a table of name and wordnet or conceptnet."
