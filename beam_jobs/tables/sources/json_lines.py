"""JSON Lines: one object a line. The keys of the first lines are the columns."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources import text
from beam_jobs.tables.sources.block import Block, Chunk, Span, from_arrow, from_values
from beam_jobs.tables.sources.layout import Layout, unique_names
from beam_jobs.tables.sources.parquet import flattened

_HEAD_LINES = 10_000
_LONG_INTEGER = r"[:\s]-?\d{16}"  # Beside a fraction, or past int64, Arrow would round it.


def find_layout(path: str, options: ReadOptions, expected: Sequence[str]) -> Layout:
    lines = [line for line in text.read_head(path, options.encoding, _HEAD_LINES) if line.strip()]
    records = [record for record in map(_record, lines) if record is not None]
    if 2 * len(records) <= len(lines):
        raise UserError(
            f"{path} is not JSON Lines. Save it with one object on each line, as pandas' "
            "to_json(orient='records', lines=True) does."
        )
    found = dict.fromkeys([*(key for record in records for key in record), *options.header])
    # An object that is null on some lines has not become a column of its own.
    parents = {key.rpartition(".")[0] for key in found} & set(found)
    parents -= {key for record in records for key in parents if record.get(key) is not None}
    keys = tuple(key for key in found if key not in parents)
    return Layout(path, "json_lines", unique_names(keys), len(keys), 0, options.encoding, keys=keys)


def chunks(layout: Layout, span: Span) -> Iterator[Chunk]:
    return text.read_chunks(layout, span)


def parse(chunk: Chunk, layout: Layout, keep_empty: bool) -> Block:
    return _parse_whole(chunk, layout) or _parse_by_line(chunk, layout)


def _parse_whole(chunk: Chunk, layout: Layout) -> Block | None:
    """Arrow is several times as fast, but needs one type for each key and no broken line."""
    if pc.match_substring_regex(pa.scalar(chunk.data), _LONG_INTEGER).as_py():
        return None
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1)
    try:
        (batch,) = pyarrow.json.read_json(pa.py_buffer(chunk.data), whole).to_batches()
    except pa.ArrowException, ValueError:
        return None
    columns = dict(flattened(batch))
    if len(batch) != chunk.lines or set(columns) - set(layout.keys):
        return None
    blank = pa.repeat("", len(batch))
    cells = [from_arrow(columns.get(key, blank)) for key in layout.keys]
    return Block(cells, chunk.line + np.arange(len(batch)), {})


def _parse_by_line(chunk: Chunk, layout: Layout) -> Block:
    lines = {n: line for n, line in enumerate(chunk.data.splitlines(), chunk.line) if line.strip()}
    records: list[dict[str, Any]] = []
    errors, known = {}, set(layout.keys)
    for number, line in lines.items():
        if (record := _record(line)) is None:
            errors[len(records)], record = "is not a JSON object", {}
        if late := [key for key in record.keys() - known if record[key] is not None]:
            raise UserError(
                f"{layout.path}, line {number}: the key {min(late)!r} is not in the first lines. "
                f"To add that column, pass --header={','.join(sorted(late))}"
            )
        records.append(record)
    cells = [from_values([record.get(key) for record in records]) for key in layout.keys]
    return Block(cells, np.array(list(lines), np.int64), errors)


def _record(line: str | bytes) -> dict[str, Any] | None:
    """A key `b` of a nested object `a` is `a.b`."""

    def flatten(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in record.items():
            if isinstance(value, dict):
                yield from flatten(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    try:
        record = json.loads(line)
        return dict(flatten(record, "")) if isinstance(record, dict) else None
    except ValueError, RecursionError:
        return None
