"""Finding a table's column of images by what it holds, since every tool names it differently."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from graphfsl.data.image_finder import ImageFinder, has_image_suffix
from knowledge.common.errors import InputError, some
from knowledge.names import squash
from knowledge.tables import SEPARATORS, Record, Row, Table

NAME_THEM = "Name the two to use, as in `columns='PATH,LABEL'`."
_PATHS = (
    *("path", "filepath", "imagepath", "file", "filename", "imagename"),
    *("image", "img", "imageid", "photo"),
)


class ImageRows(NamedTuple):
    """A table's rows, whose images are in `column`. With no header, columns are named 1, 2, ..."""

    rows: list[Row]
    column: str
    finder: ImageFinder


class _Candidate(NamedTuple):
    merit: tuple[int, ...]
    separator: str
    place: int
    finder: ImageFinder


def is_prediction(table: Table) -> bool:
    """Whether `predict` wrote it, even if columns were added or removed since."""
    records = (record for separator in SEPARATORS for record in table.head(separator))
    return any({"path", "label", "probability"} <= set(record.cells) for record in records)


def image_rows(table: Table, root: Path | None, wanted: str | None = None) -> ImageRows | None:
    """None if no column holds images. `wanted` names the column, or numbers it.

    Paths start from `root`, the table's folder or the working directory: the first that has them.
    """
    if is_prediction(table):  # predict wrote its columns, and its paths from its own folder
        root = wanted = None
    folders = dict.fromkeys([*([root] if root else []), table.path.parent, Path()])
    finders = [ImageFinder(folder) for folder in folders]
    candidates: list[_Candidate] = []
    for separator in f"{SEPARATORS} ":
        head = table.head(separator)
        width = max((len(record.cells) for record in head), default=0)
        for place in range(min(width, 1) if separator == " " else width):  # paths may hold spaces
            cells = {record.cells[place] for record in head if place < len(record.cells)}
            if wanted is None or wanted == str(place + 1) or squash(wanted) in map(squash, cells):
                candidates += (
                    _Candidate(_merit(cells, finder, separator, head), separator, place, finder)
                    for finder in finders
                )
    best = max(candidates, key=lambda candidate: candidate.merit, default=None)
    if best is None or not any(best.merit[:3]):
        return None

    head = table.head(best.separator)
    header, after = _header(head, best)
    width = max(len(record.cells) for record in table.records(best.separator)) if not header else 0
    columns = header or [str(number + 1) for number in range(width)]
    columns += [""] * (best.place + 1 - len(columns))
    columns = [name or f"unnamed {n + 1}" for n, name in enumerate(columns)]
    place = _choose(table, head, after, columns, best, candidates)
    return ImageRows(table.rows(best.separator, columns, after), columns[place], best.finder)


def _choose(
    table: Table,
    head: list[Record],
    after: int,
    columns: list[str],
    best: _Candidate,
    candidates: list[_Candidate],
) -> int:
    """Where images have numbers for names, row numbers and other ids seem to name them too."""
    kind = next(number for number, count in enumerate(best.merit) if count)
    rows = sum(record.line > after for record in head)
    rivals = {
        c.place: squash(columns[c.place])
        for c in candidates
        if (c.separator, c.finder) == (best.separator, best.finder)
        and c.place < len(columns)
        and (c.place == best.place or c.merit[kind] > 0.7 * min(rows, best.merit[kind]))
    }
    plausible = [p for p, name in rivals.items() if not name.startswith(("unnamed", "label"))]
    named = [place for place in plausible if rivals[place] in _PATHS]
    if len(found := named or plausible or [best.place]) > 1:
        names = some(columns[place] for place in found)
        raise InputError(f"{table.path} has several columns of images: {names}. {NAME_THEM}")
    return found[0]


def _merit(
    cells: set[str], finder: ImageFinder, separator: str, head: Sequence[Record]
) -> tuple[int, ...]:
    """Names with a suffix count most, since labels and row numbers can look like bare ids."""
    named = {cell for cell in cells if has_image_suffix(cell) and "://" not in cell}
    found = set(filter(finder.find, cells))
    return len(named & found), len(named), len(found), separator != " ", len(head[-1].cells)


def _header(head: list[Record], images: _Candidate) -> tuple[list[str], int]:
    """The header if there is one, and the line below which the rows start."""

    def is_image(record: Record) -> bool:
        cell = "".join(record.cells[images.place : images.place + 1])
        return has_image_suffix(cell) or bool(images.finder.find(cell))

    first = next(number for number, record in enumerate(head) if is_image(record))
    least = max(images.place + 1, min(2, len(head[first].cells)))
    above = [record for record in head[:first] if len(record.cells) >= least]
    if named := [record for record in above if squash(record.cells[images.place]) in _PATHS]:
        return named[-1].cells, named[-1].line
    if not above:
        return [], head[first].line - 1
    # Lines between the header and the first image found are rows whose image is missing.
    top = next((r for r in above if len(r.cells) >= len(head[first].cells)), above[-1])
    below = {cell for record in head[first:] for cell in record.cells}
    if least > 1 and set(top.cells) - {top.cells[images.place]} <= below:  # it has their labels
        return [], top.line - 1
    return top.cells, top.line
