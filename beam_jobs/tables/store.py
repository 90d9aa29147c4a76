"""The last pass: a bucket's rows are split, mixed, described and written as shards."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common import progress
from beam_jobs.dataset.rejected import Rejected, RejectedPart, save_part
from beam_jobs.dataset.shards import Shard, write_shard
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.tables.encode import encode_records
from beam_jobs.tables.plan import Plan
from beam_jobs.tables.shuffle import EXTRAS, join
from beam_jobs.tables.splits import SPARE, TRAIN, VALIDATION
from beam_jobs.tables.statistics import Tally, tally_column

_ENCODED_BYTES = 2 << 20
_LEFT_OUT = -1


@dataclasses.dataclass
class Stored:
    shards: list[Shard]
    rejected: list[RejectedPart]  # Rows that another split of the user's holds too.
    tallies: dict[tuple[str, int], Tally]  # By split and column number.


def store_bucket(group: tuple[int, Iterable[bytes]], plan: Plan, scratch: str) -> Stored:
    bucket, rows = group[0], join(group[1], plan)
    order, content, lines, files, splits = (rows[name].to_numpy() for name in EXTRAS)
    splits, twins = _without_twins(splits, content, plan)
    stored = Stored([], [], {})
    if len(left_out := np.flatnonzero(splits == _LEFT_OUT)):
        places = zip(
            files[left_out].tolist(), lines[left_out].tolist(), twins[left_out], strict=True
        )
        items = [
            Rejected(plan.files[file], line, f"is also in the {SPLITS[twin]} split")
            for file, line, twin in places
        ]
        stored.rejected.append(
            save_part(scratch, (len(plan.files), bucket), sorted(items), harmless=True)
        )

    mixed = np.argsort(order)
    splits = splits[mixed]
    for index, split in enumerate(SPLITS):
        if len(members := mixed[splits == index]):
            taken = rows.select(range(len(EXTRAS), rows.num_columns)).take(members)
            named = taken.rename_columns([column.name for column in plan.schema.columns])
            stored.shards.append(write_shard(scratch, split, bucket, _records(named)))
            for number, column in enumerate(plan.schema.columns):
                stored.tallies[split, number] = tally_column(named[number], column, plan, bucket)
    progress.advance(plan.input_bytes // plan.buckets)
    return stored


def _without_twins(
    splits: np.ndarray, content: np.ndarray, plan: Plan
) -> tuple[np.ndarray, np.ndarray]:
    """Leaves out a row that a later split of the user's holds too. Also gives that split."""
    splits, twins = splits.copy(), np.zeros_like(splits)
    own = sorted(map(SPLITS.index, plan.splitter.own), reverse=True)
    had_validation = VALIDATION in own and VALIDATION in splits
    for place, split in enumerate(own):
        others = ~np.isin(splits, [*own[: place + 1], _LEFT_OUT])
        if not plan.identity:  # Equal rows are then chance, unless a whole split is given twice.
            others &= splits == VALIDATION
            others &= np.array_equal(np.sort(content[others]), np.sort(content[splits == split]))
        held = pc.is_in(pa.array(content), pa.array(content[splits == split]))
        found = others & held.to_numpy(zero_copy_only=False)
        splits[found], twins[found] = _LEFT_OUT, split
    splits[splits == SPARE] = VALIDATION if had_validation and VALIDATION not in splits else TRAIN
    return splits, twins


def _records(rows: pa.RecordBatch) -> Iterator[tuple[bytes, int]]:
    names = rows.schema.names
    row_size = rows.nbytes // len(rows) + sum(len(name) + 12 for name in names)
    # Wide rows come in larger blocks, as each block costs some time for every column.
    step = max(_ENCODED_BYTES, 8192 * len(names)) // row_size + 1
    for start in range(0, len(rows), step):
        block = rows.slice(start, step)
        yield encode_records(dict(zip(names, block.columns, strict=True))), len(block)
