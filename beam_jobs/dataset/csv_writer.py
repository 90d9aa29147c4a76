"""CSV files that are safe to open in a spreadsheet."""

import codecs
import csv
import re
from collections.abc import Iterable
from typing import IO

from beam_jobs.dataset.files import open_file

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?([\d.,]+([eE][+-]?\d+)?%?)?\s*")


def as_text(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run. "-1.5" and "-" stay."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_csv(path: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> int:
    """Streams `rows` to a UTF-8 file at a path or URL. Returns how many there were."""
    with open_file(path, "wb") as file:
        return write_rows(file, header, rows)


def write_rows(file: IO[bytes], header: Iterable[str], rows: Iterable[Iterable[object]]) -> int:
    writer = csv.writer(codecs.getwriter("utf-8")(file, "backslashreplace"))
    writer.writerow(map(as_text, header))
    count = 0
    for row in rows:
        writer.writerow(map(as_text, row))
        count += 1
    return count
