"""The lists that give photos a label, a split or a group, and which of them to believe."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from beam_jobs.common.errors import UserError, quote_few
from beam_jobs.dataset.splits import SHARES, SPLITS, splits_of_paths
from beam_jobs.images.discover import columns as roles
from beam_jobs.images.discover.columns import Columns
from beam_jobs.images.discover.matching import Index, is_candidate, stem
from beam_jobs.images.discover.photo import Photo
from beam_jobs.images.discover.rows import OTHER_LIST, TABLE, Cells, read_lines, read_list
from beam_jobs.images.discover.source import Source
from beam_jobs.images.sampling import draw_sample
from beam_jobs.options import PhotoOptions

_SAMPLE = 1000
_CLASS_NAMES = re.compile(r"(^|/)(synsets|classes|class_?names|labels?)\.txt$", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str | None
    group: str
    problem: str = ""


@dataclasses.dataclass(frozen=True)
class PhotoList:
    file: Photo
    columns: Columns
    split: str | None  # By its name or its folder.
    class_names: Sequence[str] = ()  # For labels that are numbers.
    date_order: str = ""
    cuts: Sequence[tuple[float, str]] = ()  # Photos after each time go to its split. Latest first.

    def rows(self, source: Source) -> Iterator[Row]:
        with source.unpacked(self.file) as path:
            for block in itertools.batched(read_list(path, source.encoding), 4096, strict=False):
                times = [math.nan] * len(block)
                if self.cuts:
                    column = [cells.get(self.columns.time, "") for _, cells in block]
                    times = roles.as_times(column, self.date_order)
                for (line, cells), time in zip(block, times, strict=True):
                    yield self.row(line, cells, time)

    def row(self, line: int, cells: Cells, time: float = math.nan) -> Row:
        columns = self.columns
        label, cell = columns.label_of(cells), cells.get(columns.split, "")
        if label.isdecimal() and int(label) < len(self.class_names):
            label = self.class_names[int(label)]
        elif label.isdecimal() and self.class_names and label not in self.class_names:
            raise UserError(
                f"Line {line} of a list has the label {label}, which has no name. The names beside "
                "it are numbered from 0, so if your labels start at 1, subtract 1 from each."
            )
        split = columns.split_of(cell) if cell else self.split
        problem = f"split {cell!r} is not train, validation or test" if cell and not split else ""
        if split in (None, "train"):
            split = next((later for cut, later in self.cuts if time > cut), split)
        if not (path := cells.get(columns.path, "").replace("\\", "/")):
            return Row(line, "", label, split, "", "no path")
        return Row(line, path, label, split, columns.group_of(cells), problem)


class Probe(NamedTuple):
    """A list, some of its rows, and the photos that those were found to mean."""

    list: PhotoList
    sample: Sequence[Cells]
    matches: Sequence[tuple[Row, Photo]]


def sample_lists(
    source: Source, candidates: Iterable[Photo]
) -> tuple[dict[Photo, list[Cells]], dict[Photo, UserError]]:
    """Rows from all over each file, and the errors of files that cannot be read."""
    samples, errors = {}, {}
    for file in candidates:
        try:
            with source.unpacked(file) as path:
                sample, _ = draw_sample((c for _, c in read_list(path, source.encoding)), _SAMPLE)
        except UserError as error:
            errors[file] = error
            continue
        if sample:
            samples[file] = sorted(sample, key=len, reverse=True)
    return samples, errors


def index_for(source: Source, samples: Iterable[Sequence[Cells]]) -> Index:
    """Of just the files that these rows may name, so that the driver's memory stays flat."""
    stems = {stem(cell) for sample in samples for cells in sample for cell in cells.values()}
    return Index(p for p in source.walk() if stem(p.path) in stems and is_candidate(p.path))


def probe_lists(
    source: Source,
    samples: dict[Photo, list[Cells]],
    find: Callable[[str, Photo, str | None], Sequence[Photo]],
    options: PhotoOptions,
    tried: int = _SAMPLE,
) -> list[Probe]:
    """Those files that have a column of paths.

    `find` takes a cell, its list and its split. It is `tried` on so many rows of each.
    """
    splits = splits_of_paths([file.path for file in samples], _stem)
    names = next((file for file in samples if _CLASS_NAMES.search(file.path)), None)
    probes = []
    for file, sample in samples.items():
        split = splits[file.path]
        path = roles.path_column(
            sample[:100],
            options.path_column,
            lambda cell: bool(find(cell, file, split)),  # noqa: B023 (It is called at once.)
        )
        if not path:
            continue
        own = PhotoList(file, roles.read_columns(sample, path, options), split)
        if names and names != file and path.isdigit():
            with source.unpacked(names) as where:
                lines = [line for _, line in read_lines(where, source.encoding)]
            own = dataclasses.replace(own, class_names=lines)
        rows = (own.row(0, cells) for cells in sample[:tried])
        matches = [(row, found[0]) for row in rows if (found := find(row.path, file, row.split))]
        probes.append(Probe(own, sample, matches))
    return probes


def with_times(probes: Sequence[Probe]) -> list[PhotoList]:
    """The lists, set to fill the splits that the user has not with their latest photos."""
    rows = [(p.list.row(0, cells), cells, p.list) for p in probes for cells in p.sample]
    cells = [
        own[table.columns.time]
        for row, own, table in rows
        if own.get(table.columns.time) and row.split in (None, "train")
    ]
    if not cells:
        return [probe.list for probe in probes]
    name = max(probe.list.columns.time for probe in probes)
    order = roles.date_order(name, cells)
    times = sorted(time for time in roles.as_times(cells, order) if not math.isnan(time))
    cuts, wanted = [], set(SPLITS[1:]) - {row.split for row, _, _ in rows}
    for split in sorted(wanted):  # Test takes the very latest.
        start = times[-max(1, round(SHARES[split] * len(cells)))] if times else -math.inf
        if not (times := [time for time in times if time < start]):
            raise UserError(f"The column {name!r} has too few times to hold out the latest.")
        cuts.append((times[-1], split))
    return [dataclasses.replace(probe.list, date_order=order, cuts=cuts) for probe in probes]


def cuts_across(labels: Sequence[str], folders: Sequence[str]) -> bool:
    """Whether a list's labels and the photos' folders say little of each other."""
    pairs = collections.Counter(zip(labels, folders, strict=True))

    def explained(side: int) -> float:
        best = {pair[side]: count for pair, count in reversed(pairs.most_common())}
        return sum(best.values()) / len(labels)

    return bool(labels) and max(explained(0), explained(1)) < 0.8


def no_labels(probe: Probe, options: PhotoOptions) -> UserError:
    names, path = list(probe.sample[0]), probe.list.file.path
    if options.label_column:
        return roles.missing_column("label_column", options.label_column, names)
    if choices := probe.list.columns.choices:
        return UserError(
            f"Cannot tell which column of {path} holds the labels: {quote_few(choices)}. Name "
            f"it, as in --label_column={choices[0]}."
        )
    return UserError(
        f"{path} lists photos, but no labels. Add a column named label, or pass --label_column."
    )


def _stem(name: str) -> str:
    return OTHER_LIST.sub("", TABLE.sub("", name))
