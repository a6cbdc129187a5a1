"""Text files and Excel workbooks, as text."""

import csv
import io
from pathlib import Path

from knowledge.common.archives import open_zip
from knowledge.common.errors import InputError, log, reading

MAX_BYTES = 200_000_000
WORKBOOKS = (".xlsx", ".xlsm")
_REMEDY = "Save it as an .xlsx workbook, or as CSV or text in UTF-8."


def read_text(path: Path) -> str:
    """Lines end in `\\n`. A workbook gives its first sheet, with tabs between the cells."""
    from bs4 import UnicodeDammit

    with reading(path, _REMEDY):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table.")
        if path.suffix.lower() in WORKBOOKS:
            return _read_workbook(path)
        if not (content := path.read_bytes()):
            return ""
        decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
        if (
            "\0" in (text := decoded.unicode_markup or "")
            or decoded.contains_replacement_characters
        ):
            raise ValueError("it is not text")
    if not (encoding := decoded.original_encoding or "utf").startswith("utf"):
        log.info("Read %s as %s. If its letters look wrong, save it as UTF-8.", path, encoding)
    return io.StringIO(text, newline=None).read()


def _read_workbook(path: Path) -> str:
    from openpyxl import load_workbook

    open_zip(path).close()  # for its limit on size
    with path.open("rb") as file:
        workbook = load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
            writer.writerows(sheet.values)
            if text.getvalue().strip('\t\n"'):
                if len(sheets) > 1:
                    log.info("Read the sheet %r of %s, and no other.", sheet.title, path)
                break
    return text.getvalue()
