"""Dividing one large file among workers, at the starts of records.

Parquet is cut between row groups. In text, a line break may lie inside a quoted cell, so each cut
is a guess. Reading the stretch before a cut proves it, and counts the lines before the next one.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common import files
from beam_jobs.tables.sources import parquet, streams, text
from beam_jobs.tables.sources.block import Span
from beam_jobs.tables.sources.layout import Layout

SPAN_BYTES = 32 << 20
_WINDOW = 1 << 16
# In these encodings, a byte that looks like a quote or a line break is one.
_DIVISIBLE = re.compile(r"utf-8|ascii|cp125|iso8859")


class Stretch(NamedTuple):
    number: int
    end: int | None  # None if a record does not end there.
    lines: int


def stretch_count(layout: Layout, size: int) -> int:
    """How many stretches to `measure`. Zero if the file is small or cannot be divided."""
    if size < 2 * SPAN_BYTES or not layout.names or layout.format == "workbook":
        return 0
    if not (
        _DIVISIBLE.match(codecs.lookup(layout.encoding).name) and streams.is_plain(layout.path)
    ):
        return 0
    if layout.format == "parquet":
        return len(parquet.cuts(layout, SPAN_BYTES)) - 1
    with files.open_file(layout.path) as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return 0 if is_utf16 else size // SPAN_BYTES - 1


def measure(layout: Layout, number: int) -> Stretch:
    if layout.format == "parquet":
        before, after = parquet.cuts(layout, SPAN_BYTES)[number : number + 2]
        return Stretch(number, after * parquet.row_size(layout), after - before)
    with files.open_file(layout.path) as file:
        start = _record_start(file, number * SPAN_BYTES, layout.delimiter) if number else 0
        end = _record_start(file, (number + 1) * SPAN_BYTES, layout.delimiter)
        if start is None or end is None:
            return Stretch(number, None, 0)
        file.seek(start)
        data = file.read(end - start)
    _, rest = text.whole_records(data, layout.delimiter, last=False)
    return Stretch(number, None if rest else end, text.count_lines(data))


def join(stretches: Iterable[Stretch]) -> Iterator[Span]:
    """From the first cut that is not proven, the rest of the file is one span."""
    span = Span()
    for stretch in sorted(stretches):
        if stretch.end is None:
            break
        yield span._replace(end=stretch.end)
        span = Span(span.number + 1, stretch.end, None, span.line + stretch.lines)
    yield span


def _record_start(file: BinaryIO, offset: int, delimiter: str) -> int | None:
    """The first line past `offset` from which the quoting is regular, or else the first line."""
    file.seek(offset)
    window = file.read(_WINDOW)
    starts = [match.end() for match in re.finditer(b"\n", window[: _WINDOW // 2])][:50]
    if not delimiter:
        return offset + starts[0] if starts else None
    stop, quoted = rf"\x{ord(delimiter):02x}\r\n", '"(?:[^"]|"")*'
    regular = rf'^(?:(?:{quoted}"|[^"{stop}]*)[{stop}])*(?:{quoted}"?|[^"]*)$'
    fits = (
        at for at in starts if pc.match_substring_regex(pa.scalar(window[at:]), regular).as_py()
    )
    return offset + next(fits, starts[0]) if starts else None
