"""Rows as text, in blocks. Every row keeps its place, with its line and what is wrong with it."""

import csv
import dataclasses
import io
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources.discover import find_tables
from beam_jobs.tables.sources.layout import Layout, find_layout, match_names
from beam_jobs.tables.sources.text import WHOLE, Chunk, Span, count_lines, read_chunks


@dataclasses.dataclass
class Block:
    cells: list[pa.StringArray]  # One for each name of the layout, as written.
    lines: np.ndarray
    errors: dict[int, str]  # Row -> why it cannot be used.

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, place: int | None) -> pa.StringArray:
        """Blank for a column that the file lacks."""
        return pa.repeat("", len(self)) if place is None else self.cells[place]

    def reject(self, rows: np.ndarray, reason: str) -> None:
        """Marks the rows of a mask. A row keeps its first reason."""
        for row in np.flatnonzero(rows).tolist():
            self.errors.setdefault(row, reason)

    def usable(self) -> np.ndarray:
        mask = np.ones(len(self), bool)
        mask[list(self.errors)] = False
        return mask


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
            rows = zip(*(column.to_pylist() for column in block.cells), strict=True)
            for row, (line, cells) in enumerate(zip(block.lines.tolist(), rows, strict=True)):
                if row in block.errors:
                    raise UserError(f"{layout.path}, line {line}: the row {block.errors[row]}.")
                yield layout.path, line, dict(zip(names, cells, strict=True))


def chunks(layout: Layout, span: Span = WHOLE) -> Iterator[Chunk]:
    if layout.names:
        yield from read_chunks(
            layout.path, layout.encoding, layout.delimiter, layout.skip_lines, layout.width, span
        )


def parse(chunk: Chunk, layout: Layout) -> Block:
    """Splits a chunk into cells, without the GIL. Blank rows are dropped."""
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
        for row, text in ragged.items():
            heights[row] += count_lines(text.encode())

    named = len(layout.names)
    block = Block(cells, chunk.line + np.cumsum(heights) - heights, {})
    if ragged:
        _restore_ragged(block, ragged, regular, layout)
    for column in block.cells[named:]:
        block.reject(~_blank(column), f"has more cells than the header's {named}")
    return _without_blank_rows(block, named)


def _restore_ragged(
    block: Block, ragged: dict[int, str], regular: np.ndarray, layout: Layout
) -> None:
    """Puts back the rows that have too few or too many cells, padded or cut to fit."""
    named, rows = len(layout.names), []
    for row, text in ragged.items():
        cells = next(csv.reader(io.StringIO(text, ""), delimiter=layout.delimiter), [])
        fits = named <= len(cells) <= layout.width
        if not fits and any(cell.strip() for cell in cells):
            breaks = count_lines(text.encode())
            span = f"runs on in quotes to line {block.lines[row] + breaks}, and " if breaks else ""
            count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
            block.errors[row] = f"{span}has {count} where the header has {named}"
        rows.append((cells + [""] * layout.width)[: layout.width])
    order = np.argsort(np.argsort(~regular, kind="stable"))
    block.cells = [
        pa.concat_arrays([column, pa.array(more, pa.string())]).take(order)
        for column, more in zip(block.cells, zip(*rows, strict=True), strict=True)
    ]


def _blank(column: pa.StringArray) -> np.ndarray:
    return pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() == 0


def _without_blank_rows(block: Block, named: int) -> Block:
    cells = block.cells[:named]
    blank = np.flatnonzero(_blank(cells[0]) & block.usable())
    for column in cells[1:]:
        if len(blank):
            blank = blank[_blank(column.take(blank))]
    if not len(blank):
        return Block(cells, block.lines, block.errors)
    kept = np.delete(np.arange(len(block)), blank)
    errors = {int(np.searchsorted(kept, row)): reason for row, reason in block.errors.items()}
    return Block([column.take(kept) for column in cells], block.lines[kept], errors)
