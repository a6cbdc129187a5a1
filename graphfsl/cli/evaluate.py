"""`graphfsl evaluate`."""

import json
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Annotated

from typer import Context, Option

import graphfsl
from graphfsl.cli import options as shared
from knowledge.common.errors import log
from knowledge.common.launch import current_launch
from knowledge.common.pictures import check_picture_path


def evaluate(
    context: Context,
    data: shared.Data = None,
    run: Annotated[
        Path | None, Option(help="A trained run. Its data and protocol become the defaults.")
    ] = None,
    method: shared.Method = None,
    options: shared.Set = None,
    encoder: shared.Encoder = None,
    graph: shared.Graph = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all. Default: test, or all if there is no split."),
    ] = None,
    episodes: Annotated[int, Option(help="How many episodes to score.")] = 1000,
    ways: shared.Ways = None,
    shots: shared.Shots = None,
    queries: shared.Queries = None,
    min_ways: shared.MinWays = None,
    min_shots: shared.MinShots = None,
    min_queries: shared.MinQueries = None,
    imbalanced: shared.Imbalanced = None,
    labelled: shared.Labelled = None,
    labelled_only: shared.LabelledOnly = None,
    transductive: shared.Transductive = None,
    task: shared.Task = None,
    text: shared.Text = True,
    known: shared.Known = None,
    root: shared.Root = None,
    columns: shared.Columns = None,
    image_size: shared.ImageSize = None,
    drop_small_classes: shared.DropSmall = None,
    batch: shared.Batch = None,
    seed: shared.Seed = None,
    split_seed: shared.SplitSeed = None,
    device: shared.Device = "auto",
    precision: shared.Precision = None,
    per_class: Annotated[
        bool, Option("--per-class", help="Also list class accuracies and the most confused pairs.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Draw a zero-shot run's seen-unseen curve as .png, .svg or .pdf.")
    ] = None,
    plugin: shared.Plugin = None,
    as_json: shared.Json = False,
) -> None:
    """Measure the accuracy of a run, or of a method that needs no training.

    With both, the method is scored on the run's episodes, as a baseline.
    """
    if plot:
        check_picture_path(plot)
    result = graphfsl.evaluate(**shared.library_arguments(context, "as_json", "per_class", "plot"))
    if current_launch().rank:
        return
    zero_shot = result.protocol["task"] == "zero-shot"
    if plot and zero_shot:
        result.plot(plot)
    elif plot:
        log.warning("Only the zero-shot task has a curve, so --plot drew nothing.")
    if as_json:
        print(json.dumps(result.summary(per_class)))
        return
    shared.print_lines(_zero_shot(result) if zero_shot else _few_shot(result))
    if per_class:
        shared.print_lines(_classes(result.by_example if zero_shot else result))


def _few_shot(result: "graphfsl.Evaluation") -> Iterator[str]:
    report = result.protocol
    sizes = graphfsl.Protocol(**{f.name: report[f.name] for f in fields(graphfsl.Protocol)})
    mode = "transductive" if report["transductive"] else "inductive"
    yield f"{report['method']} accuracy: {result} (95% interval)"
    yield "  {episodes:,} episodes of {data}, split {split} ({classes:,} classes)".format(**report)
    yield f"  {sizes}, {mode}, encoder {report['encoder']}, seed {report['seed']}"
    if "labels_requested" in report:
        yield f"  {report['labels_requested']:.1f} distinct labels requested per episode"


def _zero_shot(result: "graphfsl.ZeroShotEvaluation") -> Iterator[str]:
    lines = [
        "{method} on {data}, mean accuracy by class:",
        "  ZSL {zsl:.1f}% of {unseen_examples:,} examples among {unseen_classes:,} unseen classes",
        "  With the {seen_classes:,} seen classes too: unseen {unseen:.1f}%, seen {seen:.1f}%, "
        "H {harmonic:.1f}%, AUSUC {ausuc:.1f}",
    ]
    if result.softmax is not None:
        lines.append(
            "  Gate: AUROC {gate_auroc:.1f} (highest softmax: {softmax_auroc:.1f}), "
            "FPR {gate_fpr:.1f}% at 95% of seen examples"
        )
    summary = result.summary()
    return (line.format(**summary) for line in lines)


def _classes(result: "graphfsl.Evaluation") -> Iterator[str]:
    yield "\nAccuracy by class, worst first:"
    yield from (f"  {accuracy:6.2f}%  {name}" for name, accuracy in result.per_class.items())
    yield "\nMost confused:"
    for truth, predicted, count in result.most_confused():
        yield f"  {count:6}  {truth} taken for {predicted}"
