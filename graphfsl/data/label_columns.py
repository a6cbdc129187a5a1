"""Each row's class, from a column of labels, one-hot columns or earlier predictions."""

import re

from graphfsl.data.dataset import NO_LABEL
from graphfsl.data.image_columns import NAME_THEM
from knowledge.common.errors import InputError, log, some
from knowledge.names import squash
from knowledge.tables import Row, Table

UNKNOWN = "unknown"
"""What a file of predictions calls an image of no class."""
_LABELS = (
    {"label"},
    {"labels", "labelname", "class", "classes", "classname", "category", "name", "target"},
    {"labelid", "classid", "categoryid"},
)
_NOTES = ("note", "notes", "comment", "comments", "remark", "remarks")
_COLD, _HOT = (
    re.compile(r"(0([.,]0*)?(e\+?0+)?|false|no)?", re.I),
    re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes", re.I),
)


def labels_in(rows: list[Row], columns: list[str], table: Table) -> list[str]:
    columns = [c for c in columns if any(row.get(c) for row in rows) and not _is_index(c, rows)]
    tiers = ([c for c in columns if squash(c) in names] for names in _LABELS)
    found = next(filter(None, tiers), [])
    flags = [c for c in columns if all(_is_flag(cell) for cell in {row.get(c) for row in rows})]
    others = [column for column in columns if column not in flags and squash(column) not in _NOTES]
    # Among one-hot columns, `name` is a class. A `label` of 0 or 1 is never one.
    if len(flags) > 1 and not others and set(map(squash, found)) <= {"name"}:
        return [_hot_column(row, flags) for row in rows]
    if len(found := found or columns) != 1:
        fault = "two columns that may hold" if len(found) == 2 else "no clear column for"
        listed = some(rows[0].cells, 20)
        raise InputError(
            f"{table.path} has {fault} the class. Its columns are: {listed}. {NAME_THEM}"
        )
    if unused := [column for column in columns if column != found[0]]:
        log.info("Took the classes of %s from %s, not from %s.", table.path, *found, some(unused))
    return [row.required(found[0]) for row in rows]


def _is_index(column: str, rows: list[Row]) -> bool:
    """The row numbers that pandas and R write."""
    is_nameless = squash(column).startswith("unnamed") or squash(column) in ("id", "index")
    return is_nameless and len({row.get(column) for row in rows}) == len(rows)


def _is_flag(cell: str) -> bool:
    return bool(_COLD.fullmatch(cell) or _HOT.fullmatch(cell))


def _hot_columns(row: Row, columns: list[str]) -> list[str]:
    return [column for column in columns if _HOT.fullmatch(row.get(column))]


def _hot_column(row: Row, columns: list[str]) -> str:
    if len(hot := _hot_columns(row, columns)) > 1:
        raise row.error(f"{some(hot)} are all marked, and an image has one class. {NAME_THEM}")
    return hot[0] if hot else NO_LABEL


def predicted_labels(rows: list[Row]) -> list[str]:
    """`unknown` is a real class only if it was ever a runner-up."""
    is_class = any(row.get("second_label") == UNKNOWN for row in rows)
    labels = (row.get("label") for row in rows)
    return [NO_LABEL if label.lower() == UNKNOWN and not is_class else label for label in labels]
