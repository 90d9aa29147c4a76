"""TFRecord files, written on workers without TensorFlow."""

import hashlib
import struct
import uuid
from collections.abc import Iterable
from typing import NamedTuple

import google_crc32c

from beam_jobs.common.files import create_file


class Shard(NamedTuple):
    """A finished file in the scratch folder. `Draft.publish` gives it its final name."""

    split: str
    position: int  # Orders the shards of a split. Gaps are fine.
    path: str
    records: int
    size: int
    digest: str


def frame(record: bytes) -> bytes:
    """A record as a TFRecord file holds it: length, checksum, content, checksum."""
    length = struct.pack("<Q", len(record))
    return b"".join((length, checksum(length), record, checksum(record)))


def write_shard(
    scratch: str, split: str, position: int, blocks: Iterable[tuple[bytes, int]]
) -> Shard:
    """Writes `blocks`, each some already framed records and how many they are."""
    # A name for each attempt, since a runner may try the same shard twice, even at once.
    path = f"{scratch}/shard-{uuid.uuid4().hex}"
    digest = hashlib.sha256()
    records = size = 0
    with create_file(path) as file:
        for block, count in blocks:
            file.write(block)
            digest.update(block)
            records += count
            size += len(block)
    return Shard(split, position, path, records, size, digest.hexdigest())


def checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
