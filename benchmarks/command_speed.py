"""Every method and command from end to end, through the Python API and the command line.

API rows give the time of a call and the process's peak memory. Command rows add the start-up.
"""

import contextlib
import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import graphfsl
from benchmarks.large_episodes import clusters
from benchmarks.timing import Row, in_own_process

STEPS, CLASSES = 30, 300
SMALL = {"ways": 5, "shots": 1, "queries": 15}
LARGE = {"ways": 100, "shots": 5, "queries": 1}


def write_inputs(folder: Path) -> None:
    x, y = clusters(CLASSES, 40 * CLASSES)
    names = [f"class {number}" for number in range(CLASSES)]
    split = np.array(["train", "val", "test"])[np.arange(CLASSES) % 3]
    attributes = np.stack([x[y == number, :64].mean(0) for number in range(CLASSES)])
    np.savez(folder / "all.npz", x=x, y=y, classes=names, class_split=split, attributes=attributes)
    first = [np.flatnonzero(y == number)[0] for number in range(2, 15, 3)]
    np.savez(folder / "support.npz", x=x[first], y=np.arange(5), classes=names[2:15:3])
    np.savez(folder / "queries.npz", x=x[-100:])
    parents = "".join(f"{name},family {number // 10}\n" for number, name in enumerate(names))
    (folder / "parents.csv").write_text("child,parent\n" + parents)
    for number in range(64):
        path = folder / "photos" / str(number % 4) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(number).integers(0, 255, (60, 80, 3), np.uint8)
        Image.fromarray(noise).resize((1600, 1200)).save(path)


def command(line: str) -> None:
    from graphfsl.cli import main

    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        try:
            main(line.split())
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(log.getvalue()) from None


def timed_command(method: str, line: str) -> Row:
    start, (_, memory) = time.perf_counter(), in_own_process(command, line)
    return Row(method, f"graphfsl {line.split()[0]}", time.perf_counter() - start, memory)


def through_api(data: str, given: dict, sizes: dict, device: str) -> dict[str, tuple[float, str]]:
    """The seconds of a training step and of evaluating, each with a note."""
    from graphfsl.training.few_shot_data import FewShotDataModule

    train, evaluate, drawing, draw = graphfsl.train, graphfsl.evaluate, [], FewShotDataModule.draw

    def watched(*arguments: object) -> object:
        start, batch = time.perf_counter(), draw(*arguments)
        drawing.append((start, time.perf_counter() - start))
        return batch

    FewShotDataModule.draw, large = watched, sizes == LARGE
    with tempfile.TemporaryDirectory() as out:
        steps = 0 if large else STEPS
        run = train(data, out=out, steps=steps, validate_every=0, device=device, **given, **sizes)
        found, outcome = {}, run.settings.outcome
        if len(drawing) > 1:
            starts, draws = np.transpose(drawing)
            step = np.diff(starts)[1:].mean()
            found["one training step"] = step, f"sampling {draws[1:].mean() / step:.0%}"
        elif not sizes:
            found[f"train {outcome.steps} steps"] = outcome.seconds, ""
        episodes = 1 if large else 200
        start = time.perf_counter()
        evaluate(run=run, episodes=episodes, device=device, **sizes)
        name = f"evaluate {episodes} episodes" if sizes else "evaluate"
        return found | {name: (time.perf_counter() - start, "")}


def method_rows(name: str, traits: "graphfsl.Traits", device: str) -> Iterator[Row]:
    zero_shot, together = traits.tasks[0] == "zero-shot", traits.transductive
    given = {"method": name, "graph": "graph.json", "transductive": together}
    jobs = [("all.npz", given, sizes) for sizes in ([{}] if zero_shot else [SMALL, LARGE])]
    if traits.trains_encoder and not traits.takes_graph:
        jobs.append(("glyphs", given, SMALL))
    for data, settings, sizes in jobs:
        found, memory = in_own_process(through_api, data, settings, sizes, device)
        shape = "{ways}-way {shots}-shot".format(**sizes) if sizes else "zero-shot"
        kind = "images" if data == "glyphs" else "features"
        for case, (seconds, note) in found.items():
            yield Row(name, f"{case}, {shape} {kind}", seconds, memory, note=note)
    mode, run = f"--device {device}" + " --transductive" * together, f"run-{name}"
    budget = f"--steps {STEPS} --validate-every 0 --graph graph.json"
    yield timed_command(name, f"train all.npz --method {name} {budget} --out {run} {mode}")
    yield timed_command(name, f"evaluate --run {run} --episodes 200 {mode}")
    support = "" if zero_shot else "--support support.npz"
    yield timed_command(name, f"predict queries.npz --run {run} {support} {mode}")


def rows(device: str, wanted: Callable[[str], bool]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["GRAPHFSL_CACHE"] = str(Path(folder, "cache"))
        write_inputs(Path(folder))
        yield timed_command("", "--help")
        sources = "--attributes all.npz --edges parents.csv"
        yield timed_command(f"{CLASSES} classes", f"graph all.npz {sources} --out graph.json")
        if wanted("embed"):
            yield timed_command("64 photos", f"embed photos --out photos.npz --device {device}")
        for name, kind in graphfsl.methods().items():
            if wanted(name):
                yield from method_rows(name, kind.traits, device)
