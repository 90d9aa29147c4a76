"""Parquet files. A row's line is its number, from 1."""

import contextlib
import itertools
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources.block import (
    CELL_BYTES,
    Block,
    Chunk,
    Span,
    from_arrow,
    rows_per_chunk,
)
from beam_jobs.tables.sources.layout import Layout, unique_names
from beam_jobs.tables.sources.streams import open_bytes

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BATCH_BYTES = 32 << 20


def find_layout(path: str, options: ReadOptions, expected: Sequence[str]) -> Layout:
    with _opened(path) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
    empty = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)
    # pandas stores a shuffled or filtered frame's row numbers, which nobody means as a column.
    keys = tuple(name for name, _ in flattened(empty) if not name.startswith("__index_level_"))
    names = unique_names([*keys, *_partition(path, keys)])
    size = count * len(names) * CELL_BYTES
    return Layout(path, "parquet", names, len(names), keys=keys, size=size)


def row_size(layout: Layout) -> int:
    """Spans count bytes as if the rows were text of this length."""
    return CELL_BYTES * layout.width


def cuts(layout: Layout, span_bytes: int) -> list[int]:
    """The first row of each run of row groups that fills a span."""
    with _opened(layout.path) as file:
        starts = _group_starts(file)[:-1]
    found = [0]
    for start in starts:
        if (start - found[-1]) * row_size(layout) >= span_bytes:
            found.append(start)
    return found


def chunks(layout: Layout, span: Span) -> Iterator[Chunk]:
    size = row_size(layout)
    total = layout.size // size
    row, end = span.start // size, total if span.end is None else span.end // size
    for batch in _batches(layout, row, end):
        yield Chunk(batch, row + 1, len(batch), len(batch) * size, row + len(batch) == total)
        row += len(batch)


def parse(chunk: Chunk, layout: Layout, keep_empty: bool) -> Block:
    keys = set(layout.keys)
    cells = [from_arrow(column) for name, column in flattened(chunk.data) if name in keys]
    cells += [
        pa.repeat(cell, chunk.lines) for cell in _partition(layout.path, layout.keys).values()
    ]
    return Block(cells, chunk.line + np.arange(chunk.lines), {})


def flattened(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
    """A field `b` of a nested column `a` is the column `a.b`."""

    def flatten(pairs: Iterable[tuple[str, pa.Array]]) -> Iterator[tuple[str, pa.Array]]:
        for name, column in pairs:
            if pa.types.is_struct(column.type):
                names = (f"{name}.{field.name}" for field in column.type)
                yield from flatten(zip(names, column.flatten(), strict=True))
            else:
                yield name, column

    return flatten(zip(batch.schema.names, batch.columns, strict=True))


def _partition(path: str, keys: Sequence[str]) -> dict[str, str]:
    """Spark and pandas keep some columns in the names of folders, such as year=2024."""
    folders = itertools.takewhile(lambda name: "=" in name, reversed(path.split("/")[:-1]))
    pairs = (map(urllib.parse.unquote, name.split("=", 1)) for name in reversed(list(folders)))
    return {key: value.replace(_NO_PARTITION, "") for key, value in pairs if key not in keys}


def _batches(layout: Layout, start: int, end: int) -> Iterator[pa.RecordBatch]:
    step = rows_per_chunk(end - start, layout.width)
    # Without a buffer for each column, Arrow holds a whole row group. A bucket wants long reads.
    with _opened(layout.path, min(1 << 20, _BATCH_BYTES // layout.width)) as file:
        starts = _group_starts(file)
        groups = [group for group, row in enumerate(starts[:-1]) if start <= row < end]
        # Cells may be long texts, or whole images.
        held = sum(file.metadata.row_group(group).total_byte_size for group in groups)
        step = min(step, 1 + _BATCH_BYTES * (end - start) // max(held, 1))
        if groups:
            yield from file.iter_batches(step, groups, use_threads=False)


def _group_starts(file: Any) -> list[int]:
    sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
    return [0, *itertools.accumulate(sizes)]


@contextlib.contextmanager
def _opened(path: str, buffer_size: int = 0) -> Iterator[Any]:
    import pyarrow.parquet

    with open_bytes(path) as stream:
        try:
            yield pyarrow.parquet.ParquetFile(
                stream, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise UserError(f"{path} is a damaged or incomplete Parquet file: {error}") from error
