"""Any table file's layout and rows, by the reader that its first bytes call for."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources import delimited, json_lines, parquet, workbook
from beam_jobs.tables.sources.block import WHOLE, Block, Chunk, Span
from beam_jobs.tables.sources.discover import find_tables
from beam_jobs.tables.sources.layout import Layout, match_names
from beam_jobs.tables.sources.streams import WORKBOOKS, open_bytes, split_inside
from beam_jobs.tables.sources.text import MAX_ROW_SIZE, too_long

_READERS = {
    "delimited": delimited,
    "json_lines": json_lines,
    "parquet": parquet,
    "workbook": workbook,
}
_JSON = re.compile(rb'(\xef\xbb\xbf)?[\s[]*\{\s*["}]')


def find_layout(path: str, options: ReadOptions, expected: Sequence[str] = ()) -> Layout:
    """Reads the first rows. Names `expected` in the header tell it from titles above it."""
    with open_bytes(split_inside(path, WORKBOOKS)[0]) as stream:
        start = stream.read(300)
    if start.startswith(b"SQLite format 3"):
        raise UserError(f"{path} is a database. Pass --input=sqlite:///{path} and a --query.")
    if start[257:262] == b"ustar":
        raise UserError(f"{path} is a tar archive. Unpack it, and give the folder.")
    if start.startswith(workbook.SIGNATURES):
        return workbook.find_layout(path, options, expected)
    if start.startswith(b"PAR1\x15") or (start and re.search(r"\.parquet$", path, re.I)):
        return parquet.find_layout(path, options, expected)
    if _JSON.match(start) or (start.strip() and re.search(r"\.(jsonl|ndjson)$", path, re.I)):
        return json_lines.find_layout(path, options, expected)
    return delimited.find_layout(path, options, expected)


def chunks(layout: Layout, span: Span = WHOLE) -> Iterator[Chunk]:
    if layout.names:
        yield from _READERS[layout.format].chunks(layout, span)


def parse(chunk: Chunk, layout: Layout, keep_empty: bool = False) -> Block:
    """Blank lines are dropped, and so are a sheet's or a CSV's empty rows unless `keep_empty`."""
    block = _READERS[layout.format].parse(chunk, layout, keep_empty)
    for column in block.cells:
        if column.nbytes > MAX_ROW_SIZE and pa.types.is_string(column.type):
            sizes = pc.binary_length(column).to_numpy()
            if sizes.max() > MAX_ROW_SIZE:
                raise too_long(layout.title, block.lines[sizes.argmax()])
    return block


def read_rows(
    input: str, options: ReadOptions | None = None, expected: Sequence[str] = ("path", "label")
) -> Iterator[tuple[str, int, dict[str, str]]]:
    """Yields the file, line and cells of each row. A malformed row is a UserError.

    Names are as in the header, except that those `expected` get their expected spelling.
    """
    folder, found = find_tables(input)
    for file in found:
        layout = find_layout(f"{folder}/{file.name}", options or ReadOptions(), expected)
        respelt = {index: name for name, index in match_names(expected, layout.names).items()}
        names = [respelt.get(index, name) for index, name in enumerate(layout.names)]
        for chunk in chunks(layout):
            block = parse(chunk, layout)
            rows = zip(*(block.column(at).to_pylist() for at in range(len(names))), strict=True)
            for row, (line, cells) in enumerate(zip(block.lines.tolist(), rows, strict=True)):
                if row in block.errors:
                    raise UserError(f"{layout.path}, line {line}: the row {block.errors[row]}.")
                yield layout.path, line, dict(zip(names, cells, strict=True))
