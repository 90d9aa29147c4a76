"""Input that was not stored."""

from collections.abc import Iterable
from typing import NamedTuple

from beam_jobs.dataset.csv_writer import write_csv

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


def write_rejected(folder: str, rejected: Iterable[Rejected]) -> int:
    return write_csv(f"{folder}/{FILE_NAME}", Rejected._fields, rejected)
