"""CSV files that are safe to open in a spreadsheet."""

import itertools
import re
from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?([\d.,]+([eE][+-]?\d+)?%?)?\s*")
# Cells that need neither quotes nor an apostrophe. Nearly all do not, so Python sees only the rest.
_PLAIN = r'^([[:alnum:]][^",\r\n]*|-[0-9.]+(e[+-]?[0-9]+)?|)$'
_ROWS_AT_ONCE = 4096


def as_text(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run. "-1.5" and "-" stay."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def write_columns(file: IO[bytes], columns: Iterable[pa.StringArray]) -> None:
    """Appends the rows that these columns of text hold."""
    lines = pc.binary_join_element_wise(*map(_escaped, columns), ",")
    file.write("\r\n".join([*lines.to_pylist(), ""]).encode())


def write_rows(file: IO[bytes], header: Iterable[str], rows: Iterable[Iterable[object]]) -> int:
    """Streams a header and rows of any values. Returns how many rows there were."""
    count = -1
    for block in itertools.batched(itertools.chain([header], rows), _ROWS_AT_ONCE, strict=False):
        columns = zip(*block, strict=True)
        write_columns(file, (pa.array(map(_encoded, cells), pa.string()) for cells in columns))
        count += len(block)
    return count


def _encoded(cell: object) -> bytes:
    # A file's name need not be valid Unicode.
    return b"" if cell is None else str(cell).encode(errors="backslashreplace")


def _escaped(cells: pa.StringArray) -> pa.StringArray:
    odd = pc.invert(pc.match_substring_regex(cells, _PLAIN))
    if not odd.true_count:
        return cells
    distinct = cells.filter(odd).dictionary_encode()
    safe = pa.array([as_text(cell) for cell in distinct.dictionary.to_pylist()], pa.string())
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(safe, '"', '""'), '"', "")
    written = pc.if_else(pc.match_substring_regex(safe, r'[",\r\n]'), quoted, safe)
    return pc.replace_with_mask(cells, odd, written.take(distinct.indices))
