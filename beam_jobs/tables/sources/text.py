"""A text file as UTF-8 chunks that each hold whole records, so that they parse apart."""

import codecs
import contextlib
import io
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import NeedsReadFlag, UserError
from beam_jobs.tables.sources.block import WHOLE, Chunk, Span, chunk_size
from beam_jobs.tables.sources.layout import HEAD_LINES, Layout
from beam_jobs.tables.sources.streams import open_bytes

MAX_ROW_SIZE = 16 << 20
_HEAD_SIZE = 1 << 20
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@contextlib.contextmanager
def open_text(path: str, encoding: str, span: Span = WHOLE) -> Iterator[TextIO]:
    """A byte-order mark overrules `encoding`."""
    try:
        with open_bytes(path) as stream:
            if span.start:
                stream.seek(span.start)
            if span.end is not None:
                stream = io.BufferedReader(io.BytesIO(stream.read(span.end - span.start)))
            start = stream.peek(4)[:4]
            encoding = next((_MARKS[mark] for mark in _MARKS if start.startswith(mark)), encoding)
            yield io.TextIOWrapper(stream, encoding, newline="")
    except UnicodeError as error:
        raise NeedsReadFlag(
            f"{path} is not {encoding} text.\nName its encoding with --encoding, such as "
            "--encoding=cp1252 for Excel in Western Europe and the Americas."
        ) from error


def read_head(path: str, encoding: str, count: int = HEAD_LINES) -> list[str]:
    """The first lines: fewer, if they are very long."""
    lines: list[str] = []
    size = 0
    with open_text(path, encoding) as file:
        while len(lines) < count and size < _HEAD_SIZE and (line := file.readline(MAX_ROW_SIZE)):
            if not lines and "\0" in line:
                raise NeedsReadFlag(
                    f"{path} is not {encoding} text.\nIf it is UTF-16, pass --encoding=utf-16-le."
                )
            if len(line) == MAX_ROW_SIZE:
                raise too_long(path, len(lines) + 1)
            lines.append(line)
            size += len(line)
    return lines


def read_chunks(layout: Layout, span: Span) -> Iterator[Chunk]:
    size = chunk_size(layout.width)
    with open_text(layout.path, layout.encoding, span) as file:
        line, rest = max(span.line, layout.skip_lines + 1), b""
        for _ in range(line - span.line):
            file.readline()
        ahead = file.read(size)
        while ahead:
            # A row longer than a chunk takes several reads, so ask for as much again.
            data, ahead = rest + ahead.encode(), file.read(max(size, len(rest)))
            if len(ahead) < size // 8:  # The end stays with the rows above, which it may sum.
                data, ahead = data + ahead.encode(), ""
            data = data if ahead else data.removesuffix(b"\x1a")  # How DOS ended a file.
            if not ahead and not data.endswith((b"\n", b"\r")):
                data += b"\n"
            if len(rest) > size and _is_endless_cell(data, layout):
                raise too_long(layout.path, line)
            whole, rest = whole_records(data, layout.delimiter, last=not ahead)
            lines = count_lines(whole)
            if len(rest) > 2 * MAX_ROW_SIZE:
                raise too_long(layout.path, line + lines)
            if whole:
                yield Chunk(whole, line, lines, len(whole), last=not ahead and span.end is None)
                line += lines


def _is_endless_cell(data: bytes, layout: Layout) -> bool:
    """Whether the first record's quote stays open past the limit, over lines that are not rows."""
    if len(data) < MAX_ROW_SIZE or not data.count(b'"', 0, MAX_ROW_SIZE) % 2:
        return False
    lines, delimiter = data[:_HEAD_SIZE].splitlines(), layout.delimiter.encode()
    return 2 * sum(line.count(delimiter) == layout.width - 1 for line in lines) < len(lines)


def too_long(path: str, line: int) -> UserError:
    return UserError(
        f"{path}, line {line}: a row is over {MAX_ROW_SIZE >> 20} MB long, which is the limit. "
        "Shorten its longest cell, or check that a line break ends each row."
    )


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)  # Several times as fast as bytes.count.
    ends = codes == ord("\n")
    if b"\r" in data:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return int(np.count_nonzero(ends))


def _line_start(data: bytes, position: int) -> int:
    return max(data.rfind(b"\n", 0, position), data.rfind(b"\r", 0, position)) + 1


def whole_records(data: bytes, delimiter: str, last: bool) -> tuple[bytes, bytes]:
    """The leading records with their quoting made regular, and the bytes left over.

    Without a delimiter, each line is a record.
    """
    # A final CR may be half of a CRLF.
    end = len(data) if last else _line_start(data, len(data) - data.endswith(b"\r"))
    if not delimiter or b'"' not in data:
        return data[:end], data[end:]
    stop = re.escape(delimiter) + r"\r\n" if delimiter != "\t" else r"\t\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {stop}][^{stop}]*)?)'
    regular = rf"^(?:{cell}[{stop}])*$"
    # If the last line break is inside a cell, that cell's record most likely starts nearby.
    cut, quotes = end, data.count(b'"', 0, end)
    while quotes % 2 and not last and end - cut < 1 << 16 and cut:
        earlier = _line_start(data, max(0, data.rfind(b'"', 0, cut)))
        cut, quotes = earlier, quotes - data.count(b'"', earlier, cut)
    if cut and pc.match_substring_regex(pa.scalar(data[:cut]), regular).as_py():
        return data[:cut], data[cut:]
    return _repair_quotes(data, stop, end, last)


def _repair_quotes(data: bytes, stop: str, end: int, last: bool) -> tuple[bytes, bytes]:
    """Drops spaces around quoted cells, and makes a quote that never closes plain text.

    A parser would let such a quote swallow the rows after it.
    """
    inside = '(?:[^"]++|"")*+'
    spaces = "" if " " in stop else " *+"
    closed = rf'(?<![^{stop}]){spaces}(?:(?P<closed>"{inside}"){spaces}(?=[{stop}])'
    stray = rf'|(?P<stray>"[^{stop}]*))'
    if not last:
        record, position = 0, 0
        unfinished = rf'|(?P<open>"{inside}(?:" *)?\Z)'
        for match in re.finditer((closed + unfinished + stray).encode(), data):
            start = match.start()
            for line_break in (b"\n", b"\r"):
                record = max(record, data.rfind(line_break, position, start) + 1)
            position = match.end()
            if (match["open"] or position > end) and len(data) - start < MAX_ROW_SIZE:
                end = min(end, record)
                break

    def requote(match: re.Match[bytes]) -> bytes:
        return match["closed"] or b'"' + match["stray"].replace(b'"', b'""') + b'"'

    return re.sub((closed + stray).encode(), requote, data[:end]), data[end:]
