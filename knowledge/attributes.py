"""Class attributes, and the graph of their overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from knowledge.class_list import read_numbered_lines
from knowledge.common.archives import open_zip
from knowledge.common.errors import InputError, log, reading, some
from knowledge.common.text import read_text
from knowledge.names import NameIndex
from knowledge.parts import Edge
from knowledge.tables import Row, Table

ATTRIBUTE_NEIGHBOURS = 200
_NOT_ATTRIBUTES = {"", "name", "split", "parent", "wordnet", "conceptnet", "id", "index"}
_TRUTH = {"yes": 1.0, "true": 1.0, "y": 1.0, "no": 0.0, "false": 0.0, "n": 0.0}
_MOST_SPREAD_IN_ONE_UNIT = 5
_NARROWEST_EMBEDDING = 8
_AWA_MATRICES = ("predicate-matrix-continuous.txt", "predicate-matrix-binary.txt")


@dataclass(frozen=True, eq=False)
class Attributes:
    """A row of `values` [classes, attributes] for each class, and where they came from."""

    classes: Sequence[str]
    values: np.ndarray
    where: str = "The attribute table"

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or len(self.values) != len(self.classes) or not self.values.size:
            raise InputError(
                f"{self.where} has {len(self.classes)} classes and values of shape "
                f"{self.values.shape}. It needs one row of attributes for each class."
            )
        if len(set(self.classes)) < len(self.classes):
            twice = {name for name in self.classes if list(self.classes).count(name) > 1}
            raise InputError(f"{self.where} lists {some(sorted(twice))} twice. Keep one row each.")
        if len(bad := np.flatnonzero(~np.isfinite(self.values).all(1))):
            raise InputError(
                f"{self.where} has NaN for {some(self.classes[i] for i in bad.tolist())}. Fix it."
            )

    def of(self, names: Sequence[str]) -> np.ndarray:
        """The rows of these classes, joined by name."""
        return self.values[NameIndex(self.classes).join(names, self.where)]

    def edges(self, names: Sequence[str], neighbours: int) -> list[Edge]:
        """Each class's most similar classes, by the sum of its unit row's Hadamard product."""
        rows = self.of(names).astype(float)
        unit = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        weights = {}
        for i, row in enumerate(unit):
            cosine = np.round(unit @ row, 6)
            cosine[i] = 0
            for j in np.argsort(-cosine, kind="stable")[:neighbours].tolist():
                if cosine[j] > 0:
                    weights[min(i, j), max(i, j)] = min(1.0, float(cosine[j]))
        return [
            Edge(names[i], names[j], "SimilarTo", w, "attributes") for (i, j), w in weights.items()
        ]


def read_attributes(path: Path) -> Attributes:
    """A table, AwA's folder or matrix file, `att_splits.mat` or its folder, or a feature file."""
    if path.is_dir():
        files = [
            path / name for name in ("att_splits.mat", *_AWA_MATRICES) if (path / name).exists()
        ]
        if not files:
            raise InputError(f"{path} has no att_splits.mat or {_AWA_MATRICES[0]}. Give a table.")
        path = files[0]
    if path.name in _AWA_MATRICES:
        classes = read_numbered_lines(path.with_name("classes.txt"))
        with reading(path, "It must hold a row of numbers for each class."):
            values = np.loadtxt(read_text(path).splitlines(), ndmin=2)
            return Attributes(classes, _filled_in(values), str(path))
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat

        with reading(path, "It must hold att and allclasses_names, as att_splits.mat does."):
            keys = ["att", "original_att", "allclasses_names"]
            cells = loadmat(path, variable_names=keys, squeeze_me=True)
            values = cells["att"].T  # in rows of unit length, where a -1 no longer shows
            values = _filled_in(values, cells.get("original_att", cells["att"]).T)
            return Attributes(list(map(str, cells["allclasses_names"])), values, str(path))
    if path.suffix.lower() == ".npz":
        with reading(path, "It must hold classes and attributes."), open_zip(path) as archive:
            names, values = (
                npy.read_array(archive.open(f"{key}.npy")) for key in ("classes", "attributes")
            )
            return Attributes(names.astype(str).tolist(), values, str(path))
    return _read_attribute_table(path)


def _read_attribute_table(path: Path) -> Attributes:
    def is_header(columns: list[str]) -> bool:
        return len(columns) > 1 and ("name" in columns or (not columns[0] and all(columns[1:])))

    rows = Table(path).read(is_header, "a name column and a column for each attribute")
    headed = list(dict.fromkeys(column for row in rows for column in row.cells))
    columns = [column for column in headed if column not in _NOT_ATTRIBUTES]
    if notes := [column for column in columns if all(_is_note(row.get(column)) for row in rows)]:
        log.warning("Left out columns of %s that hold no numbers: %s", path, some(notes))
        columns = [column for column in columns if column not in notes]
    counting = [
        [str(n) for n in range(first, first + len(rows))] for first in (0, 1) if len(rows) > 4
    ]
    ids = [
        c for c in columns if c.endswith(("_id", " id")) or [row.get(c) for row in rows] in counting
    ]
    if ids:
        log.warning("Left out columns of %s that only number the rows: %s", path, some(ids))
        columns = [column for column in columns if column not in ids]
    names = [row.required("name" if "name" in headed else "") for row in rows]
    values = np.array([[_value(row, column) for column in columns] for row in rows])
    if names[-1].lower().startswith(("total", "sum")) and np.allclose(
        values[:-1].sum(0), values[-1]
    ):
        names, values = names[:-1], values[:-1]  # a row of totals would set every column's scale
    return Attributes(names, _scaled(_filled_in(values)), str(path))


def comparable(values: np.ndarray) -> np.ndarray:
    """Columns that share a unit, as those of published matrices and embeddings do, are kept."""
    if (values < 0).any(0).mean() > 0.9 and values.shape[1] >= _NARROWEST_EMBEDDING:
        return values
    values = _filled_in(values)
    reach = np.abs(values).max(0)
    usual = np.quantile(reach[reach > 0], 0.5, method="lower") if reach.any() else 0
    return _scaled(values) if reach.max() > _MOST_SPREAD_IN_ONE_UNIT * usual else values


def _scaled(values: np.ndarray) -> np.ndarray:
    """Each column over its largest size, so that its unit no longer matters."""
    reach = np.abs(values).max(0)
    return values / np.where(reach > 0, reach, 1)


def _filled_in(values: np.ndarray, raw: np.ndarray | None = None) -> np.ndarray:
    """In a column of `raw` amounts, -1 means missing, as in AwA. It takes the others' mean."""
    raw = values if raw is None else raw
    missing = (raw == -1) & ((raw >= 0) | (raw == -1)).all(0) & (raw.max(0) > 1)
    if missing.any():
        log.info("Took %d attribute values of -1 as missing.", missing.sum())
    mean = np.where(missing, 0, values).sum(0) / (~missing).sum(0)
    return np.where(missing, mean, values) if missing.any() else values


def _is_note(cell: str) -> bool:
    return cell.lower() not in _TRUTH and not cell.lstrip("+-.")[:1].isdigit()


def _value(row: Row, column: str) -> float:
    word = row.get(column).lower()
    return _TRUTH[word] if word in _TRUTH else row.number(column)
