"""The first pass: what every cell says of its column's type, and a sample of whole rows."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.options import TableOptions
from beam_jobs.tables import cells, dates, decimals, hashing
from beam_jobs.tables.schema import MAX_CLASSES
from beam_jobs.tables.sources.block import Block, as_text
from beam_jobs.tables.sources.table import Part, Table, map_blocks

SAMPLE_BYTES = 4 << 20  # Tables up to this size are "sampled" whole.
_PROBE = 1000
MAX_LABELS = 3 * MAX_CLASSES  # Leaves room for one class written in several ways.


class Counts(NamedTuple):
    """How many cells of a column are of each kind. They add up as arrays."""

    numbers: int
    stray: int  # Neither numbers nor missing.
    missing: int
    fractions: int
    padded: int  # 007
    lettered: int  # A12
    tiny: int  # Too near zero for float32.
    large: int  # Past 2**24, where float32 loses whole numbers.
    huge: int  # Whole, and with more digits than float64 has.
    unfit: int  # Blocks with whole numbers that int64 cannot hold.
    bytes: int


class FileProfile(NamedTuple):
    """One file."""

    name: str
    path: str
    split: str
    delimiter: str
    marks: np.ndarray  # Column x `decimals.Marks`.


@dataclasses.dataclass
class Profile:
    rows: Counter[str] = dataclasses.field(default_factory=Counter)
    found: int = 0  # Unusable rows too.
    tall: int = 0  # Rows that take several lines.
    tallest: tuple[int, str, int] = (0, "", 0)  # Its number of lines, file and first line.
    counts: np.ndarray | int = 0  # Column x `Counts`.
    dates: np.ndarray | int = 0  # Column x what `dates.count_dates` gives.
    units: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)  # By column.
    files: dict[int, FileProfile] = dataclasses.field(default_factory=dict)
    left_out: dict[tuple[str, str], str] = dataclasses.field(default_factory=dict)  # Name, path.
    others: str = ""  # As in `Table`.
    # The target's cells, by split, unless there are `too_many_labels`. And its missing cells.
    labels: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    too_many_labels: bool = False
    unlabelled: Counter[str] = dataclasses.field(default_factory=Counter)
    # Whole rows: the text of the stored and the ignored columns, then the file, line and key.
    sample: list[pa.RecordBatch] = dataclasses.field(default_factory=list)

    def add(self, other: Self) -> Self:
        self.rows += other.rows
        self.found += other.found
        self.tall += other.tall
        self.tallest = max(self.tallest, other.tallest)
        self.counts = self.counts + other.counts
        self.dates = self.dates + other.dates
        self.units += other.units
        for index, file in other.files.items():
            before = self.files[index].marks if index in self.files else 0
            self.files[index] = file._replace(marks=before + file.marks)
        self.left_out |= other.left_out
        self.others = self.others or other.others
        self.labels.update(other.labels)
        self.too_many_labels |= other.too_many_labels or len(self.labels) > 3 * MAX_LABELS
        if self.too_many_labels:
            self.labels.clear()
        self.unlabelled += other.unlabelled
        self.sample += other.sample
        if len(self.sample) > 32:
            self.sample = [self.sampled()]
        return self

    def sampled(self) -> pa.RecordBatch:
        """The rows with the lowest keys, which are the same in whatever order profiles merge."""
        batch = pa.concat_batches(self.sample)
        limit = max(500, min(20_000, 2_000_000 // batch.num_columns))
        return batch.take(np.argsort(batch.columns[-1].to_numpy())[:limit])


def merge_profiles(profiles: Iterable[Profile]) -> Profile:
    return functools.reduce(Profile.add, profiles, Profile())


def profile_parts(parts: Sequence[Part], table: Table, threads: int) -> Profile:
    # Wide rows need more bytes to make a sample of a few hundred.
    wanted = max(SAMPLE_BYTES, 5_000 * len(table.names))
    work = functools.partial(_profile_block, table=table, share=wanted / max(table.size, 1))
    left_out = {(s.name, s.layout.path): s.left_out for s, _ in parts if s.left_out}
    files = Profile(left_out=left_out, others=table.others)
    return merge_profiles(map_blocks(work, parts, threads)).add(files)


def _profile_block(part: Part, block: Block, table: Table, share: float) -> Profile:
    source, names, missing = part.source, table.names, table.options.missing
    profile, usable = _profile_target(part, block, table)
    places = (source.places.get(name) for name in (*names, *table.ignored))
    columns = [block.column(None) if place is None else block.cells[place] for place in places]
    if not usable.all():
        columns = [column.filter(usable) for column in columns]
    marks, counts, dated = [], [], []
    for name, column in zip(names, columns, strict=False):
        marks.append(decimals.count_marks(column))
        # `FileProfile.marks` lets a wrong guess at the mark be put right.
        numbers = cells.read_numbers(column, decimals.likely_mark(marks[-1]), missing)
        counts.append(_count(column, numbers))
        dated.append(_count_dates(column, counts[-1], missing))
        if counts[-1].numbers and (signs := cells.read_units(column)) is not None:
            found = _value_counts(signs.filter(~numbers.stray).drop_null())
            profile.units.update({(name, sign): count for sign, count in found.items()})

    lines = block.lines[usable]
    keys = hashing.hash_places((source.index, 0), lines)
    chosen = np.flatnonzero(hashing.as_share(keys) < share)
    sample = [as_text(column.take(chosen)) for column in columns]
    sample += map(pa.array, (np.full(len(chosen), source.index), lines[chosen], keys[chosen]))
    about = source.name, source.layout.title, source.split, source.layout.delimiter
    return dataclasses.replace(
        profile,
        rows=Counter({source.split: len(keys)}),
        found=len(block),
        tall=len(block.tall),
        tallest=max(((n, source.name, line) for line, n in block.tall.items()), default=(0, "", 0)),
        counts=np.array(counts),
        dates=np.array(dated),
        files={source.index: FileProfile(*about, np.array(marks))},
        sample=[pa.record_batch(sample, names=[""] * len(sample))],
    )


def _profile_target(part: Part, block: Block, table: Table) -> tuple[Profile, np.ndarray]:
    """Also gives the rows that are usable and have a target."""
    usable, missing = block.usable(), table.options.missing
    column = block.cells[part.source.places[table.options.target]]
    if _is_plainly_a_measure(column, table.options):
        numbers = cells.read_numbers(column, ".", missing)
        return Profile(too_many_labels=True), usable & (numbers.stray | ~np.isnan(numbers.values))
    encoded = as_text(column).dictionary_encode()
    written, indices = encoded.dictionary, encoded.indices.to_numpy()
    labels, counts = (
        cells.read_labels(written, {}, missing),
        np.bincount(indices[usable], None, len(written)),
    )
    present = pc.binary_length(labels).to_numpy() > 0
    profile = Profile(too_many_labels=len(written) > 1.2 * MAX_CLASSES)
    for at in np.flatnonzero(~present & (counts > 0)):
        profile.unlabelled[written[at].as_py().strip()] += int(counts[at])
    if not profile.too_many_labels:
        for label, count in zip(labels.to_pylist(), counts.tolist(), strict=True):
            if label and count:
                profile.labels[part.source.split, label] += count
    return profile, usable & present[indices]


def _is_plainly_a_measure(target: pa.Array, options: TableOptions) -> bool:
    """Counting a million different values as labels would take much of the profile's time."""
    if options.task == "classification" or options.target in options.categories:
        return False
    probe = target[:_PROBE]
    values = cells.read_numbers(probe, ".").values
    return len(np.unique(values[values % 1 > 0])) > _PROBE / 2


def _value_counts(values: pa.Array) -> dict[str, int]:
    distinct, counts = pc.value_counts(values).flatten()
    return dict(zip(distinct.to_pylist(), counts.to_pylist(), strict=True))


def _count_dates(column: pa.Array, counts: Counts, missing: cells.Missing) -> np.ndarray:
    is_compact = counts.large == counts.numbers > 0 and not counts.fractions  # As 20240305 is.
    if counts.stray or (is_compact and dates.count_dates(as_text(column[:64])).any()):
        return dates.count_dates(cells.blank_missing_dates(as_text(column), missing))
    return np.zeros(len(dates.ORDERS) + 1, np.int64)


def _count(column: pa.Array, numbers: cells.Numbers) -> Counts:
    values, exact = numbers.values, numbers.exact
    size, present = np.abs(values), ~np.isnan(values)
    count, stray = np.count_nonzero(present), np.count_nonzero(numbers.stray)
    fractions = np.count_nonzero(np.floor(values) < values)
    is_text = pa.types.is_string(column.type)
    padded = lettered = huge = unfit = 0
    if is_text and count and not fractions:
        zero_first = exact.filter(pc.starts_with(exact, "0"))
        longer = zero_first.filter(pc.greater(pc.binary_length(zero_first), 1))
        padded = pc.match_substring_regex(longer, r"^0\d+$").true_count if len(longer) else 0
    if not fractions and (size >= 2**53).any():
        only = cells.Numbers(values[present], numbers.stray, exact.filter(present))
        unfit = cells.exact_integers(only) is None
        # "1e20" is a measure, but a long run of digits is an id that must not be rounded.
        huge = pc.match_substring_regex(as_text(exact), r"^[+-]?\d{16,}(\.0*)?$").true_count
    if is_text and stray:
        strays = column.filter(numbers.stray)
        lettered = pc.match_substring_regex(strays, r"^\s*\pL+[-_]?\d[\w.-]*\s*$").true_count
    tiny = np.count_nonzero((size < np.finfo(np.float32).tiny) & (size > 0))
    large, missing = np.count_nonzero(size > 2**24), len(values) - count - stray
    text_bytes = pc.sum(pc.binary_length(column)).as_py() or 0 if is_text else 4 * len(column)
    kinds = count, stray, missing, fractions, padded, lettered, tiny, large, huge, unfit
    return Counts._make(map(int, (*kinds, text_bytes)))
