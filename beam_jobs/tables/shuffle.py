"""The second pass: typed rows, cut into pieces by the bucket that a hash gives each row.

A bucket is small enough to be mixed in memory. With many buckets, a worker's rows would be cut
into tiny pieces. So a large table is shuffled twice, each time into the square root as many.
"""

import collections
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.dataset.rejected import Rejected, RejectedPart, save_part
from beam_jobs.tables import hashing
from beam_jobs.tables.convert import convert
from beam_jobs.tables.ignored import read_ignored
from beam_jobs.tables.plan import GROUP_NUMBER, Plan
from beam_jobs.tables.sources.block import Block
from beam_jobs.tables.sources.table import Part, Source, map_blocks
from beam_jobs.tables.splits import UNKNOWN

HELD_BYTES = 32 << 20
ONE_ROUND_BYTES = 4 << 30
# The first columns of a shuffled row. The schema's columns follow.
EXTRAS = {
    "order": pa.uint64(),  # A hash of the row's place in the input.
    "content": pa.uint64(),  # A hash of what it holds.
    "line": pa.int64(),
    "file": pa.int32(),
    "split": pa.int8(),
}

Piece = tuple[int, bytes]  # A key, and some rows in Arrow's stream format.


class _Typed(NamedTuple):
    """The usable rows of a block."""

    values: dict[str, pa.Array]
    lines: np.ndarray
    own: np.ndarray  # The user's split of each.
    content: np.ndarray
    rejected: list[RejectedPart]


def rounds(input_bytes: int) -> int:
    return 1 if input_bytes <= ONE_ROUND_BYTES else 2


def read_pieces(
    parts: Sequence[Part], plan: Plan, scratch: str, threads: int, rounds: int
) -> Iterator[Piece | RejectedPart]:
    held: list[pa.RecordBatch] = []
    size = 0
    rows_before = {part.place: 0 for part in parts}
    read_files = np.sort(list(plan.files))  # A file that is not read must not change the order.
    work = functools.partial(_type_block, plan=plan, scratch=scratch)
    for part, typed in map_blocks(work, parts, threads):
        yield from typed.rejected
        # Counting rows, not lines, gives the same order with or without titles and blank lines.
        place = int(np.searchsorted(read_files, part.source.index)), part.span.number
        order = hashing.hash_places(place, rows_before[part.place] + np.arange(len(typed.own)))
        rows_before[part.place] += len(order)
        ranks = plan.splitter.ranks(typed.values, typed.content if plan.identity else order)
        file = np.full(len(order), part.source.index, np.int32)
        extras = order, typed.content, typed.lines, file, plan.splitter.assign(typed.own, ranks)
        stored = [typed.values[column.name] for column in plan.schema.columns]
        held.append(pa.record_batch([*map(pa.array, extras), *stored], _arrow_schema(plan)))
        size += held[-1].get_total_buffer_size()
        if size > HELD_BYTES:
            yield from _cut(pa.concat_batches(held), plan, coarse=rounds > 1)
            held, size = [], 0
    if held:
        yield from _cut(pa.concat_batches(held), plan, coarse=rounds > 1)


def refine(group: tuple[int, Iterable[bytes]], plan: Plan) -> Iterator[Piece]:
    return _cut(join(group[1], plan), plan, coarse=False)


def join(pieces: Iterable[bytes], plan: Plan) -> pa.RecordBatch:
    schema = _arrow_schema(plan)
    return pa.concat_batches([pa.ipc.read_record_batch(piece, schema) for piece in pieces])


def _arrow_schema(plan: Plan) -> pa.Schema:
    own = [(str(index), column.dtype) for index, column in enumerate(plan.schema.columns)]
    return pa.schema([*EXTRAS.items(), *own])


def _type_block(part: Part, block: Block, plan: Plan, scratch: str) -> tuple[Part, _Typed]:
    source, schema, lines = part.source, plan.schema, block.lines
    columns = [column for column in schema.columns if column.excluded != GROUP_NUMBER]
    # An int64 column may be missing only in rows that an earlier column has had rejected.
    columns.sort(key=lambda column: (column.name != schema.target, column.dtype == "int64"))
    values = convert(block, source.places, columns, schema, plan.decimals[source.index])
    values |= read_ignored(block, source.places, plan.ignored)
    own = plan.splitter.own_splits(values, np.full(len(lines), source.index))
    block.reject(own == UNKNOWN, f"is in no known split by its {plan.splitter.named_by}")
    rejected = list(_save_rejected(source, block, scratch))
    if block.errors:
        usable = block.usable()
        values, lines, own = (
            {n: v.filter(usable) for n, v in values.items()},
            lines[usable],
            own[usable],
        )
    if len(columns) < len(schema.columns):
        numbers = hashing.hash_rows(values, [plan.groups], {}) >> 12
        values[schema.split.groups] = pa.array(numbers.astype(np.int64))
    names = plan.identity or [column.name for column in columns if not column.excluded]
    return part, _Typed(values, lines, own, hashing.hash_content(values, names, schema), rejected)


def _save_rejected(source: Source, block: Block, scratch: str) -> Iterator[RejectedPart]:
    topics = collections.defaultdict(list)
    for row, reason in sorted(block.errors.items()):
        item = Rejected(source.name, int(block.lines[row]), reason)
        topics[reason if row in block.harmless else ""].append(item)
    for topic, items in topics.items():
        position = source.index, items[0].line or 0
        yield save_part(scratch, position, items, harmless=bool(topic))._replace(topic=topic)


def _cut(rows: pa.RecordBatch, plan: Plan, coarse: bool) -> Iterator[Piece]:
    if not len(rows):
        return
    # Copies need only meet when they may lie in different splits of the user's.
    keys = (
        rows["content" if plan.identity and plan.splitter.own else "order"].to_numpy()
        % plan.buckets
    )
    if coarse:
        # A run of buckets has as many keys, of which these rows use one. So no key is large.
        run = math.isqrt(plan.buckets)
        keys = keys - keys % run + rows["order"][0].as_py() % run
    keys = keys.astype(np.min_scalar_type(2 * plan.buckets))
    ends = np.cumsum(np.bincount(keys))
    for key, members in enumerate(np.split(np.argsort(keys, kind="stable"), ends[:-1])):
        if len(members):
            yield key, rows.take(members).serialize().to_pybytes()
