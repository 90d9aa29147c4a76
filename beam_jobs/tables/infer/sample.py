"""A random sample of typed rows, in the input's order. Roles and splits are judged on it."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Collection
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables.hashing import hash_rows
from beam_jobs.tables.schema import Schema


@dataclasses.dataclass(frozen=True)
class Sample:
    schema: Schema
    values: dict[str, pa.Array]  # Stored columns as they are stored, and ignored ones as text.
    files: np.ndarray
    lines: np.ndarray
    share: float  # Of all the rows. A small table is sampled whole.

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def target(self) -> pa.Array:
        return self.values[self.schema.target]

    @property
    def candidates(self) -> list[str]:
        """Every column but the target."""
        return [name for name in self.values if name != self.schema.target]

    @functools.cached_property
    def same_file(self) -> np.ndarray:
        """For each row but the first, whether it lies in the file of the row before."""
        return np.diff(self.files) == 0

    def take(self, rows: np.ndarray) -> Self:
        values = {name: column.take(rows) for name, column in self.values.items()}
        return dataclasses.replace(
            self, values=values, files=self.files[rows], lines=self.lines[rows]
        )

    def distinct(self, apart_from: Collection[str] = ()) -> Self:
        """The first of each set of rows that are equal, but perhaps in these columns."""
        names = [name for name in self.values if name not in apart_from]
        first = np.unique(hash_rows(self.values, names, {}), return_index=True)[1]
        return self if len(first) == len(self) else self.take(np.sort(first))


def is_present(values: pa.Array) -> np.ndarray:
    if pa.types.is_string(values.type):
        return pc.binary_length(values).to_numpy() > 0
    return ~np.isnan(values.to_numpy())


def codes(values: pa.Array) -> np.ndarray:
    """A number from zero for each different value. For a column of numbers, they keep its order."""
    if pa.types.is_string(values.type):
        return values.dictionary_encode().indices.to_numpy().astype(np.int64)
    return np.unique(values.to_numpy(), return_inverse=True)[1]


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The `codes` of pairs of codes."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def equal_pairs(numbers: np.ndarray) -> int:
    """How many pairs of rows have the same code."""
    counts = np.bincount(numbers)
    return int(counts @ (counts - 1)) // 2


def agreement(numbers: np.ndarray) -> float:
    """The chance that two rows have the same code."""
    return 2 * equal_pairs(numbers) / max(1, len(numbers) * (len(numbers) - 1))


def whole_numbers(values: pa.Array) -> np.ndarray | None:
    """As float64, if it is a column of whole numbers with few missing. Those are NaN."""
    if pa.types.is_string(values.type):
        return None
    numbers = values.to_numpy().astype(np.float64)
    present = numbers[~np.isnan(numbers)]
    return numbers if len(present) > 0.9 * len(numbers) and not (present % 1).any() else None


def words(name: str) -> str:
    """A column's name as plain lower-case words: "PatientNº_2" gives "patient no 2"."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", plain))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
