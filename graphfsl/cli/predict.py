"""`graphfsl predict`."""

import json
import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import graphfsl
from graphfsl.cli import options as shared
from knowledge.common.errors import InputError, some
from knowledge.common.files import refuse_foreign

log = logging.getLogger("graphfsl")

_MOST_WARNINGS = 10
_DOUBT = "{path} may be mislabelled: it looks like {likelier} ({probability:.0%})."
_OWN = ("query", "support", "out", "html", "unknown", "label_next", "as_json", "graph", "root")


def predict(
    context: Context,
    query: Annotated[
        list[Path], Argument(help="Images, folders or zips of them, or a feature file.")
    ],
    support: Annotated[
        str, Option(metavar="DATA", help="The labelled examples: a folder per class.")
    ],
    run: Annotated[Path | None, Option(help="A trained run to predict with.")] = None,
    method: Annotated[
        str | None, Option(help="A method that needs no training. Default: kgprop.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write a CSV instead of listing the labels.")] = None,
    html: Annotated[Path | None, Option(help="Write a contact sheet.")] = None,
    unknown: Annotated[
        bool, Option("--unknown", help="Answer 'unknown' for images that fit no class.")
    ] = False,
    label_next: Annotated[
        int, Option(min=0, metavar="N", help="List the N images most worth labelling.")
    ] = 0,
    transductive: shared.Transductive = None,
    graph: shared.Graph = None,
    known: shared.Known = None,
    extra_classes: Annotated[
        list[str] | None,
        Option("--extra-class", help="A class with no example, placed by the graph."),
    ] = None,
    options: shared.Set = None,
    encoder: shared.Encoder = None,
    image_size: shared.ImageSize = None,
    root: shared.Root = None,
    seed: shared.Seed = None,
    device: shared.Device = "auto",
    precision: shared.Precision = None,
    as_json: shared.Json = False,
) -> None:
    """Label images from a few examples of each class."""
    from graphfsl.classifier import contact_sheet, report
    from graphfsl.classifier.examples import find_examples
    from graphfsl.training.run import read_graph, read_settings

    for path, start in ((out, ",".join(report.COLUMNS)), (html, contact_sheet.START)):
        if path:
            refuse_foreign(path, start)
    if out and html and out.resolve() == html.resolve():
        raise InputError("--out and --html name the same file. Give each its own.")
    queries, examples = find_examples(query), graphfsl.load_dataset(support, root=root)
    if unknown and "unknown" in examples.classes:
        raise InputError(f"{support} has a class named unknown. Rename it, or omit --unknown.")
    knowledge = graphfsl.CategoryGraph.load(graph) if graph else None
    arguments = shared.library_arguments(context, *_OWN)
    fitted = graphfsl.FewShotClassifier(
        **arguments, graph=knowledge, unknown_label="unknown" if unknown else None
    )
    fitted.fit(examples)
    if fitted.method_ != "kgprop":
        log.info("The probabilities of %s are not calibrated; those of kgprop are.", fitted.method_)
    found, worth = report.predictions(fitted, queries, label_next)
    names = report.row_names(examples)
    doubts = [
        {"path": names[row], "likelier": str(label), "probability": p}
        for row, label, p in fitted.mislabelled()
    ]
    for doubt in doubts[:_MOST_WARNINGS]:
        log.warning(_DOUBT.format_map(doubt))
    if len(doubts) > _MOST_WARNINGS:
        log.warning("So may %d more; --json lists them all.", len(doubts) - _MOST_WARNINGS)

    if out:
        report.write_csv(found, out)
    if html:
        knowledge = knowledge or (read_graph(run, read_settings(run)) if run else None)
        contact_sheet.write_contact_sheet(fitted, examples, queries, found, knowledge, html)
    next_paths = [found[row].path for row in worth]
    if as_json:
        rows = [{column: getattr(p, column) for column in report.COLUMNS} for p in found]
        print(json.dumps({"predictions": rows, "mislabelled": doubts, "label_next": next_paths}))
        return
    width = max(len(p.label) for p in found)
    lines = [f"{p.label:{width}}  {p.probability:4.0%}  {p.path}" for p in found]
    if out:
        counts = (
            f"{count} {label}" for label, count in Counter(p.label for p in found).most_common()
        )
        lines = [f"Wrote {len(found):,} predictions to {out}: {some(counts, 10)}."]
    if next_paths:
        lines += ["", "Most worth labelling next:", *(f"  {path}" for path in next_paths)]
    shared.print_lines(lines)
