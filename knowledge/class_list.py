"""Lists of classes, and corrections to their links."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from knowledge.common.errors import InputError, log, some
from knowledge.common.text import read_text
from knowledge.names import WORDNET_ID, NameIndex
from knowledge.tables import SEPARATORS, Record, Row, Table, column_names, warn_of_unused

MAX_CLASSES = 25_000
_LIST_HEADERS = ("name", "label", "labels", "category", "categories")
_MOST_HEADING_LINES = 5
Corrections = Mapping[str, Mapping[str, str]]
"""Class name to `wordnet` and `conceptnet` entries: an id, a better word, or `none`."""


@dataclass(frozen=True)
class ClassList:
    """Class names, (child, parent) pairs over them and coarser names, and links fixed by hand."""

    names: Sequence[str]
    hierarchy: Sequence[tuple[str, str]] = ()
    corrections: Corrections = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 1 <= len(self.names) <= MAX_CLASSES:
            raise InputError(
                f"A graph takes 1 to {MAX_CLASSES:,} classes, not {len(self.names):,}."
            )
        if repeated := [name for name, uses in Counter(self.names).items() if uses > 1]:
            raise InputError(
                f"These classes are listed twice: {some(repeated)}. If they are different things, "
                "say which in brackets, as in 'crane (bird)' and 'crane (machine)'."
            )

    def corrected(self, corrections: Corrections | str | Path) -> "ClassList":
        """With a table of `name` and `wordnet` or `conceptnet` columns applied."""
        if isinstance(corrections, str | Path):
            rows = Table(Path(corrections)).read(_is_corrections, "name, and wordnet or conceptnet")
            corrections = _corrections(rows)
        places = NameIndex(self.names).join(list(corrections), "To be corrected, the class list")
        merged = dict(self.corrections)
        for place, entries in zip(places, corrections.values(), strict=True):
            merged[self.names[place]] = {**merged.get(self.names[place], {}), **entries}
        return replace(self, corrections=merged)


def read_class_list(source: Table | Path) -> ClassList:
    """A table with a `name` column, rows of an ImageNet id and a name, or a name on each line."""
    table = source if isinstance(source, Table) else Table(source)
    rows = table.find(is_class_header)
    if rows is None:
        return _read_ids(table) or ClassList(_read_lines(table))
    warn_of_unused(rows, ("name", "parent", "wordnet", "conceptnet"))
    return _class_list(rows)


def is_class_header(columns: list[str]) -> bool:
    return "name" in columns and len(columns) > 1


def _class_list(rows: list[Row]) -> ClassList:
    # ImageNet has two classes called crane, which only their ids tell apart.
    senses = Counter(
        name for name, sense in {(r.get("name"), r.get("wordnet")) for r in rows} if sense
    )
    rows = [
        replace(row, cells=row.cells | {"name": f"{row.get('name')} ({row.get('wordnet')})"})
        if senses[row.get("name")] > 1 and row.get("wordnet")
        else row
        for row in rows
    ]
    parents = [(row.required("name"), row.get("parent")) for row in rows]
    # A class with several parents has several rows.
    names = [name for name, _ in parents]
    if len(set(parents)) == len(parents):
        names = list(dict.fromkeys(names))
    hierarchy = [(name, parent) for name, parent in parents if parent and parent != name]
    return ClassList(names, hierarchy, _corrections(rows))


def _read_ids(table: Table) -> ClassList | None:
    """Rows such as `n02084071,dog`, in any order of columns."""
    for separator in SEPARATORS:
        for first in table.head(separator):
            if len(first.cells) > 1 and any(map(_is_id, first.cells)):
                if above := [r.cells for r in table.head(separator) if r.line < first.line]:
                    log.warning(
                        "Took %s in %s as a heading: it has no id.", some(above), table.path
                    )
                records = (r for r in table.records(separator) if r.line >= first.line)
                return _class_list([_id_row(table, record) for record in records])
    return None


def _is_id(cell: str) -> bool:
    return WORDNET_ID.fullmatch(cell.lower()) is not None


def _id_row(table: Table, record: Record) -> Row:
    ids = [cell.lower() for cell in record.cells if _is_id(cell)]
    if len(ids) != 1:
        raise InputError(f"{table.path}, line {record.line}: this row needs one ImageNet id.")
    words = [cell for cell in record.cells if cell and not (_is_id(cell) or cell.isdigit())]
    return Row(table.path, record.line, {"wordnet": ids[0], "name": (words or ids)[0]})


def read_numbered_lines(path: Path) -> list[str]:
    return _without_numbering(_lines(read_text(path)), path)


def _lines(text: str) -> list[str]:
    """Those that are not empty or comments."""
    lines = (line.strip().rstrip(",;").rstrip() for line in text.replace("\xa0", " ").split("\n"))
    return [line for line in lines if line and not line.startswith(("# ", "```"))]


def _without_numbering(lines: list[str], path: Path) -> list[str]:
    numbered = [re.fullmatch(r"(\d+)[.):,;]?\s+(.+)|(\d+)[,;](.+)", line) for line in lines]
    numbers = [int(match[1] or match[3]) for match in numbered if match]
    if lines and numbers in (list(range(len(lines))), list(range(1, len(lines) + 1))):
        log.info("Took the numbers that start the lines of %s as numbering, not as names.", path)
        return [match[2] or match[4] for match in numbered if match]
    return lines


def _read_lines(table: Table) -> list[str]:
    path, lines = table.path, list(map(_unquote, _lines(table.text)))
    first_block = _lines(re.split(r"\n[\s,;]*\n", table.text.strip())[0])
    if heading := _heading_lines(lines, len(first_block), path):
        log.info("Took %s as the heading of %s, not as a class.", some(lines[:heading]), path)
        return _without_numbering(lines[heading:], path)
    names = list(map(_unquote, _without_numbering(lines, path)))
    if (
        len(first_block) == 1
        and len(names) > 3
        and len(re.findall(r"\n\s*\n", table.text.strip())) == 1
    ):
        raise InputError(
            f"{path} starts with {names[0]!r} and an empty line. Is that a title or a class? "
            "Remove the title, or the empty line."
        )
    is_table = path.suffix.lower() in (".csv", ".tsv")
    numbered = any(re.match(r"\d+,|.*,\s*\d+$", name) for name in names[-1:])
    separators = "\t;," if is_table or numbered or len(names) == 1 else "\t;"
    if len(names) < 1 or any(all(mark in name for name in names) for mark in separators):
        raise InputError(
            f"{path} needs one class on each line, or a header with a name column. {table.found()}"
        )
    if is_table:
        log.warning("%s has no name header, so its first line, %r, is a class.", path, names[0])
    return names


def _heading_lines(lines: list[str], first_block: int, path: Path) -> int:
    """How many lines are titles and a header. Written like the classes, `name` is one too."""
    for place, word in enumerate(column_names(lines[:_MOST_HEADING_LINES])):
        titles, below = lines[:place], lines[place + 1 :]
        if word not in _LIST_HEADERS or not below:
            continue
        if not titles or (0 < first_block <= place and len(below) > 1) or "sep=" in titles[0]:
            return place + 1
        if any(title[:1].islower() for title in titles):
            break
        capitals = {line[:1].isupper() for line in below}
        if lines[place][0].isupper() not in capitals:
            return place + 1
        is_phrase = " " in titles[0] and not any(" " in line for line in below)
        if place < 3 and (True not in capitals or is_phrase):
            raise InputError(
                f"In {path}, are {some(map(repr, lines[: place + 1]))} classes, or a title and a "
                "header? Remove a title, or put a first line that says name above the classes."
            )
    return 0


def _unquote(text: str) -> str:
    return text[1:-1].replace('""', '"') if re.fullmatch(r'".+"', text) else text


def _is_corrections(columns: list[str]) -> bool:
    return "name" in columns and ("wordnet" in columns or "conceptnet" in columns)


def _corrections(rows: list[Row]) -> Corrections:
    corrections: dict[str, dict[str, str]] = {}
    for row in rows:
        for source in ("wordnet", "conceptnet"):
            if entry := row.get(source):
                entries = corrections.setdefault(row.required("name"), {})
                if entries.setdefault(source, entry) != entry:
                    raise row.error(f"{row.get('name')!r} already has another {source} entry.")
    return corrections
