"""CSV and its kin: which delimiter a file uses, and its rows as text."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources import text
from beam_jobs.tables.sources.block import Block, Chunk, Span, is_blank
from beam_jobs.tables.sources.layout import (
    NUMBER,
    Layout,
    Row,
    check_width,
    filled_width,
    header_index,
    is_data,
    name_key,
    with_header,
)

_DELIMITERS = "\t;,|"
_QUOTED_AND_SPACED = re.compile(r'("[^"]*" )+"[^"]*"\s*')  # What R's write.table writes.
_COUNTER_NAME = re.compile(r"id|no|num|index|row|#", re.IGNORECASE)
csv.field_size_limit(2 * text.MAX_ROW_SIZE)


def find_layout(path: str, options: ReadOptions, expected: Sequence[str]) -> Layout:
    lines = text.read_head(path, options.encoding)
    choices = options.separator or _DELIMITERS
    if lines and (declared := re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0])):
        lines[0], choices = "\n", options.separator or declared[1]
    elif lines and not options.separator and _QUOTED_AND_SPACED.fullmatch(lines[0]):
        choices = " "
    for choice in choices:  # Before any search for the header, which is slow on such rows.
        check_width(
            path, max((filled_width(row.cells) for row in _rows(lines[:1], choice)), default=0)
        )
    keys = {name_key(name) for name in options.header or expected}
    delimiter = _delimiter(lines, choices, keys)
    rows = _rows(lines, delimiter)
    empty = Layout(path, encoding=options.encoding, delimiter=delimiter)
    layout = with_header(empty, rows, options, expected)
    body = [row for row in rows if row.end_line > layout.skip_lines]
    if body and not options.header and _has_row_names(layout, body, lines):
        names = ("unnamed_1", *layout.names)
        return dataclasses.replace(layout, names=names, width=len(names))
    return layout


def chunks(layout: Layout, span: Span) -> Iterator[Chunk]:
    return text.read_chunks(layout, span)


def parse(chunk: Chunk, layout: Layout, keep_empty: bool) -> Block:
    """Splits a chunk into cells, without the GIL."""
    block, heights = _split(chunk, layout)
    if len(block) < chunk.lines and (
        mended := _without_stray_quotes(chunk, block, heights, layout)
    ):
        block, heights = _split(chunk._replace(data=mended), layout)
    block.tall = dict(
        zip(block.lines[heights > 1].tolist(), heights[heights > 1].tolist(), strict=True)
    )
    named = len(layout.names)
    for column in block.cells[named:]:
        block.reject(~is_blank(column), f"has more cells than the header's {named}")
    del block.cells[named:]
    blank = block.blank_rows()
    if keep_empty and len(blank):
        # A line with nothing on it is a row only in a table of one column, and not at its end.
        lines = chunk.data.splitlines()
        end = len(chunk.data.rstrip().splitlines()) if chunk.last else len(lines)
        places = (block.lines[blank] - chunk.line).tolist()
        blank = blank[[at >= end if named == 1 else not lines[at].strip(b" ") for at in places]]
    return block.without(blank)


def _delimiter(lines: list[str], choices: str, keys: set[str]) -> str:
    for choice in choices:  # Mostly the first line settles it.
        for row in _rows(lines[:1], choice):
            if keys and len(row.cells) > 2 and keys.issubset(map(name_key, row.cells)):
                return choice
    return max(choices, key=lambda choice: _fit(_rows(lines, choice), keys, choice))


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO("".join(lines), ""), delimiter=delimiter, skipinitialspace=True)
    rows = (Row([cell.strip() for cell in cells], reader.line_num) for cells in reader)
    return [row for row in rows if any(row.cells)]


def _fit(rows: list[Row], keys: set[str], delimiter: str) -> tuple[float, ...]:
    if not rows:
        return ()
    index = header_index(rows, keys)
    header, body = rows[index].cells, rows[index + 1 :]
    named = len(keys.intersection(map(name_key, header)))
    agree = sum(filled_width(r.cells) <= len(header) <= len(r.cells) + 1 for r in body)
    # With one column, a comma in a cell is a decimal mark or text, so any other delimiter wins.
    return named, len(header) > 1, not is_data(header), agree, len(header), delimiter != ","


def _has_row_names(layout: Layout, body: list[Row], lines: list[str]) -> bool:
    """R starts each row with a name of its own, and gives that column no header."""
    longer = [row for row in body if len(row.cells) == len(layout.names) + 1 > layout.width]
    distinct = len({row.cells[0] for row in longer}) == len(longer)
    # Otherwise it is more likely that the last column has no name, or that commas are unquoted.
    like_r = layout.delimiter == "\t" or lines[body[0].end_line - 1].startswith('"')
    counts = [row.cells[0] for row in body] == [str(number + 1) for number in range(len(body))]
    like_r |= counts and len(body) > 9 and not _COUNTER_NAME.search(layout.names[0])
    return len(longer) > 0.9 * len(body) and distinct and like_r


def _split(chunk: Chunk, layout: Layout) -> tuple[Block, np.ndarray]:
    """Also gives how many lines each row takes."""
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(index) for index in range(layout.width)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(chunk.data),
        pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, block_size=len(chunk.data) + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    cells = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    count = len(table) + len(ragged)
    regular = np.ones(count, bool)
    regular[list(ragged)] = False
    heights = np.ones(count, np.int64)
    if count != chunk.lines:
        for column in cells:
            heights[regular] += pc.count_substring_regex(column, r"\r\n|\r|\n").to_numpy()
        for row, record in ragged.items():
            heights[row] += text.count_lines(record.encode())

    lines = chunk.line + np.cumsum(heights) - heights
    block = Block(cells, lines, {})
    if ragged:
        _restore_ragged(block, ragged, regular, layout)
    return block, heights


def _restore_ragged(
    block: Block, ragged: dict[int, str], regular: np.ndarray, layout: Layout
) -> None:
    """Puts back the rows that have too few or too many cells, padded or cut to fit."""
    named, rows = len(layout.names), []
    for row, record in ragged.items():
        cells = next(csv.reader(io.StringIO(record, ""), delimiter=layout.delimiter), [])
        fits = named <= len(cells) <= layout.width
        if not fits and any(cell.strip() for cell in cells):
            breaks = text.count_lines(record.encode())
            span = f"runs on in quotes to line {block.lines[row] + breaks}, and " if breaks else ""
            count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
            block.errors[row] = f"{span}has {count} where the header has {named}"
        rows.append((cells + [""] * layout.width)[: layout.width])
    order = np.argsort(np.argsort(~regular, kind="stable"))
    block.cells = [
        pa.concat_arrays([column, pa.array(more, pa.string())]).take(order)
        for column, more in zip(block.cells, zip(*rows, strict=True), strict=True)
    ]


def _without_stray_quotes(chunk: Chunk, block: Block, heights: np.ndarray, layout: Layout) -> bytes:
    """The chunk with two stray quotes made plain text, if they enclose rows. Otherwise nothing."""
    tall = np.flatnonzero(heights > 1)
    inside = sum(pc.count_substring(c.take(tall), layout.delimiter).to_numpy() for c in block.cells)
    enough = 2 * inside >= (heights[tall] - 1) * (layout.width - 1)
    suspects = {*tall[enough].tolist(), *(row for row in block.errors if heights[row] > 1)}
    lines = chunk.data.splitlines(keepends=True) if suspects else []
    usual = [set(column[:1000].to_pylist()) - {""} for column in block.cells] if suspects else []
    changed = False
    for row in suspects:
        own = slice(start := block.lines[row] - chunk.line, start + heights[row])
        if _are_rows(lines[own], layout, usual):
            lines[own] = [text.whole_records(x, layout.delimiter, last=True)[0] for x in lines[own]]
            changed = True
    return b"".join(lines) if changed else b""


def _are_rows(lines: list[bytes], layout: Layout, usual: list[set[str]]) -> bool:
    """Whether the lines of one record are each a whole row, like the `usual` cells in a column."""
    split = [line.decode().rstrip("\r\n").split(layout.delimiter) for line in lines if line.strip()]
    ends = split[0], split[-1]
    if all(len(cells) == layout.width > 1 and '"' in map(str.strip, cells) for cells in ends):
        return True  # Ditto marks.
    rows = [cells for cells in split[:100] if len(cells) == layout.width]
    is_cut_short = len(split) < 10 and min(map(len, ends)) < layout.width
    if is_cut_short or len(rows) < max(2, 0.6 * len(split[:100])):
        return False
    return any(
        sum(cell in known or bool(NUMBER.fullmatch(cell)) for cell in cells) >= 0.8 * len(rows)
        for cells, known in zip(zip(*rows, strict=True), usual, strict=True)
    )
