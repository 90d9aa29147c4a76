"""Rows that spreadsheets and scripts leave among the data: headers, units, totals and notes."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables.cells import MISSING, read_numbers
from beam_jobs.tables.sources.block import Block, Chunk, as_text
from beam_jobs.tables.sources.layout import Layout, name_key
from beam_jobs.tables.sources.read import chunks, parse
from beam_jobs.tables.sources.totals import TAIL_ROWS, find_totals

_SENTENCE = re.compile(r"\S+\s+\S+\s+\S|[:\uff1a]\s*\D|^\s*(\*|\u203b|```)")


def parse_data(chunk: Chunk, layout: Layout, keep_empty: bool = False) -> Block:
    """`parse`, with each row that is not data set aside."""
    block = parse(chunk, layout, keep_empty)
    first = chunk.line == layout.skip_lines + 1
    is_typed_by_hand = layout.format in ("delimited", "workbook")
    if is_typed_by_hand:
        _mark_headers(block, layout)
    if len(block) < 2 or not (first or chunk.last):
        return block
    if is_typed_by_hand and first and _starts_with_units(block):
        block.set_aside([0], "holds units or names where the other rows hold numbers")
    subtotals, total = find_totals(
        block, first, chunk.last, lambda: (parse(each, layout) for each in chunks(layout))
    )
    block.set_aside(subtotals, "is a row of subtotals")
    if total is not None:
        _overrule(block, total, "is a row of totals")
        for row in range(total + 1, len(block)) if total > 1 else ():
            _overrule(block, row, "comes after the row of totals")
    if is_typed_by_hand and chunk.last and len(block.cells) > 1:
        _mark_footnotes(block)
    return block


def _overrule(block: Block, row: int, reason: str) -> None:
    """Such rows often lack cells, which is no fault in them."""
    block.errors.pop(row, None)
    block.set_aside([row], reason)


def _mark_headers(block: Block, layout: Layout) -> None:
    # The last column, as the first may be unnamed or follow a byte-order mark.
    last, column = layout.names[-1], block.cells[-1]
    if not pa.types.is_string(column.type):
        return
    alike = pc.is_in(column, pa.array([last, f" {last}", f"{last} "]))
    for row in pc.indices_nonzero(alike).to_pylist():
        pairs = zip(block.row(row), layout.names, strict=True)
        same = sum(name_key(cell.strip('\ufeff"')) == name_key(name) for cell, name in pairs)
        if 2 * same > len(layout.names):
            block.set_aside([row], "repeats the header")


def _starts_with_units(block: Block) -> bool:
    first = block.row(0)
    if np.isfinite(read_numbers(pa.array(first), ".").values).any():
        return False
    units = 0
    for cell, column in zip(first, block.cells, strict=True):
        if cell.strip() not in MISSING and units < 2:
            below = read_numbers(column[1:50], ".")
            units += bool(np.isfinite(below.values).sum() > 4 * below.stray.sum())
    return units > 1


def _mark_footnotes(block: Block) -> None:
    """A footnote is a sentence alone in one of the last rows, and unlike the cells above it."""
    notes = []
    for row in range(len(block) - 1, max(0, len(block) - TAIL_ROWS), -1):
        note, *others = map(str.strip, block.row(row))
        if any(others) or (note and not _SENTENCE.search(note)):
            break
        notes += [row] * bool(note and row not in block.harmless)
    above = as_text(block.cells[0][: min(notes, default=0)][-100:]).to_pylist()
    for row in notes if not any(map(_SENTENCE.search, above)) else ():
        _overrule(block, row, "is a note below the table")
