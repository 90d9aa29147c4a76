"""From a listing to shrunk photos and their sketches, a batch at a time."""

import collections
import hashlib
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from beam_jobs.common import files, progress
from beam_jobs.dataset.rejected import Rejected, RejectedPart, save_part
from beam_jobs.images import decode
from beam_jobs.images.copies import sketch
from beam_jobs.images.discover import Photo, is_companion
from beam_jobs.images.discover.listing import LeftOut

# A class, and which stretch of it. Only a class of over `LARGEST_PART` photos has several.
Part = tuple[str, int]

LARGEST_PART = 100_000
_END_OF_JPEG = b"\xff\xd9"
_BATCH_PHOTOS = 64
_BATCH_BYTES = 4 * 2**20
_REJECTS_AT_ONCE = 10_000
_one_reader = threading.Lock()


class Batch(NamedTuple):
    position: int
    photos: list[tuple[Part, Photo]]


class Listed(NamedTuple):
    """What the listing came to."""

    items: int
    unlabelled: int
    examples: list[str]  # Of the unlabelled.


class Shrunk(NamedTuple):
    """All but the pixels of a photo that could be read."""

    key: bytes
    part: Part
    path: str
    line: int | None
    split: str | None  # The user's own.
    group: str
    digest: str  # Of the stored JPEG.
    pixels: tuple[int, int]  # In the input file.


class Sketched(NamedTuple):
    photos: list[Shrunk]
    sketches: np.ndarray


class Result(NamedTuple):
    sketched: Sketched
    jpegs: list[bytes]
    rejected: list[RejectedPart]


def digest_of(jpeg: bytes) -> str:
    return hashlib.sha256(jpeg).hexdigest()[:32]


def batches(
    listing: Iterable[Photo | LeftOut], scratch: str
) -> Iterator[Batch | RejectedPart | Listed]:
    """Pieces of work of about equal cost, what is left out, and last the count."""
    counts: collections.Counter[str] = collections.Counter()
    photos: list[tuple[Part, Photo]] = []
    left_out: list[LeftOut] = []
    examples: list[str] = []
    items = size = unlabelled = 0
    for items, each in enumerate(listing, 1):
        if isinstance(each, LeftOut):
            left_out.append(each)
            unlabelled += each.is_unlabelled
            if each.is_unlabelled and len(examples) < 3:
                examples.append(each.item.path)
        else:
            photos.append(((each.label, counts[each.label] // LARGEST_PART), each))
            counts[each.label] += 1
            size += each.size
        if photos and _is_full(len(photos), size, photos[0][1]):
            yield Batch(items, photos)
            photos, size = [], 0
        if len(left_out) == _REJECTS_AT_ONCE:
            yield from _saved(left_out, scratch, (1, items))
            left_out = []
    if photos:
        yield Batch(items, photos)
    yield from _saved(left_out, scratch, (1, items + 1))
    yield Listed(items, unlabelled, examples)


def shrink(batch: Batch, scratch: str, max_side: int, bits: int = 8) -> Result:
    readable, thumbnails, left_out = [], [], []
    # Pillow releases the GIL while it encodes to a real file, but not to memory.
    with tempfile.TemporaryFile(buffering=0) as spool:
        for (part, photo), content in zip(batch.photos, _contents(batch), strict=True):
            try:
                if isinstance(content, decode.UnreadablePhoto):
                    raise content
                small, pixels = decode.decode(content, max_side, bits)
            except decode.UnreadablePhoto as error:
                other_kind = str(error) in (decode.NOT_A_PHOTO, decode.EMPTY)
                item = Rejected(photo.path, photo.line, str(error))
                left_out.append(LeftOut(item, other_kind and is_companion(photo.path)))
                continue
            start = spool.tell()
            decode.encode(small, spool)
            readable.append((part, photo, pixels, slice(start, spool.tell())))
            thumbnails.append(sketch.thumbnail(small, pixels))
        spool.seek(0)
        encoded = spool.read()
    jpegs = [encoded[span] for *_, span in readable]
    if not all(jpeg.endswith(_END_OF_JPEG) for jpeg in jpegs):  # Pillow misses a short write.
        raise OSError(f"No space is left in {tempfile.gettempdir()}.")
    photos = [
        Shrunk(own.key, part, own.path, own.line, own.split, own.group, digest_of(jpeg), pixels)
        for (part, own, pixels, _), jpeg in zip(readable, jpegs, strict=True)
    ]
    progress.advance(sum(not is_companion(photo.path) for _, photo in batch.photos))
    rejected = list(_saved(left_out, scratch, (2, batch.position)))
    return Result(Sketched(photos, sketch.sketch(thumbnails)), jpegs, rejected)


def _in_remote_zip(photo: Photo) -> bool:
    return photo.member is not None and files.is_remote(photo.file.name)


def _is_full(count: int, size: int, first: Photo) -> bool:
    # Each jump in a bucket's file downloads a megabyte, so there small photos go in long batches.
    return size >= _BATCH_BYTES or count >= _BATCH_PHOTOS * (8 if _in_remote_zip(first) else 1)


def _contents(batch: Batch) -> Iterable[bytes | decode.UnreadablePhoto]:
    def read(photo: Photo) -> bytes | decode.UnreadablePhoto:
        try:
            return photo.read()
        except decode.UnreadablePhoto as error:
            return error

    contents = (read(photo) for _, photo in batch.photos)
    if not _in_remote_zip(batch.photos[0][1]):
        return contents
    with _one_reader:  # Threads share the zip, and would make it jump at every photo.
        return list(contents)


def _saved(
    left_out: list[LeftOut], scratch: str, position: tuple[int, int]
) -> Iterator[RejectedPart]:
    for harmless in (False, True):
        if items := [each.item for each in left_out if each.harmless == harmless]:
            yield save_part(scratch, position, items, harmless=harmless)
