"""A file's bytes as UTF-8 chunks that each hold whole records, so that they parse apart."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import NeedsReadFlag, UserError
from beam_jobs.common.files import open_file

CHUNK_SIZE = 2 << 20
MAX_ROW_SIZE = 16 << 20
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Span(NamedTuple):
    """Whole records of a file, by their bytes. By default, all of it."""

    number: int = 0
    start: int = 0
    end: int | None = None
    line: int = 1


class Chunk(NamedTuple):
    data: bytes
    line: int  # Where it starts in the file, from 1.
    lines: int
    last: bool


WHOLE = Span()


@contextlib.contextmanager
def open_text(path: str, encoding: str, span: Span = WHOLE) -> Iterator[TextIO]:
    """Opens a file that may be gzipped. A byte-order mark overrules `encoding`."""
    try:
        with open_file(path) as file:
            if span.start:
                file.seek(span.start)
            stream: Any = file
            if span.end is not None:
                stream = io.BufferedReader(io.BytesIO(file.read(span.end - span.start)))
            if stream.peek(2)[:2] == b"\x1f\x8b":
                stream = gzip.GzipFile(fileobj=file)
            start = stream.peek(4)[:4]
            if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"):
                raise UserError(f"{path} is a workbook, archive or Parquet file. Save it as CSV.")
            encoding = next((_MARKS[mark] for mark in _MARKS if start.startswith(mark)), encoding)
            yield io.TextIOWrapper(stream, encoding, newline="")
    except UnicodeError as error:
        raise NeedsReadFlag(
            f"{path} is not {encoding} text.\nName its encoding with --encoding, such as "
            "--encoding=cp1252 for Excel in Western Europe and the Americas."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is a damaged or incomplete gzip file: {error}") from error


def read_chunks(
    path: str, encoding: str, delimiter: str, skip_lines: int, width: int, span: Span = WHOLE
) -> Iterator[Chunk]:
    size = CHUNK_SIZE * min(1 + width // 100, 6)  # Each chunk costs some time for every column.
    with open_text(path, encoding, span) as file:
        line, rest = max(span.line, skip_lines + 1), b""
        for _ in range(line - span.line):
            file.readline()
        ahead = file.read(size)
        while ahead:
            # A row longer than a chunk takes several reads, so ask for as much again.
            data, ahead = rest + ahead.encode(), file.read(max(size, len(rest)))
            if not ahead and not data.endswith((b"\n", b"\r")):
                data += b"\n"
            whole, rest = whole_records(data, delimiter, last=not ahead)
            if len(rest) > 2 * MAX_ROW_SIZE:
                raise UserError(f"{path}, line {line}: a row is over {MAX_ROW_SIZE >> 20} MB long.")
            if whole:
                lines = count_lines(whole)
                yield Chunk(whole, line, lines, last=not ahead and span.end is None)
                line += lines


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)  # Several times as fast as bytes.count.
    ends = codes == ord("\n")
    if b"\r" in data:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return int(np.count_nonzero(ends))


def _line_start(data: bytes, position: int) -> int:
    return max(data.rfind(b"\n", 0, position), data.rfind(b"\r", 0, position)) + 1


def whole_records(data: bytes, delimiter: str, last: bool) -> tuple[bytes, bytes]:
    """The leading records with their quoting made regular, and the bytes left over."""
    # A final CR may be half of a CRLF.
    end = len(data) if last else _line_start(data, len(data) - data.endswith(b"\r"))
    if b'"' not in data:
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
    closed = rf'(?<![^{stop}]) *+(?:(?P<closed>"{inside}") *+(?=[{stop}])'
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
