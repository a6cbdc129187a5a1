"""Predictions as a CSV, which people open in a spreadsheet and correct by hand."""

import csv
import hashlib
import io
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from graphfsl.classifier.report import COLUMNS, Prediction
from knowledge.common.cache import cache_path
from knowledge.common.errors import InputError, log
from knowledge.common.files import WriteError, refuse_foreign, replacing
from knowledge.common.text import WORKBOOKS


def check_csv_path(path: Path) -> None:
    if path.suffix.lower() in WORKBOOKS:
        raise InputError(f"Predictions are a CSV, which Excel opens. Name {path} .csv instead.")
    refuse_foreign(path, ",".join(COLUMNS[:5]))


def write_csv(found: Sequence[Prediction], path: Path, *, of_files: bool) -> None:
    """A table's paths start from its own folder, so elsewhere those of files are made absolute."""
    if of_files and path.parent.resolve() != Path.cwd().resolve():
        found = [replace(row, path=str(Path(row.path).absolute())) for row in found]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(COLUMNS)
    writer.writerows([_cell(getattr(row, column)) for column in COLUMNS] for row in found)
    # Excel reads UTF-8 only after a byte order mark.
    encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"
    content = text.getvalue().encode(encoding, "surrogateescape")
    _keep_corrections(path, content)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    with suppress(WriteError), replacing(_receipt(content)):
        pass


def _receipt(content: bytes) -> Path:
    """An empty file in the cache, which says that `predict` wrote just these bytes."""
    return cache_path("predictions", hashlib.sha256(content).digest(), "")


def _keep_corrections(path: Path, fresh: bytes) -> None:
    earlier = path.read_bytes() if path.exists() else b""
    if earlier in (b"", fresh) or os.access(_receipt(earlier), os.F_OK):
        return
    names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
    with replacing(copy := next(name for name in names if not name.exists())) as scratch:
        scratch.write_bytes(earlier)
    log.warning("%s may have been corrected by hand, so it is kept as %s.", path, copy)


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else f"{value:.4f}"
    # Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
    return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
