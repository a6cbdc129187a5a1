"""`graphfsl evaluate`."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Annotated

from typer import Context, Option

import graphfsl
from graphfsl.cli import options as shared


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
    split: Annotated[str, Option(help="train, val, test or all.")] = "test",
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
    known: shared.Known = None,
    root: shared.Root = None,
    image_size: shared.ImageSize = None,
    drop_small_classes: shared.DropSmall = None,
    batch: shared.Batch = None,
    seed: shared.Seed = None,
    device: shared.Device = "auto",
    precision: shared.Precision = None,
    per_class: Annotated[
        bool, Option("--per-class", help="Also list class accuracies and the most confused pairs.")
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """Measure the accuracy of a run, or of a method that needs no training."""
    result = graphfsl.evaluate(**shared.library_arguments(context, "as_json", "per_class"))
    if as_json:
        print(json.dumps(result.summary(per_class)))
        return
    report = result.protocol
    sizes = graphfsl.Protocol(**{f.name: report[f.name] for f in fields(graphfsl.Protocol)})
    mode = "transductive" if report["transductive"] else "inductive"
    print(f"{report['method']} accuracy: {result} (95% interval)")
    print("  {episodes:,} episodes of {data}, split {split} ({classes:,} classes)".format(**report))
    print(f"  {sizes}, {mode}, encoder {report['encoder']}, seed {report['seed']}")
    if "labels_requested" in report:
        print(f"  {report['labels_requested']:.1f} distinct labels requested per episode")
    if per_class:
        print("\nAccuracy by class, worst first:")
        for name, accuracy in result.per_class.items():
            print(shared.printable(f"  {accuracy:6.2f}%  {name}"))
        print("\nMost confused:")
        for truth, predicted, count in result.most_confused():
            print(shared.printable(f"  {count:6}  {truth} taken for {predicted}"))
