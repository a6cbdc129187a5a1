"""Finding a table's column of images by what it holds, since every tool names it differently."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from graphfsl.data.image_finder import ImageFinder, has_image_suffix
from knowledge.common.errors import InputError, some
from knowledge.names import squash
from knowledge.tables import SEPARATORS, Record, Row, Table

NAME_THEM = "Name the two to use, as in --columns PATH,LABEL."
_PATHS = ("path", "file", "filename", "filepath", "image", "imagepath", "imageid", "img", "id")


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


def image_rows(table: Table, root: Path | None, wanted: str | None = None) -> ImageRows | None:
    """None if no column holds images. `wanted` names the column, or numbers it.

    Paths start from `root`, the table's folder or the working directory: the first that has them.
    """
    folders = dict.fromkeys([*([root] if root else []), table.path.parent, Path()])
    finders = [ImageFinder(folder) for folder in folders]
    candidates: list[_Candidate] = []
    for separator in f"{SEPARATORS} ":
        head = table.head(separator)
        for place in range(max((len(record.cells) for record in head), default=0)):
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
    columns = [name or f"unnamed {n + 1}" for n, name in enumerate(columns)]
    rivals = [c.place for c in candidates if c._replace(place=best.place) == best]
    if max(rivals) >= len(columns):
        columns += (f"unnamed {n + 1}" for n in range(len(columns), max(rivals) + 1))
    named = [place for place in rivals if squash(columns[place]) in _PATHS]
    if len(rivals) > 1 and not named and best.merit[0]:
        names = some(columns[place] for place in rivals)
        raise InputError(f"{table.path} has several columns of images: {names}. {NAME_THEM}")
    rows = table.rows(best.separator, columns, after)
    return ImageRows(rows, columns[(named or rivals)[0]], best.finder)


def _merit(
    cells: set[str], finder: ImageFinder, separator: str, head: Sequence[Record]
) -> tuple[int, ...]:
    """Images that exist count most, since labels and row numbers can look like bare ids."""
    named, found = set(filter(has_image_suffix, cells)), set(filter(finder.find, cells))
    return len(named & found), len(found), len(named), separator != " ", len(head[-1].cells)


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
    # A row whose image is missing is told from a header by a label that other rows have too.
    below, start = {cell for record in head[first:] for cell in record.cells}, head[first].line
    while above and set(above[-1].cells) - {above[-1].cells[images.place]} <= below and least > 1:
        start = above.pop().line
    return (above[-1].cells, above[-1].line) if above else ([], start - 1)
