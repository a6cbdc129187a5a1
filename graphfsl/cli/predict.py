"""`graphfsl predict`."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

import graphfsl
from graphfsl.cli import options as shared
from knowledge.common.errors import InputError, log, some
from knowledge.common.files import refuse_foreign, refuse_replacing_inputs

if TYPE_CHECKING:
    from graphfsl.classifier.report import Prediction

_MOST_WARNINGS = 10
_DOUBT = "{path} may be mislabelled: it looks like {likelier} ({probability:.0%})."
_OWN = ("query", "support", "out", "html", "unknown", "label_next", "as_json", "root")
_FOR_ZERO_SHOT = ("candidates", "encoder", "image_size", "device", "precision")


def predict(
    context: Context,
    query: Annotated[
        list[Path], Argument(help="Images; folders, zips or tables of them; or a feature file.")
    ],
    support: Annotated[
        list[str] | None,
        Option(
            metavar="DATA", help="Labelled examples. May be repeated; a zero-shot run needs none."
        ),
    ] = None,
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
    candidates: Annotated[
        list[str] | None,
        Option(help="For a zero-shot run: seen, unseen or a class. May be repeated. Default: all."),
    ] = None,
    task: shared.Task = None,
    transductive: shared.Transductive = None,
    graph: shared.Graph = None,
    known: shared.Known = None,
    extra_classes: shared.ExtraClasses = None,
    options: shared.Set = None,
    encoder: shared.Encoder = None,
    image_size: shared.ImageSize = None,
    root: shared.Root = None,
    columns: shared.Columns = None,
    seed: shared.Seed = None,
    device: shared.Device = "auto",
    precision: shared.Precision = None,
    plugin: shared.Plugin = None,
    as_json: shared.Json = False,
) -> None:
    """Label images from a few examples of each class, or with a zero-shot run."""
    from graphfsl.classifier import contact_sheet, prediction_file
    from graphfsl.classifier.examples import find_examples

    refuse_replacing_inputs([out, html], [*query, *(support or ()), known, graph])
    if out:
        prediction_file.check_csv_path(out)
    if html:
        refuse_foreign(html, contact_sheet.START)
    if out and html and out.resolve() == html.resolve():
        raise InputError("--out and --html name the same file. Give each its own.")
    if task not in (None, "few-shot" if support else "zero-shot"):
        raise InputError("--task is few-shot with --support, and zero-shot without it. Omit it.")
    queries = find_examples(query, root, columns and columns.partition(",")[0].strip())
    found, doubts = (
        _from_examples(context, queries) if support else (_from_descriptions(context, queries), [])
    )
    if out:
        prediction_file.write_csv(found, out, of_files=queries.files is not None)
    _show(found, doubts, out, as_json)
    if errors := [prediction.error for prediction in found if prediction.error]:
        for error in errors:
            log.warning("%s", error)
        log.warning("%d of the %d images got no label.", len(errors), len(found))
        raise Exit(1)


def _show(
    found: "list[Prediction]", doubts: list[dict[str, Any]], out: Path | None, as_json: bool
) -> None:
    from graphfsl.classifier.report import COLUMNS

    worth = sorted((p.label_next, p.path) for p in found if p.label_next is not None)
    next_paths = [path for _, path in worth]
    if as_json:
        rows = [{column: getattr(p, column) for column in COLUMNS} for p in found]
        print(json.dumps({"predictions": rows, "mislabelled": doubts, "label_next": next_paths}))
        return
    labelled = [p for p in found if not p.error]
    if out:
        counts = (f"{n} {label}" for label, n in Counter(p.label for p in labelled).most_common())
        lines = [f"Wrote {len(labelled):,} predictions to {out}: {some(counts, 10)}."]
    else:
        width = max(len(p.label) for p in labelled)
        lines = [f"{p.label:{width}}  {p.probability:4.0%}  {p.path}" for p in labelled]
    if next_paths:
        lines += ["", "Most worth labelling next:", *(f"  {path}" for path in next_paths)]
    shared.print_lines(lines)


def _from_descriptions(context: Context, queries: "graphfsl.Dataset") -> "list[Prediction]":
    from graphfsl.classifier import report
    from graphfsl.pipeline.requests import refuse_for_zero_shot

    given = {name: value for name, value in context.params.items() if value}
    if "extra_classes" in given:
        raise InputError("Without --support, give --extra-class to train, and train a new run.")
    if "run" not in given:
        raise InputError("Give labelled examples with --support, or a zero-shot --run.")
    arguments = {name: given.pop(name) for name in _FOR_ZERO_SHOT if name in given}
    classifier = graphfsl.ZeroShotClassifier(given.pop("run"), **arguments)
    unused = given.keys() - {"query", "out", "as_json", "task", "seed", "plugin", "root", "columns"}
    refuse_for_zero_shot(**dict.fromkeys(sorted(unused), True))

    def classify(data: "graphfsl.Dataset") -> "list[Prediction]":
        chances = classifier.predict_proba(data)
        return report.ranked(report.row_names(data), classifier.classes_, chances)

    return report.despite_bad_files(classify, queries)


def _from_examples(
    context: Context, queries: "graphfsl.Dataset"
) -> "tuple[list[Prediction], list[dict[str, Any]]]":
    """The predictions, and the supports that look mislabelled."""
    from graphfsl.classifier import contact_sheet, report
    from graphfsl.data.label_columns import UNKNOWN
    from graphfsl.data.sources import read_dataset

    given = context.params
    if given["candidates"]:
        raise InputError("With --support, the candidates are its classes. Omit --candidates.")
    root, columns = given["root"], given["columns"]
    parts = [read_dataset(data, root, columns=columns) for data in given["support"]]
    for part in parts:
        if given["unknown"] and UNKNOWN in part.classes:
            raise InputError(
                f"{part.name} has a class named unknown. Rename it, or omit --unknown."
            )
    arguments = shared.library_arguments(context, *_OWN, "candidates", "task")
    if given["known"] and root:
        arguments["known"] = graphfsl.load_dataset(given["known"], root=root, columns=columns)
    fitted = graphfsl.FewShotClassifier(
        **arguments, unknown_label=UNKNOWN if given["unknown"] else None
    )
    fitted.fit(parts, like=queries)
    if (method := fitted.supports_.model.name) != "kgprop":
        log.info("The probabilities of %s are not calibrated; those of kgprop are.", method)
    classify = partial(report.predictions, fitted, given["label_next"])
    found, examples = report.despite_bad_files(classify, queries), report.supports_of(parts)
    doubts = [
        {"path": examples[row].path, "likelier": str(label), "probability": p}
        for row, label, p in fitted.mislabelled()
    ]
    for doubt in doubts[:_MOST_WARNINGS]:
        log.warning(_DOUBT.format_map(doubt))
    if len(doubts) > _MOST_WARNINGS:
        log.warning("So may %d more; --json lists them all.", len(doubts) - _MOST_WARNINGS)
    if given["html"]:
        contact_sheet.write_contact_sheet(fitted, examples, queries, found, Path(given["html"]))
    return found, doubts
