"""The first pass: what every cell says of its column's type, and a sample of whole rows."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables import cells, dates, hashing
from beam_jobs.tables.cells import Marks
from beam_jobs.tables.schema import MAX_CLASSES
from beam_jobs.tables.sources.read import Block
from beam_jobs.tables.sources.table import Part, Table, map_blocks

SAMPLE_BYTES = 4 << 20  # Tables up to this size are "sampled" whole.
MAX_LABELS = 3 * MAX_CLASSES  # Leaves room for one class written in several ways.
# How many cells of a column are of each kind. Codes are like 007 or A12. Large numbers do not fit
# float32, huge ones do not fit float64, and unfit ones do not fit int64.
COUNTS = ("numbers", "stray", "missing", "fractions", "codes", "large", "huge", "unfit", "bytes")


class Surveyed(NamedTuple):
    """One file."""

    name: str
    path: str
    split: str
    delimiter: str
    marks: np.ndarray  # For each column.


@dataclasses.dataclass
class Survey:
    rows: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    found: int = 0  # Unusable rows too.
    counts: np.ndarray | int = 0  # Column x COUNTS.
    dates: np.ndarray | int = 0  # Column x what `dates.count_dates` gives.
    files: dict[int, Surveyed] = dataclasses.field(default_factory=dict)
    labels: set[str] = dataclasses.field(default_factory=set)  # The target's cells.
    # Whole rows: the text of the stored and the ignored columns, then the file, line and key.
    sample: list[pa.RecordBatch] = dataclasses.field(default_factory=list)

    def add(self, other: Self) -> Self:
        self.rows += other.rows
        self.found += other.found
        self.counts = self.counts + other.counts
        self.dates = self.dates + other.dates
        for index, file in other.files.items():
            self.files[index] = file._replace(marks=self.files.get(index, file).marks | file.marks)
        if len(self.labels) <= MAX_LABELS:
            self.labels |= other.labels
        self.sample += other.sample
        if len(self.sample) > 32:
            self.sample = [self.sampled()]
        return self

    def sampled(self) -> pa.RecordBatch:
        """The rows with the lowest keys, which are the same in whatever order surveys merge."""
        batch = pa.concat_batches(self.sample)
        limit = max(500, min(20_000, 2_000_000 // batch.num_columns))
        return batch.take(np.argsort(batch.columns[-1].to_numpy())[:limit])


def merge_surveys(surveys: Iterable[Survey]) -> Survey:
    return functools.reduce(Survey.add, surveys, Survey())


def survey_parts(parts: Sequence[Part], table: Table, threads: int) -> Survey:
    # Wide rows need more bytes to make a sample of a few hundred.
    wanted = max(SAMPLE_BYTES, 5_000 * len(table.names))
    work = functools.partial(_survey_block, table=table, share=wanted / max(table.size, 1))
    return merge_surveys(map_blocks(work, parts, threads))


def _survey_block(part: Part, block: Block, table: Table, share: float) -> Survey:
    source = part.source
    labels = cells.read_labels(block.cells[source.places[table.options.target]], {})
    usable = block.usable() & (pc.binary_length(labels).to_numpy() > 0)
    columns = [block.column(source.places.get(name)) for name in (*table.names, *table.ignored)]
    if not usable.all():
        columns, labels = [column.filter(usable) for column in columns], labels.filter(usable)
    stored, lines = columns[: len(table.names)], block.lines[usable]
    marks = [cells.find_marks(column) for column in stored]
    keys = hashing.hash_places((source.index, 0), lines)
    chosen = pa.array(np.flatnonzero(hashing.as_share(keys) < share))
    sample = [*columns, *map(pa.array, (np.full(len(keys), source.index), lines, keys))]
    about = source.name, source.layout.path, source.split, source.layout.delimiter
    counts = np.array(list(map(_count, stored, marks)))
    return Survey(
        rows=collections.Counter({source.split: len(keys)}),
        found=len(block),
        counts=counts,
        dates=np.array(list(map(_count_dates, stored, counts))),
        files={source.index: Surveyed(*about, np.array(marks, np.uint8))},
        labels=set(labels.unique()[: MAX_LABELS + 1].to_pylist()),
        sample=[pa.record_batch(sample, names=[""] * len(sample)).take(chosen)],
    )


def _count_dates(column: pa.StringArray, counts: np.ndarray) -> np.ndarray:
    tally = dict(zip(COUNTS, counts, strict=True))
    if tally["stray"] or (tally["large"] and not tally["fractions"]):  # Such as 20240305.
        return dates.count_dates(cells.blank_missing_dates(column))
    return np.zeros(len(dates.ORDERS) + 1, np.int64)


def _count(column: pa.StringArray, marks: Marks) -> np.ndarray:
    # An unclear mark is read as a thousands separator here. `Surveyed.marks` can put that right.
    unclear = "," if Marks.UNCLEAR_POINT in marks else "."
    numbers = cells.read_numbers(column, cells.shown_mark([marks]) or unclear)
    values = numbers.values
    present = np.isfinite(values)
    count, stray = np.count_nonzero(present), np.count_nonzero(numbers.stray)
    fractions = np.count_nonzero(np.floor(values) < values)
    size = np.abs(values)
    huge = np.count_nonzero(size >= 2**53)
    codes = unfit = 0
    if count and not fractions:
        zero_first = numbers.text.filter(pc.starts_with(numbers.text, "0"))
        longer = zero_first.filter(pc.greater(pc.binary_length(zero_first), 1))
        codes = pc.match_substring_regex(longer, r"^0\d+$").true_count if len(longer) else 0
        if huge:
            only = cells.Numbers(values[present], numbers.stray, numbers.text.filter(present))
            unfit = cells.exact_integers(only) is None
            # "1e20" is a measure, but a long run of digits is an id that must not be rounded.
            huge = pc.match_substring_regex(numbers.text, r"^[+-]?\d{16,}(\.0*)?$").true_count
    if stray:
        strays = column.filter(numbers.stray)
        codes += pc.match_substring_regex(strays, r"^\s*\pL+[-_]?\d[\w-]*\s*$").true_count
    large = np.count_nonzero(size > 2**24)
    missing = len(values) - count - stray
    return np.array([count, stray, missing, fractions, codes, large, huge, unfit, column.nbytes])
