"""Joins shrunk photos with their places, and writes them as tf.Examples."""

import collections
import io
import math
from collections.abc import Iterable
from typing import NamedTuple

from PIL import Image

from beam_jobs.dataset import protobuf
from beam_jobs.dataset.shards import Shard, frame, write_shard
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images import history
from beam_jobs.images.shrink import Shrunk

_FEWEST_SHARDS = 4
_BUCKET_PIXELS = 2048 * 256**2  # About 32 MB of JPEGs.
_THUMBNAIL = 128


class Record(NamedTuple):
    photo: Shrunk
    label: int
    group: int
    related: int
    split: str  # Empty for a photo that is left out.
    pictured: bool  # In the report.


class Piece(NamedTuple):
    """Some of a bucket's photos: either their pixels, by `Shrunk.key`, or their places."""

    jpegs: dict[bytes, bytes]
    records: list[Record]


class Picture(NamedTuple):
    jpeg: bytes
    split: str


class Written(NamedTuple):
    bucket: int
    history: str  # A part of splits.json, or empty.
    pictures: dict[bytes, Picture]


def bucket_count(photos: int, max_side: int) -> int:
    return max(1, math.ceil(photos * min(max_side, 1024) ** 2 / _BUCKET_PIXELS))


def in_buckets(
    buckets: int, jpegs: Iterable[tuple[bytes, bytes]] = (), records: Iterable[Record] = ()
) -> Iterable[tuple[int, Piece]]:
    """Keys are as good as random, so buckets are of a size, and mix classes and copies."""
    pieces: dict[int, Piece] = collections.defaultdict(lambda: Piece({}, []))
    for key, jpeg in jpegs:
        pieces[int.from_bytes(key[4:8]) % buckets].jpegs[key] = jpeg
    for record in records:
        pieces[int.from_bytes(record.photo.key[4:8]) % buckets].records.append(record)
    return pieces.items()


def write_bucket(
    bucket: int, pieces: Iterable[Piece], buckets: int, scratch: str
) -> tuple[list[Shard], Written]:
    jpegs, records = {}, []
    for piece in pieces:
        jpegs.update(piece.jpegs)
        records += piece.records
    records.sort(key=lambda record: record.photo.key)
    shards, count = [], math.ceil(_FEWEST_SHARDS / buckets)
    for split in SPLITS:
        own = [record for record in records if record.split == split]
        for place in range(min(count, len(own))):
            blocks = ((frame(_example(r, jpegs[r.photo.key])), 1) for r in own[place::count])
            shards.append(write_shard(scratch, split, bucket * count + place, blocks))
    rows = [history.Row(r.photo.path, r.photo.digest, r.split) for r in records if r.split]
    pictures = {
        record.photo.key: Picture(_thumbnail(jpegs[record.photo.key]), record.split)
        for record in records
        if record.pictured
    }
    return shards, Written(bucket, history.save_part(scratch, rows) if rows else "", pictures)


def _thumbnail(jpeg: bytes) -> bytes:
    photo = Image.open(io.BytesIO(jpeg))
    photo.thumbnail((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR, reducing_gap=1)
    output = io.BytesIO()
    photo.save(output, "JPEG")
    return output.getvalue()


def _example(record: Record, jpeg: bytes) -> bytes:
    return protobuf.example(
        {
            "group": record.group,
            "image": jpeg,
            "label": record.label,
            "path": record.photo.path.encode(errors="backslashreplace"),
            "related": record.related,
        }
    )
