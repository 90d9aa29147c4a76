"""The last pass: a bucket's rows are split, mixed, described and written as shards."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common import progress
from beam_jobs.dataset.rejected import Rejected, RejectedPart, save_part
from beam_jobs.dataset.shards import Shard, write_shard
from beam_jobs.dataset.splits import SHARES, SPLITS
from beam_jobs.tables import hashing
from beam_jobs.tables.encode import encode_records
from beam_jobs.tables.plan import Plan
from beam_jobs.tables.shuffle import EXTRAS, join
from beam_jobs.tables.statistics import Tallies, tally_column

_ENCODED_BYTES = 2 << 20
_TRAIN, _LEFT_OUT = 0, -1


@dataclasses.dataclass
class Stored:
    shards: list[Shard]
    rejected: list[RejectedPart]  # Training rows that a split of the user's holds too.
    tallies: Tallies


def store_bucket(group: tuple[int, Iterable[bytes]], plan: Plan, scratch: str) -> Stored:
    bucket, rows = group[0], join(group[1], plan)
    order, content, lines, files = (rows[name].to_numpy() for name in EXTRAS)
    own = np.full(max(plan.files) + 1, _TRAIN)
    for index, (_, split) in plan.files.items():
        own[index] = SPLITS.index(split) if split in plan.own_splits else _TRAIN
    splits = own[files]
    stored = Stored([], [], {})
    if plan.identity and plan.own_splits:
        shared = []
        for index in sorted(map(SPLITS.index, plan.own_splits), reverse=True):
            held_out = pc.is_in(rows["content"], pa.array(content[splits == index]))
            twins = np.flatnonzero((splits == _TRAIN) & held_out.to_numpy(zero_copy_only=False))
            splits[twins] = _LEFT_OUT
            reason = f"is also in the {SPLITS[index]} split"
            places = zip(files[twins].tolist(), lines[twins].tolist(), strict=True)
            shared += [Rejected(plan.files[file][0], line, reason) for file, line in places]
        if shared:
            stored.rejected.append(save_part(scratch, (bucket,), sorted(shared), harmless=True))
    _carve(splits, hashing.as_share(hashing.mix(content if plan.identity else order)), plan)

    mixed = np.argsort(order)
    splits = splits[mixed]
    for index, split in enumerate(SPLITS):
        if len(members := mixed[splits == index]):
            taken = rows.select(range(len(EXTRAS), rows.num_columns)).take(members)
            named = taken.rename_columns([column.name for column in plan.schema.columns])
            stored.shards.append(write_shard(scratch, split, bucket, _records(named)))
            for column, values in zip(plan.schema.columns, named.columns, strict=True):
                stored.tallies[split, column.name] = tally_column(values, column, plan, bucket)
    progress.advance(plan.input_bytes // plan.buckets)
    return stored


def _carve(splits: np.ndarray, shares: np.ndarray, plan: Plan) -> None:
    """Moves rows from train to the splits that the files do not bring."""
    wanted = [split for split in ("test", "validation") if split not in plan.own_splits]
    whole = sum(SHARES[split] for split in ("train", *wanted))
    limit = 0.0
    for split in wanted:
        limit += SHARES[split] / whole
        groups = np.unique(shares[splits == _TRAIN]) if plan.buckets == 1 else ()
        cut = limit
        if len(groups):  # In a handful of rows, luck must leave neither side empty.
            spare = len(groups) - (len(wanted) - wanted.index(split))
            taken = max(min(max(int(np.searchsorted(groups, limit)), 1), spare), 0)
            cut = groups[taken]
        splits[(splits == _TRAIN) & (shares < cut)] = SPLITS.index(split)


def _records(rows: pa.RecordBatch) -> Iterator[tuple[bytes, int]]:
    names = rows.schema.names
    row_size = rows.nbytes // len(rows) + sum(len(name) + 12 for name in names)
    # Wide rows come in larger blocks, as each block costs some time for every column.
    step = max(_ENCODED_BYTES, 8192 * len(names)) // row_size + 1
    for start in range(0, len(rows), step):
        block = rows.slice(start, step)
        yield encode_records(dict(zip(names, block.columns, strict=True))), len(block)
