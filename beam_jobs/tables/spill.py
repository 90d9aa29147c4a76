"""The second pass: typed rows go to scratch files, sorted into buckets by a hash.

This is the job's shuffle. Beam's would hold every row in the driver on a local run.
"""

import dataclasses
import functools
import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.dataset import files
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.tables import hashing
from beam_jobs.tables.convert import convert
from beam_jobs.tables.plan import Plan
from beam_jobs.tables.read import Block
from beam_jobs.tables.scan import scan
from beam_jobs.tables.sources import Source

SPILL_BYTES = 32 << 20
# The first columns of a spilled row. The schema's columns follow.
EXTRAS = ("order", "content", "line", "file")


class Rejects(NamedTuple):
    """A scratch file of rows that were left out."""

    position: tuple[int, int]
    path: str
    rows: int


@dataclasses.dataclass
class Spill:
    paths: list[str]  # Arrow files, with a batch for each bucket.
    rejects: list[Rejects]


def save_rejects(scratch: str, position: tuple[int, int], rejected: list[Rejected]) -> Rejects:
    path = f"{scratch}/rejects-{uuid.uuid4().hex}"
    files.write_bytes(path, json.dumps(rejected).encode())
    return Rejects(position, path, len(rejected))


def load_rejects(parts: Iterable[Rejects]) -> Iterator[Rejected]:
    for part in sorted(parts):
        yield from map(Rejected._make, json.loads(files.read_bytes(part.path)))


def spill_files(sources: Sequence[Source], plan: Plan, scratch: str, threads: int) -> Spill:
    spill = Spill([], [])
    held: list[pa.RecordBatch] = []
    size = 0
    rows_before = dict.fromkeys((source.index for source in sources), 0)
    work = functools.partial(_type_block, plan=plan, scratch=scratch)
    for source, columns, rejects in scan(sources, work, threads):
        spill.rejects += rejects
        # Counting rows, not lines, gives the same order with or without titles and blank lines.
        rows = rows_before[source.index] + np.arange(len(columns[0]))
        rows_before[source.index] += len(rows)
        order = hashing.hash_places(source.index, rows)
        names = [*EXTRAS, *map(str, range(len(plan.schema.columns)))]
        held.append(pa.record_batch([pa.array(order), *columns], names=names))
        size += held[-1].get_total_buffer_size()
        if size > SPILL_BYTES:
            spill.paths.append(_write(held, plan, scratch))
            held, size = [], 0
    if held:
        spill.paths.append(_write(held, plan, scratch))
    return spill


def read_bucket(bucket: int, spills: Iterable[Spill]) -> pa.RecordBatch:
    batches = []
    for path in (path for spill in spills for path in spill.paths):
        with files.open_file(path) as file:
            options = pa.ipc.IpcReadOptions(use_threads=False)
            batches.append(pa.ipc.open_file(file, options=options).get_batch(bucket))
    return pa.concat_batches(batches)


def _type_block(
    source: Source, block: Block, plan: Plan, scratch: str
) -> tuple[Source, list[pa.Array], list[Rejects]]:
    schema, lines = plan.schema, block.lines
    # An int64 column may be missing only in rows that an earlier column has had rejected.
    columns = sorted(schema.columns, key=lambda c: (c.name != schema.target, c.dtype == "int64"))
    values = convert(block, source.places, columns, schema, plan.decimals[source.index])
    rejects = []
    if block.errors:
        rejected = [
            Rejected(source.name, int(lines[r]), e) for r, e in sorted(block.errors.items())
        ]
        rejects.append(save_rejects(scratch, (source.index, int(lines[0])), rejected))
        usable = pa.array(block.usable())
        values, lines = {n: v.filter(usable) for n, v in values.items()}, lines[block.usable()]
    content = np.zeros(len(lines), np.uint64)
    if plan.identity:
        classes = {schema.target: pa.array(schema.class_names)} if schema.class_names else {}
        content = hashing.hash_rows(values, plan.identity, classes)
    extras = content, lines, np.full(len(lines), source.index, np.int32)
    return source, [*map(pa.array, extras), *(values[c.name] for c in schema.columns)], rejects


def _write(batches: list[pa.RecordBatch], plan: Plan, scratch: str) -> str:
    rows = pa.concat_batches(batches)
    # Copies need only meet when they may lie in different splits of the user's.
    key = "content" if plan.identity and plan.own_splits else "order"
    buckets = (rows[key].to_numpy() % plan.buckets).astype(np.min_scalar_type(plan.buckets))
    ends = np.cumsum(np.bincount(buckets, minlength=plan.buckets))
    path = f"{scratch}/spill-{uuid.uuid4().hex}"
    with files.open_file(path, "wb") as file, pa.ipc.new_file(file, rows.schema) as writer:
        for members in np.split(np.argsort(buckets, kind="stable"), ends[:-1]):
            writer.write_batch(rows.take(members))
    return path
