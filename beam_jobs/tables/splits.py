"""Which rows are held out. The aim is a test that is like the rows the model will meet.

The user's own splits come first. Each other row gets a rank, and the lowest ranks are held out:
a hash of the row or of its entity, or its time counted backwards.
"""

import collections
import dataclasses
import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import SHARES, SPLITS, SplitRule, check_classes_meet
from beam_jobs.tables import hashing
from beam_jobs.tables.infer import split_column
from beam_jobs.tables.infer.sample import Sample, is_present
from beam_jobs.tables.infer.times import Clock

TRAIN, VALIDATION, TEST = range(3)
# A training row that stands in for validation, should the user's turn out to be the test rows.
SPARE = 3
UNKNOWN = -1


@dataclasses.dataclass(frozen=True)
class Splitter:
    files: dict[int, str]  # Each file's split.
    named_by: str = ""  # A column of split names,
    names: dict[str, str] = dataclasses.field(default_factory=dict)  # and what its cells mean.
    own: frozenset[str] = frozenset()  # Those of validation and test that the user brings.
    clock: Clock | None = None  # If the latest rows are held out.
    entity: str = ""  # If whole values of this column are.
    cuts: tuple[tuple[int, float], ...] = ()  # Each split to fill, and the rank that ends it.

    @property
    def by(self) -> Literal["random", "time", "group"]:
        return "time" if self.clock else "group" if self.entity else "random"

    @property
    def column(self) -> str:
        return self.clock.column if self.clock else self.entity

    def own_splits(self, values: Mapping[str, pa.Array], files: np.ndarray) -> np.ndarray:
        """The user's split of each row. It is UNKNOWN where the column's cell names none."""
        encoded = pa.array(files).dictionary_encode()  # NumPy would sort them.
        numbers, places = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        splits = np.array([SPLITS.index(self.files[n]) for n in numbers], np.int8)[places]
        if not self.named_by:
            return splits
        cells = pc.index_in(split_column.as_keys(values[self.named_by]), pa.array(self.names))
        meanings = np.array([*map(SPLITS.index, self.names.values()), UNKNOWN], np.int8)
        named = meanings[cells.fill_null(-1).to_numpy()]
        return np.where(named == TRAIN, splits, named)

    def ranks(self, values: Mapping[str, pa.Array], rows: np.ndarray) -> np.ndarray:
        """`rows` holds a hash that is equal for copies of a row."""
        if self.clock:
            return np.nan_to_num(-self.clock.times(values), nan=np.inf)
        if self.entity:
            owners = hashing.hash_rows(values, [self.entity], {})
            rows = np.where(is_present(values[self.entity]), owners, rows)
        return hashing.as_share(hashing.mix(rows))

    def assign(self, own: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        splits = own.copy()
        for split, cut in reversed(self.cuts):
            splits[(own == TRAIN) & (ranks < cut)] = split
        return splits


def with_own_splits(sample: Sample, files: dict[int, str], named_by: str) -> Splitter:
    """Starts from the splits that the files and the column bring."""
    if "train" not in files.values():  # A lone test.csv is simply the data.
        files = dict.fromkeys(files, "train")
    names = split_column.split_names(named_by, sample.values[named_by]) if named_by else {}
    splitter = Splitter(files, named_by, names)
    splits = splitter.own_splits(sample.values, sample.files)
    own = {*files.values(), *(SPLITS[n] for n in np.unique(splits) if n != UNKNOWN)} - {"train"}
    if classes := sample.schema.class_names:
        labels = np.take(classes, sample.target.to_numpy())
        train, *held_out = (collections.Counter(labels[splits == n].tolist()) for n in range(3))
        for split, counts in zip(SPLITS[1:], held_out, strict=True):
            # A sample of a large table may well miss the rare classes of train.
            if train and (sample.share == 1 or len(classes) <= len(sample) / 20):
                check_classes_meet(train, counts, split)
    return dataclasses.replace(splitter, own=frozenset(own))


def with_rule(
    splitter: Splitter, sample: Sample, clock: Clock | None, entity: str | None
) -> Splitter:
    """Time decides, else the entity. Validation copies what the user's own test split does."""
    own = splitter.own_splits(sample.values, sample.files)
    train, test = own == TRAIN, own == TEST
    if clock and train.any() and test.any():
        times = clock.times(sample.values)
        if not np.nanquantile(times[test], 0.1) >= np.nanquantile(times[train], 0.9):
            clock = None
    if entity and test.any():
        seen = pc.is_in(sample.values[entity].filter(test), sample.values[entity].filter(train))
        entity = None if seen.true_count > 0.1 * len(seen) else entity
    return dataclasses.replace(splitter, clock=clock, entity="" if clock else entity or "")


def with_cuts(splitter: Splitter, sample: Sample, rows: np.ndarray) -> Splitter:
    """Sets where each split ends. With few ranks, luck must leave no split empty or bloated."""
    is_train = splitter.own_splits(sample.values, sample.files) == TRAIN
    ranks, counts = np.unique(splitter.ranks(sample.values, rows)[is_train], return_counts=True)
    wanted = [TEST] * ("test" not in splitter.own)
    wanted.append(SPARE if "validation" in splitter.own else VALIDATION)
    if splitter.column and len(ranks) <= len(set(wanted) - {SPARE}):
        raise UserError(
            f"{splitter.column!r} has too few different values to hold some out. Name another "
            "column with --split_by, or pass --split_by=random."
        )
    share = SHARES["test"] / (SHARES["train"] + SHARES["test"] * max(1, 2 - len(splitter.own)))
    cuts, start = [], 0
    for place, split in enumerate(wanted, 1):
        limit = place * share
        if splitter.by == "time":
            end = usual = int(np.searchsorted(np.cumsum(counts) - counts / 2, limit * counts.sum()))
        else:
            end = usual = int(np.searchsorted(ranks, limit))
        if splitter.by == "group":
            due = share * len(ranks)
            end = min(max(end, start + round(0.8 * due)), start + math.ceil(1.2 * due))
        start = max(start, min(max(end, start + 1), len(ranks) - 1 - len(wanted) + place))
        # The plain limit moves no row when rows are added.
        is_plain = not len(ranks) or (start == usual and splitter.by != "time")
        cuts.append((split, limit if is_plain else float(ranks[start])))
    return dataclasses.replace(splitter, cuts=tuple(cuts))


def describe(splitter: Splitter, groups: str) -> SplitRule:
    column, change = splitter.column, "--split_by=random picks rows at random instead"
    finer = list(splitter.clock.finer) if splitter.clock else []
    if "test" in splitter.own:
        if splitter.named_by:
            text = f"the test rows that your column {splitter.named_by} names; {change}"
        else:
            text = "your own test files; leave them out of --input to let --split_by choose"
        return SplitRule("own", f"The test score measures {text}.", groups, column, finer)
    if splitter.clock:
        text = f"the latest rows, those with {splitter.clock.after(-splitter.cuts[0][1])}; {change}"
    elif splitter.by == "group":
        text = f"new values of {column}, each held out with all its rows; {change}"
    else:
        text = (
            "rows picked at random; --split_by=COLUMN holds out groups or the latest rows instead"
        )
    return SplitRule(splitter.by, f"The test score measures {text}.", groups, column, finer)
