"""Rows in blocks. Every row keeps its place, with its line and what is wrong with it."""

import dataclasses
import datetime
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables import dates

CHUNK_SIZE = 2 << 20
CELL_BYTES = 8  # What a typed cell would take as text, roughly.


class Span(NamedTuple):
    """Whole records of a file, by their bytes. By default, all of it."""

    number: int = 0
    start: int = 0
    end: int | None = None
    line: int = 1


class Chunk(NamedTuple):
    """Whole records, as their format's `parse` takes them."""

    data: Any
    line: int  # Where it starts in the file, from 1.
    lines: int
    size: int  # As text.
    last: bool


WHOLE = Span()


@dataclasses.dataclass
class Block:
    # One for each name of the layout: text as written, or numbers if the format has such a type.
    cells: list[pa.Array]
    lines: np.ndarray
    errors: dict[int, str]  # Row -> why it cannot be used.
    harmless: set[int] = dataclasses.field(default_factory=set)  # Those that are not damage.
    # The first line of each row that takes several -> how many.
    tall: dict[int, int] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, place: int | None) -> pa.StringArray:
        """As text. Blank for a column that the file lacks."""
        return pa.repeat("", len(self)) if place is None else as_text(self.cells[place])

    def row(self, row: int) -> list[str]:
        return [as_text(column[row : row + 1])[0].as_py() for column in self.cells]

    def reject(self, rows: np.ndarray, reason: str) -> None:
        """Marks the rows of a mask. A row keeps its first reason."""
        for row in np.flatnonzero(rows).tolist():
            self.errors.setdefault(row, reason)

    def set_aside(self, rows: Iterable[int], reason: str) -> None:
        """Marks rows that are not examples, though nothing is wrong with them."""
        for row in rows:
            if row not in self.errors:
                self.errors[row] = reason
                self.harmless.add(row)

    def usable(self) -> np.ndarray:
        mask = np.ones(len(self), bool)
        mask[list(self.errors)] = False
        return mask

    def blank_rows(self) -> np.ndarray:
        blank = np.flatnonzero(is_blank(self.cells[0]) & self.usable())
        for column in self.cells[1:]:
            if len(blank):
                blank = blank[is_blank(column.take(blank))]
        return blank

    def without(self, rows: np.ndarray) -> Block:
        """`rows` have no errors."""
        if not len(rows):
            return self
        kept = np.delete(np.arange(len(self)), rows)
        errors = {int(np.searchsorted(kept, row)): why for row, why in self.errors.items()}
        cells = [column.take(kept) for column in self.cells]
        return Block(cells, self.lines[kept], errors, tall=self.tall)


def chunk_size(width: int) -> int:
    return CHUNK_SIZE * min(1 + width // 100, 6)  # Each chunk costs some time for every column.


def rows_per_chunk(rows: int, width: int) -> int:
    """Divides rows evenly, so that a row of totals is not left alone in the last chunk."""
    chunks = max(1, round(rows * width * CELL_BYTES / chunk_size(width)))
    return max(1, -(-rows // chunks))


def is_blank(column: pa.Array) -> np.ndarray:
    if pa.types.is_string(column.type):
        return pc.utf8_is_space(column).to_numpy(False) | (pc.binary_length(column).to_numpy() == 0)
    return column.is_null().to_numpy(zero_copy_only=False)


def as_text(column: pa.Array) -> pa.StringArray:
    """A block's column as a CSV file would hold it."""
    if pa.types.is_string(column.type):
        return column
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):  # Arrow gives a long whole number an exponent.
        values = column.to_numpy(zero_copy_only=False)
        whole = (np.abs(values) < 2**53) & (np.floor(values) == values)
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        text = pc.if_else(whole, digits, pc.if_else(np.isnan(values), "", text))
    return text.fill_null("")


def from_arrow(column: pa.Array) -> pa.Array:
    """A column of any type as a block holds it."""
    kind = column.type
    if isinstance(kind, pa.UuidType):
        return from_values(column.to_pylist())
    if isinstance(kind, pa.BaseExtensionType):
        return from_arrow(column.storage)
    if pa.types.is_dictionary(kind):
        return from_arrow(column.dictionary_decode())
    if pa.types.is_floating(kind):
        return column.cast(pa.float32()) if kind == pa.float16() else column
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return column.cast(pa.int64())
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False").fill_null("")
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return dates.iso_text(column)
    if pa.types.is_duration(kind):
        ticks = column.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(ticks.cast(pa.float64(), safe=False), 1e6)
    if pa.types.is_interval(kind):
        parts = column.to_pylist()
        seconds = [p and 86400 * (30 * p.months + p.days) + p.nanoseconds / 1e9 for p in parts]
        return pa.array(seconds, pa.float64())
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # Lists, and bytes that are not text.
        return pa.array(map(cell_text, column.to_pylist()), pa.string())


def from_values(values: Sequence[Any]) -> pa.Array:
    """Python values, whose type may change from cell to cell, as a block holds them."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {float}:
        return pa.array(values, pa.float64())
    return pa.array([cell_text(value).encode(errors="replace") for value in values], pa.string())


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
