"""Shrunk photos wait in scratch files, so that only their places pass through the pipeline."""

import hashlib
import itertools
import pickle
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_jobs.common import files, progress
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.images import decode
from beam_jobs.images.copies import sketch
from beam_jobs.images.discover import Photo

_END_OF_JPEG = b"\xff\xd9"
_BATCH_PHOTOS = 64
_BATCH_BYTES = 4 * 2**20


class Packed(NamedTuple):
    path: str
    line: int | None
    label: str
    split: str | None  # The user's own.
    digest: str  # Of the stored JPEG.
    pixels: tuple[int, int]  # In the input file.
    pack: str
    offset: int
    length: int


class Index(NamedTuple):
    photos: list[Packed]
    sketches: np.ndarray
    unreadable: list[Rejected]


def batches(photos: Sequence[Photo]) -> Iterator[list[Photo]]:
    """Pieces of work of about equal cost."""
    batch: list[Photo] = []
    size = 0
    for photo in photos:
        batch.append(photo)
        size += photo.size
        if len(batch) == _BATCH_PHOTOS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def write_pack(photos: Sequence[Photo], scratch: str, max_side: int) -> str:
    """Shrinks the photos into one file. Returns the path of its index."""
    pack = f"{scratch}/pack-{uuid.uuid4().hex}"
    readable, thumbnails, unreadable = [], [], []
    # Pillow releases the GIL while it encodes to a real file, but not to memory.
    with tempfile.TemporaryFile(buffering=0) as spool:
        for photo in photos:
            try:
                small, pixels = decode.decode(photo.read(), max_side)
            except decode.UnreadablePhoto as error:
                unreadable.append(Rejected(photo.path, photo.line, str(error)))
                continue
            start = spool.tell()
            decode.encode(small, spool)
            readable.append((photo, pixels, start, spool.tell()))
            thumbnails.append(sketch.thumbnail(small))
        spool.seek(0)
        content = spool.read()
    files.write_bytes(pack, content)
    packed = []
    for photo, pixels, start, end in readable:
        if not content.endswith(_END_OF_JPEG, start, end):  # Pillow does not notice a short write.
            raise OSError(f"No space is left in {tempfile.gettempdir()}.")
        digest = hashlib.sha256(content[start:end]).hexdigest()[:32]
        names = photo.path, photo.line, photo.label, photo.split
        packed.append(Packed(*names, digest, pixels, pack, start, end - start))
    index = Index(packed, sketch.sketch(thumbnails), unreadable)
    files.write_bytes(f"{pack}.index", pickle.dumps(index))
    progress.advance(len(photos))
    return f"{pack}.index"


def read_indexes(paths: Sequence[str]) -> Index:
    parts: list[Index] = [pickle.loads(files.read_bytes(path)) for path in paths]
    return Index(
        [photo for part in parts for photo in part.photos],
        np.concatenate([part.sketches for part in parts]),
        [item for part in parts for item in part.unreadable],
    )


def read_jpegs(photos: Sequence[Packed]) -> list[bytes]:
    """The stored bytes of each photo. Opens each pack once, and reads it forwards."""
    jpegs = [b""] * len(photos)
    order = sorted(range(len(photos)), key=lambda at: (photos[at].pack, photos[at].offset))
    for pack, members in itertools.groupby(order, lambda at: photos[at].pack):
        with files.open_file(pack) as file:
            for at in members:
                file.seek(photos[at].offset)
                jpegs[at] = file.read(photos[at].length)
                if len(jpegs[at]) != photos[at].length:
                    raise OSError(f"The scratch file {pack} was cut short.")
    return jpegs
