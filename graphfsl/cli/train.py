"""`graphfsl train`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

import graphfsl
from graphfsl.cli import options as shared
from knowledge.common.launch import current_launch

_CLASSES_FOR_A_STEADY_ESTIMATE = 10


def train(
    context: Context,
    out: Annotated[Path, Option(help="The run folder to write.")],
    data: shared.Data = None,
    method: shared.Method = None,
    options: shared.Set = None,
    encoder: shared.Encoder = None,
    graph: shared.Graph = None,
    steps: Annotated[int | None, Option(help="The budget in steps. Default: by method.")] = None,
    minutes: Annotated[float | None, Option(help="The budget in minutes.")] = None,
    validate_every: Annotated[
        int | None, Option(help="Steps between validations; 0 is off. Default: 200, zero-shot 100.")
    ] = None,
    patience: Annotated[
        int | None, Option(help="Stop after this many validations without a gain. Default: 10.")
    ] = None,
    augment: Annotated[
        bool | None, Option("--augment", help="Distort the images that an encoder trains on.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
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
    extra_classes: shared.ExtraClasses = None,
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
    plugin: shared.Plugin = None,
    as_json: shared.Json = False,
) -> None:
    """Train a method on the training classes, and keep the weights that validate best."""
    folder = shlex.quote(str(out))
    try:
        run = graphfsl.train(**shared.library_arguments(context, "as_json"))
    except KeyboardInterrupt:
        print("Stopped. Repeat the command with --resume to continue.", file=sys.stderr)
        raise Exit(130) from None
    if current_launch().rank:
        return
    summary = run.summary()
    if as_json:
        print(json.dumps(summary))
        return
    lines = ["Trained {method} ({parameters:,} parameters) for {steps:,} steps in {seconds:.0f} s."]
    if summary["stopped_early"]:
        lines.append("Stopped early, because validation accuracy no longer rose.")
    if summary["val_accuracy"] is not None:
        lines.append("Kept step {best_step:,}, at {val_accuracy:.2f}% on validation classes.")
    if "validation" in summary:
        count = list(run.settings.data.class_split.values()).count("val")
        lines.append("Validation: ZSL {validation[zsl]:.1f}%, H {validation[harmonic]:.1f}%.")
        if count < _CLASSES_FOR_A_STEADY_ESTIMATE:
            lines.append(f"That rests on {count} classes, so others may differ by 20 points.")
    print("\n".join(lines).format(**summary))
    plugins = "".join(f" --plugin {shlex.quote(source)}" for source in plugin or ())
    command = "predict PHOTOS" if extra_classes else "evaluate"
    print(f"Test it with: graphfsl {command} --run {folder}{plugins}")
