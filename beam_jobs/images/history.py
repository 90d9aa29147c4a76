"""splits.json: each photo's path, digest and split, so that a rebuild leaves it in that split."""

import collections
import itertools
import json
import posixpath
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images.decode import UnreadablePhoto, stored_jpeg
from beam_jobs.images.discover import Photo, is_companion
from beam_jobs.images.discover.listing import LeftOut
from beam_jobs.images.sampling import draw_sample
from beam_jobs.images.schema import PhotoSchema
from beam_jobs.images.shrink import Part, Shrunk, digest_of

FILE_NAME = "splits.json"
_ROWS_AT_ONCE = 10_000
_FOLLOWED, _MOST_DECODED = 16, 1000


class Row(NamedTuple):
    path: str
    digest: str
    split: str


class Remembered(NamedTuple):
    splits: dict[tuple[bool, str], str]  # (Whether it is a digest, a digest or a path) -> split.


class Asked(NamedTuple):
    photos: list[tuple[tuple[bool, str], Part, bytes]]


class Earlier(NamedTuple):
    """Earlier splits of some photos of a class, by (whether found by content, `Shrunk.key`)."""

    splits: dict[tuple[bool, bytes], str]


def save_part(scratch: str, rows: Sequence[Row]) -> str:
    path = f"{scratch}/history-{uuid.uuid4().hex}"
    files.write_bytes(
        path, ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows).encode()
    )
    return path


def join_parts(paths: Iterable[str]) -> Iterator[bytes]:
    """A JSON array with one row a line, so that it can be read in flat memory."""
    for index, path in enumerate(paths):
        yield (b",\n" if index else b"[\n") + files.read_bytes(path)
    yield b"\n]\n"


def read_rows(path: str) -> Iterator[Row]:
    with files.open_file(path) as file:
        try:
            first = file.readline()
            by_line = first.strip() == b"["
            for cells in _by_line(file) if by_line else json.loads(first + file.read()):
                row = Row(*cells)
                if not (isinstance(row.path + row.digest, str) and row.split in SPLITS):
                    raise ValueError(row)
                yield row
        except ValueError, TypeError, RecursionError:
            raise UserError(
                f"{path} is damaged, so the photos cannot keep their splits. Restore it, or "
                "delete it to choose them afresh."
            ) from None


def remembered(path: str, buckets: int) -> Iterator[tuple[int, Remembered]]:
    for rows in itertools.batched(read_rows(path), _ROWS_AT_ONCE, strict=False):
        pieces: dict[int, Remembered] = collections.defaultdict(lambda: Remembered({}))
        for row in rows:
            for name in _names(row):
                pieces[_bucket(name, buckets)].splits[name] = row.split
        yield from pieces.items()


def asked(photos: Iterable[Shrunk], buckets: int) -> Iterable[tuple[int, Asked]]:
    pieces: dict[int, Asked] = collections.defaultdict(lambda: Asked([]))
    for photo in photos:
        for name in _names(photo):
            pieces[_bucket(name, buckets)].photos.append((name, photo.part, photo.key))
    return pieces.items()


def answer(pieces: Iterable[Remembered | Asked]) -> Iterable[tuple[Part, Earlier]]:
    splits: dict[tuple[bool, str], str] = {}
    questions = []
    for piece in pieces:
        if isinstance(piece, Asked):
            questions += piece.photos
            continue
        for name, split in piece.splits.items():  # The pieces come in any order.
            splits[name] = min(split, splits.get(name, split), key=SPLITS.index)
    answers: dict[Part, Earlier] = collections.defaultdict(lambda: Earlier({}))
    for name, part, key in questions:
        if name in splits:
            answers[part].splits[name[0], key] = splits[name]
    return answers.items()


def share_kept(
    path: str, listing: Iterable[Photo | LeftOut], schema: PhotoSchema
) -> tuple[float, float]:
    """About how many of the stored photos the input still has, and how many of its own are stored.

    Only a sample is decoded. Content decides, since other photos often have the same names.
    """
    followed, stored = draw_sample(read_rows(path), _FOLLOWED)
    names = {posixpath.basename(row.path): row for row in followed}
    namesakes: dict[Row, list[Photo]] = {row: [] for row in followed}

    def noticed() -> Iterator[Photo]:
        for photo in listing:
            if isinstance(photo, Photo) and not is_companion(photo.path):
                if row := names.get(posixpath.basename(photo.path)):
                    namesakes[row] = sorted(
                        [*namesakes[row], photo], key=lambda p: p.path != row.path
                    )[:3]
                yield photo

    def digests(photos: Iterable[Photo]) -> list[str]:
        return list(ordered_map(lambda photo: _digest(photo, schema), photos, cores()))

    sample, found = draw_sample(noticed(), _MOST_DECODED)
    kept = sum(row.digest in digests(own) for row, own in namesakes.items()) / max(1, len(followed))
    if kept >= 0.75 or not (stored and found):
        return kept, min(1, kept * stored / max(1, found))
    # They may have been renamed. The more the input has grown, the more it takes to meet them.
    counts = collections.Counter(digests(sample[: 3 * _FOLLOWED * -(-found // stored)]))
    met = {row.digest for row in read_rows(path) if row.digest in counts}
    known = sum(counts[digest] for digest in met) / counts.total()
    return max(kept, min(1, known * found / stored)), known


def _by_line(lines: Iterable[bytes]) -> Iterator[list[str]]:
    for line in lines:
        if line.strip() == b"]":
            return
        yield json.loads(line.strip().removesuffix(b","))
    raise ValueError("It is cut short.")


def _names(photo: Row | Shrunk) -> list[tuple[bool, str]]:
    """Content survives a move, and a path survives a new --max_side."""
    return [(True, photo.digest), (False, photo.path)]


def _bucket(name: tuple[bool, str], buckets: int) -> int:
    return zlib.crc32(ascii(name).encode()) % buckets


def _digest(photo: Photo, schema: PhotoSchema) -> str:
    try:
        return digest_of(stored_jpeg(photo.read(), schema.max_side, schema.bits))
    except UnreadablePhoto:
        return ""
