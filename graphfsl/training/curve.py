"""The picture of a run's training."""

from pathlib import Path
from typing import Any

from graphfsl.pipeline.settings import Settings
from knowledge.common.files import replacing


def draw_curve(history: list[dict[str, Any]], settings: Settings, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.15, top=0.88, wspace=0.22)
    figure.suptitle(f"{settings.method}: {settings.protocol}")
    panels = {"loss": "training loss", "val_accuracy": "validation accuracy (%)"}
    for axes, (key, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        lines = [line for line in history if key in line]
        axes.plot([line["step"] for line in lines], [line[key] for line in lines], ".-", ms=4)
        axes.set(xlabel="step", ylabel=title)
        axes.grid(alpha=0.3)
    if (outcome := settings.outcome).val_accuracy is not None:
        axes.plot(outcome.best_step, outcome.val_accuracy, "*", ms=12, label="kept weights")
        axes.legend(loc="lower right")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
