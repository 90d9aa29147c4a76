"""Dealing photos into shards, and writing them as tf.Examples."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beam_jobs.dataset.shards import Shard, frame, write_shard
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images.packs import Packed, read_jpegs
from beam_jobs.images.splits import Group

_FEWEST_SHARDS = 4
_SHARD_BYTES = 32 * 2**20


class Record(NamedTuple):
    photo: Packed
    label: int
    group: int


class ShardPlan(NamedTuple):
    split: str
    position: int
    records: list[Record]


def plan_shards(groups: Sequence[Group], labels: Sequence[str]) -> Iterator[ShardPlan]:
    """Shards of equal length, in an order that mixes classes and keeps copies apart."""
    index = {label: at for at, label in enumerate(labels)}
    for split in SPLITS:
        records = [
            (_scramble(photo.digest, rank), Record(photo, index[photo.label], number))
            for number, group in enumerate(groups)
            if group.split == split
            for rank, photo in enumerate(group.photos)
        ]
        mixed = [record for _, record in sorted(records, key=lambda pair: pair[0])]
        size = sum(record.photo.length for record in mixed)
        count = min(len(mixed), max(_FEWEST_SHARDS, math.ceil(size / _SHARD_BYTES)))
        for position in range(count):
            yield ShardPlan(split, position, mixed[position::count])


def write_records(plan: ShardPlan, scratch: str) -> Shard:
    jpegs = read_jpegs([record.photo for record in plan.records])
    blocks = ((frame(_example(*pair)), 1) for pair in zip(plan.records, jpegs, strict=True))
    return write_shard(scratch, plan.split, plan.position, blocks)


def _scramble(digest: str, rank: int) -> bytes:
    return hashlib.sha256(f"{digest}{rank}".encode()).digest()


def _example(record: Record, jpeg: bytes) -> bytes:
    """Protocol buffer wire format. The generated classes come only with TensorFlow or TFDS."""
    features = {
        b"group": _field(3, _field(1, _varint(record.group))),
        b"image": _field(1, _field(1, jpeg)),
        b"label": _field(3, _field(1, _varint(record.label))),
        b"path": _field(1, _field(1, record.photo.path.encode(errors="backslashreplace"))),
        b"related": _field(3, _field(1, _varint(record.group))),
    }
    entries = (_field(1, _field(1, name) + _field(2, value)) for name, value in features.items())
    return _field(1, b"".join(entries))


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    if value < 128:
        return bytes((value,))
    return bytes((value & 127 | 128,)) + _varint(value >> 7)
