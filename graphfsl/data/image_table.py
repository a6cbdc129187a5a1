"""A table of image paths and labels, and miniImageNet, which is three of them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphfsl.data.dataset import SPLITS, Dataset
from graphfsl.data.folder_names import SPLIT_NAMES
from graphfsl.data.image_columns import ImageRows, image_rows, is_prediction
from graphfsl.data.image_sets import labelled_images
from graphfsl.data.images import ImageFile, image_at
from graphfsl.data.label_columns import UNKNOWN, labels_in, predicted_labels
from graphfsl.data.splits import from_row_splits
from knowledge.common.errors import InputError, log, some
from knowledge.common.text import WORKBOOKS
from knowledge.names import squash
from knowledge.tables import Row, Table

SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS)
_MINI_IMAGENET = (
    "miniImageNet is not downloaded, since ImageNet's terms forbid passing it on. Give as `root` "
    "a folder with images/ and Ravi and Larochelle's train.csv, val.csv and test.csv."
)


def read_image_table(
    table: Table,
    root: Path | None,
    image_size: int | None = None,
    columns: Sequence[str] | None = None,
) -> Dataset:
    """`columns` names the path and label columns. Unlabelled rows get the class `NO_LABEL`."""
    rows, column, finder = _image_rows(table, root, columns[0] if columns else None)
    named = {squash(name): name for name in rows[0].cells}
    if predicted := is_prediction(table):
        rows, columns = [row for row in rows if row.get("label") or not row.get("error")], None
    if columns and squash(columns[1]) not in named:
        raise InputError(f"{table.path} has no column {columns[1]!r}. {table.found()}")

    others = [name for name in rows[0].cells if name not in (column, named.get("split"))]
    if columns:
        labels = [row.required(named[squash(columns[1])]) for row in rows]
    elif predicted:
        labels = predicted_labels(rows)
    else:
        labels = labels_in(rows, others, table)
    if UNKNOWN in labels and not predicted:
        log.warning("Took unknown as a class of %s. If it is none, remove those rows.", table.path)
    split = None
    if any(row.get(named.get("split", "")) for row in rows):
        split = [_split(row, named["split"]) for row in rows]
    files = _files(ImageRows(rows, column, finder))
    return _dataset(files, labels, split, image_size, str(table.path))


def listed_images(
    path: Path, root: Path | None = None, column: str | None = None
) -> list[ImageFile]:
    """The images of a table, whatever else it holds. A missing one fails when it is read."""
    table = Table(path)
    rows, column, finder = (column and image_rows(table, root, column)) or _image_rows(table, root)
    cells = [(row, _unguarded(row.required(column))) for row in rows]
    return [_only(finder.find(cell), row) or image_at(finder.path(cell)) for row, cell in cells]


def read_mini_imagenet(root: Path | None, image_size: int | None) -> Dataset:
    places = [root / name for name in (".", "split", "splits")] if root else []
    folder = next((place for place in places if (place / "train.csv").is_file()), None)
    if root is None or folder is None:
        raise InputError(_MINI_IMAGENET)
    parts = [read_image_table(Table(folder / f"{split}.csv"), root / "images") for split in SPLITS]
    files = [file for part in parts for file in part.files or ()]
    labels = [part.classes[i] for part in parts for i in part.y.tolist()]
    split = np.repeat(SPLITS, list(map(len, parts))).tolist()
    return _dataset(files, labels, split, image_size, "mini-imagenet")


def tidy_label(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def refuse_alike_labels(labels: Iterable[str], where: str) -> None:
    spellings = defaultdict(set)
    for label in labels:
        spellings[label.casefold()].add(label)
    if unclear := [" and ".join(sorted(found)) for found in spellings.values() if len(found) > 1]:
        raise InputError(
            f"In {where}, these labels differ only in case: {some(unclear)}. Spell each class in "
            "one way, and different classes differently."
        )


def _image_rows(table: Table, root: Path | None, column: str | None = None) -> ImageRows:
    if (found := image_rows(table, root, column)) is None:
        which = f"a column {column!r} that names" if column else "a column that names"
        raise InputError(
            f"{table.path} needs {which} images in {root or table.path.absolute().parent}. "
            f"{table.found()} Give the images' `root`, or name the path and label `columns`."
        )
    return found


def _split(row: Row, column: str) -> str:
    if row.required(column).lower() not in SPLIT_NAMES:
        raise row.error(f"split is {row.get(column)!r}. Use train, val or test.")
    return SPLIT_NAMES[row.get(column).lower()]


def _files(table: ImageRows) -> list[ImageFile]:
    files: dict[str, ImageFile] = {}
    for row in table.rows:
        cell = _unguarded(row.required(table.column))
        if (file := _only(table.finder.find(cell), row)) is None:
            path = table.finder.path(cell)
            raise row.error(f"there is no {path}. Correct it, or give the images' `root`.")
        if str(file) in files:
            raise row.error(f"{file.name.name} is listed twice. Keep one row for each image.")
        files[str(file)] = file
    return list(files.values())


def _only(found: list[ImageFile], row: Row) -> ImageFile | None:
    if len(found) > 1:
        raise row.error(f"this could mean {some(file.name for file in found)}. Give the full name.")
    return found[0] if found else None


def _unguarded(cell: str) -> str:
    """Less the apostrophe that keeps a spreadsheet from running the cell."""
    return re.sub(r"^'(?=[-=+@])", "", cell)


def _dataset(
    files: list[ImageFile],
    labels: list[str],
    split: list[str] | None,
    image_size: int | None,
    name: str,
) -> Dataset:
    labels = [tidy_label(_unguarded(text)) for text in labels]
    classes = sorted(set(labels))
    refuse_alike_labels(classes, name)
    more: dict[str, Any] = from_row_splits(labels, split, classes, name) if split else {}
    return labelled_images(files, labels, classes, image_size, name=name, **more)
