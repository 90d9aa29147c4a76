"""Input that was not stored. Workers save it in parts, and the driver streams those to one list."""

import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

from beam_jobs.common import files

FILE_NAME = "rejected.csv"
MAX_SHARE = 0.05
ALWAYS_TOLERATED = 10


class Rejected(NamedTuple):
    path: str
    line: int | None  # None for a whole file.
    reason: str

    def __str__(self) -> str:
        return f"{self.path}{f', line {self.line}' if self.line else ''}: {self.reason}"


class RejectedPart(NamedTuple):
    """A scratch file of items that were left out."""

    harmless: bool  # Such as clutter or a copy. Only the others count towards `too_many`.
    position: tuple[int, ...]  # Orders the parts in the list.
    path: str
    items: int
    topic: str = ""  # What its items have in common, if the summary should count them apart.


def too_many(unusable: int, total: int) -> bool:
    return unusable > ALWAYS_TOLERATED and unusable > MAX_SHARE * total


def save_part(
    scratch: str, position: tuple[int, ...], items: Sequence[Rejected], *, harmless: bool
) -> RejectedPart:
    path = f"{scratch}/rejected-{uuid.uuid4().hex}"
    files.write_bytes(path, json.dumps(items).encode())
    return RejectedPart(harmless, position, path, len(items))


def load_parts(parts: Iterable[RejectedPart]) -> Iterator[Rejected]:
    """The unusable items first."""
    for part in sorted(parts):
        yield from map(Rejected._make, json.loads(files.read_bytes(part.path)))


def write_list(file: IO[bytes], parts: Iterable[RejectedPart]) -> int:
    from beam_jobs.common.csv_writer import write_rows  # Arrow is slow to import.

    return write_rows(file, Rejected._fields, load_parts(parts))


def is_list(path: str) -> bool:
    """The name is not enough: people keep a rejected.csv of their own beside an accepted.csv."""
    if not path.rpartition("/")[2].startswith("rejected"):
        return False
    with files.open_file(path) as file:
        return file.readline(100).strip() == ",".join(Rejected._fields).encode()
