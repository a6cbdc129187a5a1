"""One language's assertions, from the official dump or from a conceptnet-lite database."""

import gzip
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from knowledge.common.download import Download
from knowledge.common.errors import InputError, reading
from knowledge.common.progress import progress_bar

DOWNLOAD = Download(
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
    "sha256:accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e",
    megabytes=498,
)
REMEDY = (
    "Give the assertions dump (.csv or .csv.gz) or a conceptnet-lite database; "
    "`graphfsl download conceptnet` gets the dump."
)
_BLOCK_BYTES = 1 << 22
_QUERY = """
    SELECT CAST(relation.name AS BLOB), CAST(a.text AS BLOB), CAST(b.text AS BLOB),
           json_extract(edge.etc, '$.weight')
    FROM language
    CROSS JOIN label AS a ON a.language_id = language.id
    CROSS JOIN concept AS head ON head.label_id = a.id
    CROSS JOIN edge ON edge.start_id = head.id
    CROSS JOIN concept AS tail ON tail.id = edge.end_id
    CROSS JOIN label AS b ON b.id = tail.label_id
    CROSS JOIN relation ON relation.id = edge.relation_id
    WHERE language.name = ? AND b.language_id = language.id
"""

Assertions = list[tuple[bytes, bytes, bytes, bytes | float]]
"""Relation, start term, end term and weight. Terms have no language or sense suffix."""


def read_assertions(path: Path, language: str) -> Iterator[Assertions]:
    """The assertions with both ends in `language`, a block at a time."""
    with reading(path, REMEDY):
        with path.open("rb") as file:
            magic = file.read(16)
        if magic.startswith(b"SQLite format 3"):
            yield from _read_database(path, language)
        else:
            yield from _read_dump(path, language, compressed=magic.startswith(b"\x1f\x8b"))


def relation_name(stored: str) -> str:
    """The dump's spelling of a relation, also for conceptnet-lite's `is_a`."""
    name = re.sub(r"_(\w)", lambda match: match[1].upper(), stored)
    return name if "/" in name else name[0].upper() + name[1:]


def _read_database(path: Path, language: str) -> Iterator[Assertions]:
    # Not as a URI, in which SQLite refuses the server of a Windows share.
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA query_only = ON")
        rows, done = database.execute(_QUERY, (language,)), 0
        with progress_bar("Indexing ConceptNet", None) as show:
            while block := rows.fetchmany(20_000):
                yield block
                show(done := done + len(block), f"{done:,} assertions")


def _read_dump(path: Path, language: str, compressed: bool) -> Iterator[Assertions]:
    term = rb"\t/c/" + re.escape(language.encode()) + rb"/([^/\t\n]+)[^\t\n]*"
    # One search over a block skips other languages without Python ever seeing their lines.
    assertion = re.compile(rb"\t/r/([^\t\n]+)" + term + term + rb'\t(?:.*"weight": ?([-+.\deE]+))?')
    with path.open("rb") as raw, progress_bar("Indexing ConceptNet", path.stat().st_size) as show:
        file = gzip.GzipFile(fileobj=raw) if compressed else raw
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            if block.strip() and b"\t/r/" not in block:
                raise InputError(f"{path} does not hold ConceptNet assertions. {REMEDY}")
            found = assertion.findall(block)
            if (not block.rstrip().endswith(b"}") and block.strip()) or not all(
                row[3] for row in found
            ):
                raise InputError(f"{path} has a line that is cut short or has no weight. {REMEDY}")
            yield found
            show(raw.tell())
