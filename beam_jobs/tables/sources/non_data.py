"""Rows that spreadsheets and scripts leave among the data: headers, units and totals."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables.cells import MISSING, read_numbers
from beam_jobs.tables.sources.layout import Layout, name_key
from beam_jobs.tables.sources.read import Block, parse
from beam_jobs.tables.sources.text import Chunk

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def parse_data(chunk: Chunk, layout: Layout) -> Block:
    """`parse`, with an error on each row that is not data."""
    block = parse(chunk, layout)
    _mark_headers(block, layout)
    if len(block) > 1:
        if chunk.line == layout.skip_lines + 1 and _starts_with_units(block):
            block.errors.setdefault(0, "holds units or names where the other rows hold numbers")
        if chunk.last and _ends_with_totals(block):
            block.errors.setdefault(len(block) - 1, "is a row of totals")
    return block


def _mark_headers(block: Block, layout: Layout) -> None:
    # The last column, as the first may be unnamed or follow a byte-order mark.
    last = layout.names[-1]
    alike = pc.is_in(block.cells[-1], pa.array([last, f" {last}", f"{last} "]))
    for row in pc.indices_nonzero(alike).to_pylist():
        pairs = zip(block.cells, layout.names, strict=True)
        same = sum(name_key(c[row].as_py().strip('\ufeff"')) == name_key(name) for c, name in pairs)
        if 2 * same > len(layout.names):
            block.errors.setdefault(row, "repeats the header")


def _starts_with_units(block: Block) -> bool:
    first = pa.concat_arrays([column[:1] for column in block.cells])
    if np.isfinite(read_numbers(first, ".").values).any():
        return False
    units = 0
    for cell, column in zip(first.to_pylist(), block.cells, strict=True):
        below = read_numbers(column[1:50], ".")
        numeric = np.isfinite(below.values).sum() > 4 * below.stray.sum()
        units += bool(numeric and cell.strip() not in MISSING)
    return units > 1


def _ends_with_totals(block: Block) -> bool:
    label = block.cells[0][-1].as_py()
    if not _TOTAL.fullmatch(label) or pc.equal(block.cells[0], label).true_count > 1:
        return False
    last = pa.concat_arrays([column[-1:] for column in block.cells])
    return not read_numbers(last[1:], ".").stray.any()
