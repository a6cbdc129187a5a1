"""Tables as spreadsheets and people save them."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from knowledge.common.errors import InputError, log, reading, some
from knowledge.common.text import read_text

SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_SYNONYMS = {
    "name": ("names", "class", "classes", "class name", "class names", "classname"),
    "wordnet": ("wnid", "synset", "wordnet id"),
    "conceptnet": ("conceptnet id",),
    "source": ("from",),
    "target": ("to",),
    "parent": ("superclass", "parent class"),
    "relation": ("relation type", "relationship"),
}
_CANONICAL = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}


@dataclass(frozen=True)
class Row:
    """One row's trimmed cells, by column name."""

    path: Path
    line: int
    cells: dict[str, str]

    def get(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {fault}")

    def required(self, column: str) -> str:
        if not self.get(column):
            raise self.error(f"{column} is empty. Fill it in, or remove the row.")
        return self.get(column)

    def number(self, column: str) -> float:
        text = self.required(column).replace("\u2212", "-")
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"the comma in {column} {text!r} is ambiguous. Use a decimal point.")
        # Groups of thousands are plain once the other mark shows where the decimals start.
        grouped = re.fullmatch(r"[-+]?\d{1,3}([,.])\d{3}(\1\d{3})*(?!\1)[,.]\d+%?", text)
        digits = re.sub(
            r"(?<=\d)\s(?=\d{3})", "", text.replace(grouped[1], "") if grouped else text
        )
        try:
            value = float(digits.replace(",", ".").removesuffix("%"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is {text!r}. It must be a number.")
        return value / 100 if text.endswith("%") else value


class Record(NamedTuple):
    """A line that is not empty, as trimmed cells up to the last one that is filled."""

    line: int
    cells: list[str]


class Table:
    """A file that is read once, and whose separator and header are still to be found."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_text(path)
        if not self.text.strip(' \t\r\n,;|"'):
            raise InputError(f"{path} is empty. Fill it in, or give another file.")
        self._parsed: dict[str, list[Record]] = {}

    def head(self, separator: str) -> list[Record]:
        """The first records: enough to hold any titles, the header and some rows."""
        with reading(self.path, "Check its quotation marks."):
            return list(islice(_records(self.text, separator), _ROWS_ABOVE_HEADER))

    def records(self, separator: str) -> list[Record]:
        if separator not in self._parsed:
            with reading(self.path, "Check its quotation marks."):
                self._parsed[separator] = list(_records(self.text, separator, strict=True))
        return self._parsed[separator]

    def rows(self, separator: str, columns: list[str], after: int) -> list[Row]:
        """The rows below line `after`, less any repeats of the header."""
        if repeated := [name for name, uses in Counter(columns).items() if name and uses > 1]:
            raise InputError(
                f"{self.path} has two columns for {repeated[0]!r}. Remove or rename one."
            )
        rows, header = [], column_names(columns)
        for line, cells in self.records(separator):
            if line <= after or (len(columns) > 1 and column_names(cells) == header):
                continue
            rows.append(Row(self.path, line, dict(zip_longest(columns, cells, fillvalue=""))))
            if len(cells) > len(columns):
                raise rows[-1].error(
                    f"more cells than columns. Quote any cell that holds {separator!r}."
                )
        return rows

    def find(self, is_header: Callable[[list[str]], bool]) -> list[Row] | None:
        """The rows under the first line that is a header with some separator; None if none is."""
        headers = []
        for separator in SEPARATORS:
            for line, cells in self.head(separator):
                if is_header(columns := column_names(cells)):
                    headers.append((line, -len(columns), separator, columns))
                    break
        if not headers:
            return None
        # A title can look like a one-column header, so a wider header wins.
        line, _, separator, columns = min(headers, key=lambda h: (h[1] == -1, h[:2]))
        return self.rows(separator, columns, line)

    def read(self, is_header: Callable[[list[str]], bool], columns: str) -> list[Row]:
        """As `find`, for a file that must have rows under the described `columns`."""
        if not (rows := self.find(is_header)):
            raise InputError(
                f"{self.path} needs a header row with {columns}, and rows under it. {self.found()}"
            )
        return rows

    def found(self) -> str:
        """For a message, what the likeliest header holds."""
        records = [record for separator in SEPARATORS for record in self.head(separator)]
        if not records:
            return "It is empty."
        widest = max(records, key=lambda record: (len(record.cells), -record.line))
        return f"Its columns are: {some(widest.cells, 20)}."


def warn_of_unused(rows: list[Row], used: tuple[str, ...]) -> None:
    if unused := sorted(
        {c for row in rows for c, cell in row.cells.items() if c and cell} - set(used)
    ):
        log.warning(
            "Ignored the columns %s of %s. It may have: %s.",
            some(unused),
            rows[0].path,
            ", ".join(used),
        )


def _records(text: str, separator: str, strict: bool = False) -> Iterator[Record]:
    lines = (line[0] for line in re.finditer(r".*\n?", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    unbalanced = strict and text.count('"') % 2
    for record in reader:
        cells = [cell.strip() for cell in record]
        if unbalanced and any("\n" in cell for cell in cells):
            raise ValueError(f"a quotation mark before line {reader.line_num} is never closed")
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("```"):
            yield Record(reader.line_num, cells)


def column_names(cells: list[str]) -> list[str]:
    """In lower case, with one name for each set of synonyms."""
    return [_CANONICAL.get(name.replace("_", " "), name) for name in map(str.lower, cells)]
