"""Everything that training needs in order to continue exactly, in one file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from graphfsl.pipeline.migrations import renamed
from graphfsl.pipeline.run import DAMAGED
from graphfsl.pipeline.tensor_files import Tensors, flattened, grouped, load_tensors, save_tensors
from knowledge.common.errors import reading


@dataclass
class Position:
    """Where training stands. No random state is needed: every draw is keyed by the step."""

    stage: int = 0
    step: int = 0
    stage_step: int = 0
    seconds: float = 0.0
    best_accuracy: float | None = None
    best_step: int = 0
    validations_since_best: int = 0
    kept_steps: list[int] = field(default_factory=list)  # of each finished gradient stage
    unlogged_losses: list[float] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)

    def save(self, path: Path, groups: dict[str, Tensors]) -> None:
        save_tensors(path, flattened(groups), {"position": json.dumps(asdict(self))})


def load_checkpoint(path: Path, method: str) -> tuple[Position, dict[str, Tensors]]:
    with reading(path, DAMAGED):
        tensors, metadata = load_tensors(path)
        return Position(**json.loads(metadata["position"])), grouped(renamed(tensors, method))
