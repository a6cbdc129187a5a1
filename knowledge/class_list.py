"""Lists of classes, and corrections to their links."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from knowledge.common.errors import InputError, some
from knowledge.names import NameIndex
from knowledge.tables import Row, find_table, read_table, read_text, warn_of_unused

log = logging.getLogger("graphfsl")

MAX_CLASSES = 25_000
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
            raise InputError(f"These classes are listed twice: {some(repeated)}. Keep one of each.")

    def corrected(self, corrections: Corrections | str | Path) -> "ClassList":
        """With a table of `name` and `wordnet` or `conceptnet` columns applied."""
        if isinstance(corrections, str | Path):
            rows = read_table(Path(corrections), _is_corrections, "name, and wordnet or conceptnet")
            corrections = _corrections(rows)
        places = NameIndex(self.names).join(list(corrections), "To be corrected, the class list")
        merged = dict(self.corrections)
        for place, entries in zip(places, corrections.values(), strict=True):
            merged[self.names[place]] = {**merged.get(self.names[place], {}), **entries}
        return replace(self, corrections=merged)


def read_class_list(path: Path) -> ClassList:
    """A table with a `name` column, or a text file with one name on each line."""
    rows = find_table(path, lambda columns: "name" in columns)
    if rows is None or (rows and len(rows[0].cells) == 1 and _is_plain_list(path, rows)):
        return ClassList(_read_lines(path))
    warn_of_unused(rows, ("name", "parent", "wordnet", "conceptnet"))
    parents = [(row.required("name"), row.get("parent")) for row in rows]
    # A class with several parents has several rows.
    names = [name for name, _ in parents]
    if len(set(parents)) == len(parents):
        names = list(dict.fromkeys(names))
    hierarchy = [(name, parent) for name, parent in parents if parent and parent != name]
    return ClassList(names, hierarchy, _corrections(rows))


def _is_plain_list(path: Path, rows: list[Row]) -> bool:
    """Whether a lone `name` or `class` is one of the classes, not a header."""
    above = read_text(path).split("\n")[: rows[0].line - 1]
    return sum(bool(line.strip()) for line in above) > 2 and all(map(str.strip, above))


def read_numbered_lines(path: Path) -> list[str]:
    """The lines that are not empty or comments, less any numbering that counts through them."""
    lines = [line.strip() for line in read_text(path).split("\n")]
    lines = [line for line in lines if line.strip(",;") and not line.startswith(("# ", "```"))]
    numbered = [re.fullmatch(r"(\d+)[.):,;]?\s+(.+)|(\d+)[,;](.+)", line) for line in lines]
    numbers = [int(match[1] or match[3]) for match in numbered if match]
    if lines and numbers in (list(range(len(lines))), list(range(1, len(lines) + 1))):
        log.info("Took the numbers that start the lines of %s as numbering, not as names.", path)
        return [match[2] or match[4] for match in numbered if match]
    return lines


def _read_lines(path: Path) -> list[str]:
    names = [_unquote(line.rstrip(",;").rstrip()) for line in read_numbered_lines(path)]
    if names and names[0].lower() in ("label", "labels", "category", "categories"):
        return names[1:]
    blocks = re.split(r"\n\s*\n", read_text(path).strip())
    if len(blocks) == 2 and blocks[0].strip() == names[0] and len(names) > 3:
        raise InputError(
            f"{path} starts with {names[0]!r} and an empty line. Is that a title or a class? "
            "Remove the title, or the empty line."
        )
    is_table = path.suffix.lower() in (".csv", ".tsv")
    numbered = any(re.match(r"\d+,|.*,\s*\d+$", name) for name in names[-1:])
    separators = "\t;," if is_table or numbered or len(names) == 1 else "\t;"
    if len(names) < 1 or any(all(mark in name for name in names) for mark in separators):
        raise InputError(f"{path} needs one class on each line, or a header with a name column.")
    if is_table:
        log.warning("%s has no name header, so its first line, %r, is a class.", path, names[0])
    return names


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
