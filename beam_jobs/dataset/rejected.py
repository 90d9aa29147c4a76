"""Input that was not stored."""

from collections.abc import Iterable
from typing import NamedTuple

from beam_jobs.dataset.csv_writer import write_csv
from beam_jobs.dataset.files import open_file

FILE_NAME = "rejected.csv"
MAX_SHARE = 0.05
ALWAYS_TOLERATED = 10


class Rejected(NamedTuple):
    path: str
    line: int | None  # None for a whole file.
    reason: str

    def __str__(self) -> str:
        return f"{self.path}{f', line {self.line}' if self.line else ''}: {self.reason}"


def too_many(unusable: int, total: int) -> bool:
    return unusable > ALWAYS_TOLERATED and unusable > MAX_SHARE * total


def is_ours(path: str) -> bool:
    """The name is not enough: people keep a rejected.csv of their own beside an accepted.csv."""
    if not path.endswith(f"/{FILE_NAME}"):
        return False
    header = ",".join(Rejected._fields).encode()
    with open_file(path) as file:
        return file.read(len(header)) == header


def write_rejected(folder: str, rejected: Iterable[Rejected]) -> int:
    return write_csv(f"{folder}/{FILE_NAME}", Rejected._fields, rejected)
