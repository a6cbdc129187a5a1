"""Rows of a data set on a device, as they are or encoded."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from graphfsl.data import Dataset
from graphfsl.kernels import capacity, upload
from graphfsl.pipeline.pipeline import Pipeline
from knowledge.common.progress import progress_bar

_VALUES_AT_ONCE = {"cpu": 100_000, "cuda": 4_000_000}
_RESIDENT_SHARE = 0.25


class Rows:
    """Maps row numbers to examples. If `resident`, a GPU with room keeps its own copy of all."""

    def __init__(self, data: Dataset, device: torch.device, resident: bool = False) -> None:
        self.x, self.device = data.x, device
        fits = device.type != "cpu" and data.x.nbytes < _RESIDENT_SHARE * capacity(device)
        self.copy = torch.tensor(data.x, device=device) if resident and fits else None

    def __call__(self, rows: Tensor) -> Tensor:
        if self.copy is None:
            return upload(self.x[rows.numpy()], self.device)
        return self.copy.index_select(0, upload(rows, self.device))


class EncodedRows:
    """Maps row numbers to features, encoding each row at most once, in evaluation mode."""

    def __init__(self, model: Pipeline, data: Dataset) -> None:
        model.check(data)
        self.model, device = model.eval(), model.fabric.device
        self.examples = Rows(data, device)
        size = 0 if isinstance(model.encoder, nn.Identity) else len(data)
        self.table = torch.empty(size, model.method.problem.channels, device=device)
        self.missing = torch.ones(size, dtype=torch.bool)
        self.step = max(1, _VALUES_AT_ONCE[device.type] // data.x[0].size)

    @torch.no_grad()
    def __call__(self, rows: Tensor, show: Callable[[int], object] = lambda done: None) -> Tensor:
        if not len(self.table):
            return self.examples(rows)
        new = rows[self.missing[rows]].unique()
        for start in range(0, len(new), self.step):
            chunk = new[start : start + self.step]
            with self.model.fabric.autocast():
                features = self.model.encode(self.examples(chunk))
            self.table.index_copy_(0, upload(chunk, self.table.device), features)
            show(start)
        self.missing[new] = False
        return self.table.index_select(0, upload(rows, self.table.device))


def encode_rows(model: Pipeline, data: Dataset, rows: np.ndarray | None = None) -> Tensor:
    """The features of these rows, or of all."""
    wanted = torch.arange(len(data)) if rows is None else torch.from_numpy(rows)
    with progress_bar("Encoding", len(wanted)) as show:
        return EncodedRows(model, data)(wanted, show)
