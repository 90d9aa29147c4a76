"""The driver's look at an input: how to read it, and its classes. It keeps no list of photos."""

import collections
import dataclasses
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from beam_jobs.common import files
from beam_jobs.common.errors import UserError, quote_few
from beam_jobs.common.labels import check_na
from beam_jobs.dataset.splits import split_mentioned, split_named
from beam_jobs.images import labels
from beam_jobs.images.discover import archive, columns, lists, matching
from beam_jobs.images.discover.contents import Contents
from beam_jobs.images.discover.layout import (
    FEWEST_GROUPS,
    Folder,
    Layout,
    Place,
    Tree,
    read_layout,
)
from beam_jobs.images.discover.listing import Listing
from beam_jobs.images.discover.lists import Probe
from beam_jobs.images.discover.photo import Photo
from beam_jobs.images.discover.rows import OTHER_LIST, SEVERAL, TABLE
from beam_jobs.images.discover.source import Source
from beam_jobs.options import PhotoOptions

_LOOKED_UP = 16  # Rows of a list that is the input. On a bucket each costs a request.
_BATCH_FOLDER = re.compile(r".*(images?|part|batch|upload|shard)\W?_?\d+", re.IGNORECASE)
_GROUP_FOLDER = re.compile(rf"(.*[\W_])?({columns.GROUP_WORDS})[\W_]*\d.*", re.IGNORECASE)
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[\w.-]+")
_MANY_CODES = 12


class Grouping(NamedTuple):
    """What `Photo.group` holds."""

    what: str = ""  # For the user: "subfolders" or "values of patient".
    certain: bool = False  # Otherwise the photos must show that those of one group are alike.
    time: str = ""  # A column by which the latest photos are held out.


@dataclasses.dataclass(frozen=True)
class Description:
    listing: Listing
    counts: collections.Counter[tuple[str, str]]  # (The user's split or "train", class) -> photos.
    grouping: Grouping
    notes: list[str]
    digest: str  # Changes with any file that is read.
    maybe_deep: list[Photo]  # A sample of the photos that may have 16 bits.


def describe_input(input: str, options: PhotoOptions, known: Sequence[str] = ()) -> Description:
    """`known` are class names. A folder with such a name is a class, even the input itself."""
    root = files.absolute(input)
    file = files.stat_file(root)
    is_list = file and (TABLE.search(root) or OTHER_LIST.search(root))
    describer = _Describer(
        Source(root, None if is_list else file, options.encoding), options, known
    )
    if not is_list and describer.walk():
        return describer.read_folder(input)
    folder, found = files.expand(root) if is_list or not file else (root, [])
    named = [each for each in found if TABLE.search(each.name) or OTHER_LIST.search(each.name)]
    if not (named := [each for each in named if is_list or not files.is_clutter(each.name)]):
        raise UserError(f"{input} does not exist, or holds no files.")
    source = Source(folder, None, options.encoding)
    return _Describer(source, options, known).read_lists(list(map(source.photo, named)))


def no_photos(input: str, example: object = None) -> UserError:
    return UserError(
        f"Found no labelled photos in {input}.{f' {example}.' if example else ''} Give each class "
        "a folder, such as tree/1.jpg and plank/2.jpg, or give a CSV of path,label."
    )


class _Describer:
    def __init__(self, source: Source, options: PhotoOptions, known: Sequence[str]) -> None:
        self._source, self._options, self._known = source, options, known
        self._contents = Contents()
        self._notes: list[str] = []

    def walk(self) -> bool:
        """Counts the photos of each folder. False if there is no file."""
        for photo in self._source.walk():
            self._contents.add(photo)
        return bool(self._contents.files)

    def read_folder(self, input: str) -> Description:
        unclear = []
        try:
            layout = self._layout()
        except UserError as error:  # A list may settle it.
            layout, unclear = Layout(), [error]
        classes = {labels.label_key(place.label) for place in layout.places.values()} - {""}
        trusted = len(classes) > 1 or not classes.isdisjoint(map(labels.label_key, self._known))
        candidates = [
            file
            for file in self._contents.lists
            if "submission" not in file.path.lower() and not (trusted and layout.find(file.folder))
        ]
        samples, errors = lists.sample_lists(self._source, candidates)
        # Our own predictions have a path and a label, too.
        others = {file: own for file, own in samples.items() if "confidence" not in own[0]}
        probes = _without_guesses(self._probe_by_name(others if others or trusted else samples))
        probes = [probe for probe in probes if probe.matches or not self._contents.folders]
        # Any other text file is likelier a note than a list.
        unread = [
            e for file, e in errors.items() if TABLE.search(file.path) or split_mentioned(file.path)
        ]
        if trusted and not any(self._overrules(probe, layout) for probe in probes):
            beside = [own for probe in probes if (own := self._beside_folders(probe, layout))]
            self._notes += [f"Not read as a list: {error}" for error in unread[:1]]
            return self._finish(Listing(self._source, layout), beside)
        if unread or (errors and not probes):
            raise [*unread, *errors.values()][0]
        if probes:
            return self._finish(Listing(self._source), self._labelled(probes))
        if unclear or not classes:
            raise unclear[0] if unclear else no_photos(input)
        return self._finish(Listing(self._source, layout), [])

    def read_lists(self, tables: Sequence[Photo]) -> Description:
        samples, errors = lists.sample_lists(self._source, tables)
        if errors:
            raise next(iter(errors.values()))
        for table in tables:
            self._contents.stamp(table)
        probes = lists.probe_lists(self._source, samples, _as_written, self._options, _LOOKED_UP)
        tried = sum(len(sample[:_LOOKED_UP]) for sample in samples.values())
        by_name = 2 * sum(len(probe.matches) for probe in probes) <= tried
        if by_name:
            probes = self._probe_by_name(samples)
            for photo in self._source.walk():
                if re.search(matching.EXTENSION, photo.path):
                    self._contents.stamp(photo)
        for file in samples.keys() - {probe.list.file for probe in probes}:
            names = list(samples[file][0])
            if self._options.path_column:
                raise columns.missing_column("path_column", self._options.path_column, names)
            raise UserError(
                f"No column of {file.file.name} names a photo: it has {quote_few(names)}. Name "
                "one with --path_column. If it is a table to learn from, give train.main --target."
            )
        if not probes:
            raise no_photos(tables[0].file.name)
        listing = Listing(self._source, only_listed=True, by_name=by_name)
        return self._finish(listing, self._labelled(probes))

    def _layout(self) -> Layout:
        layout = read_layout(Tree(self._contents.folders), self._known)
        keys = set(map(labels.label_key, self._known))
        own_name = posixpath.basename(self._source.root)
        found = (labels.label_key(place.label) for place in layout.places.values())
        if labels.label_key(own_name) in keys and keys.isdisjoint(found):
            return Layout({(): Place(own_name)})
        if not keys and (inner := _shared_subfolders(layout, self._contents.folders)):
            self._notes.append(
                f"The outer folders are taken as classes. If {quote_few(inner, 3)} are the "
                "classes, list them in --labels."
            )
        return layout

    def _probe_by_name(self, samples: dict[Photo, list[dict[str, str]]]) -> list[Probe]:
        if not samples:
            return []
        index = lists.index_for(self._source, samples.values())

        def find(cell: str, table: Photo, split: str | None) -> Sequence[Photo]:
            return index.find(cell, table.path, split)

        return lists.probe_lists(self._source, samples, find, self._options)

    def _overrules(self, probe: Probe, layout: Layout) -> bool:
        """Whether the list shows that the folders are only lots, such as day1 and day2."""
        own = probe.list.columns
        if self._options.label_column:
            return bool(own.labels)
        placed = [
            (row, found[0].label) for row, p in probe.matches if (found := layout.find(p.folder))
        ]
        if placed and all(_BATCH_FOLDER.fullmatch(folder) for _, folder in placed):
            return bool(own.labels or own.choices)
        given, folders = [row.label for row, _ in placed], [folder for _, folder in placed]
        return (own.sure or own.path.isdigit()) and lists.cuts_across(given, folders)

    def _beside_folders(self, probe: Probe, layout: Layout) -> Probe | None:
        """What a list adds to class folders: splits, groups, or the labels of other photos."""
        own = probe.list.columns
        classes = {place.label for place in layout.places.values()}
        loose = [row for row, photo in probe.matches if not layout.find(photo.folder)]
        if 2 * sum(row.label in classes for row in loose if row.label) > len(probe.matches):
            return probe
        group = own.group if own.group != columns.FOLDER else ""
        if own.sure:
            name = probe.list.file.path
            self._notes.append(f"The folders gave the labels. To use {name}, make it --input.")
        if not (probe.list.split or own.split or own.time or group):
            return None
        bare = dataclasses.replace(own, labels=(), group=group)
        return probe._replace(list=dataclasses.replace(probe.list, columns=bare))

    def _labelled(self, probes: Sequence[Probe]) -> Sequence[Probe]:
        if not any(probe.list.columns.labels for probe in probes):
            raise lists.no_labels(max(probes, key=lambda p: p.list.columns.choices), self._options)
        # Kaggle's test.csv has the other columns of train.csv, and no labels.
        named = {name for p in probes if p.list.split != "test" for name in p.list.columns.labels}
        for probe in probes:
            own = probe.list.columns
            if named and not own.sure and named.isdisjoint(own.labels):
                bare = dataclasses.replace(probe.list, columns=dataclasses.replace(own, labels=()))
                probes = [p._replace(list=bare) if p is probe else p for p in probes]
        return probes

    def _finish(self, listing: Listing, probes: Sequence[Probe]) -> Description:
        rows = [(row, photo.path) for probe in probes for row, photo in probe.matches]
        if not listing.by_name:
            sampled = (probe.list.row(0, cells) for probe in probes for cells in probe.sample)
            rows = [(row, row.path) for row in sampled]
        in_folders = {
            matching.folder_split(posixpath.dirname(path))
            for row, path in rows
            if not split_mentioned(row.label)
        }
        listing = dataclasses.replace(
            listing,
            lists=lists.with_times(probes),
            missing=frozenset(self._options.missing_cells) - set(self._known),
            split_names=self._contents.has_splits_in_names,
            split_folders="train" in in_folders and len(in_folders - {None}) > 1,
        )
        grouping = self._grouping(listing, probes)
        counts = self._count(listing)
        self._check_spelling({label for _, label in counts})
        spellings, notes = labels.unify(counts, self._known, self._options.class_case)
        totals: collections.Counter[tuple[str, str]] = collections.Counter()
        for (split, label), count in counts.items():
            totals[split, spellings[label]] += count
        listing = dataclasses.replace(listing, spellings=spellings)
        contents = self._contents
        for _, photo in (match for probe in probes for match in probe.matches):
            contents.consider(photo)
        notes += self._notes + _unused(listing, probes, contents, self._options)
        return Description(listing, totals, grouping, notes, contents.digest, contents.maybe_deep)

    def _count(self, listing: Listing) -> collections.Counter[tuple[str, str]]:
        counts: collections.Counter[tuple[str, str]] = collections.Counter()
        for folder, (count, _) in self._contents.folders.items():
            if found := listing.layout.find(folder):
                counts[found[0].split or "train", found[0].label] += count
        folders, unknown, column = set(), 0, ""
        for table in (table for table in listing.lists if table.columns.labels):
            for row in table.rows(self._source):
                is_label = row.label in self._known or listing.is_label(row.label)
                if row.label == "NA" and not is_label:
                    unknown, column = unknown + 1, table.columns.labels[0]
                if is_label and not row.problem and SEVERAL not in row.label:
                    counts[row.split or "train", row.label] += 1
                    if not listing.by_name or re.match(r"/|\.\.|~/|gs:", row.path):
                        whole = matching.whole_path(row.path, table.file.file.name)
                        folders.add(posixpath.dirname(whole))
        if self._options.missing is None and not self._known:
            check_na(column, unknown, counts.total(), {label for _, label in counts})
        for file in (file for folder in sorted(folders) for file in matching.files_in(folder)):
            if matching.is_candidate(name := posixpath.basename(file.name)):
                self._contents.stamp(self._source.photo(file._replace(name=name)))
        return counts

    def _grouping(self, listing: Listing, probes: Sequence[Probe]) -> Grouping:
        split_by, tables = self._options.split_by, [table.columns for table in listing.lists]
        if time := max((own.time for own in tables), default=""):
            return Grouping(time=time if "test" in dict(listing.lists[0].cuts).values() else "")
        asked = split_by not in ("auto", "random")
        if column := max((own.group for own in tables), default=""):
            names = {p.list.row(0, cells).group for p in probes for cells in p.sample} - {""}
        elif self._options.by_column:
            if any(own.split for own in tables) and _has_column(probes, split_by):
                return Grouping()
            if probes:
                raise columns.missing_column("split_by", split_by, list(probes[0].sample[0]))
            raise UserError(
                f"--split_by={split_by} needs a list of the photos with such a column. For "
                "folders, it takes auto, random or folder."
            )
        elif split_by == "folder":
            listing.layout.group_depth = 1
            below = (listing.layout.find(folder) for folder in self._contents.folders)
            names = {found[1][0] for found in below if found and found[1]}
        else:
            names = (
                listing.layout.group_names(self._contents.folders) if split_by == "auto" else set()
            )
        what = "subfolders" if column in ("", columns.FOLDER) else f"values of {column}"
        if asked and len(names) < FEWEST_GROUPS:
            raise UserError(
                f"--split_by={split_by} needs at least {FEWEST_GROUPS} {what}, one for each "
                f"split, and the input has {len(names)}."
            )
        named = columns.is_group_name(column) or all(map(_GROUP_FOLDER.fullmatch, names))
        # One patient's photos need not look alike, so many values such as P017 are enough.
        named |= (
            what != "subfolders" and len(names) >= _MANY_CODES and all(map(_CODE.fullmatch, names))
        )
        return Grouping(what, asked or named) if names else Grouping()

    def _check_spelling(self, classes: Iterable[str]) -> None:
        """A zip made on Windows does not say which code page its names are in."""
        zipped = self._source.zipped
        doubtful = archive.misspelt_names(zipped, self._source.encoding) if zipped else set()
        if not (names := sorted(doubtful.intersection(classes))):
            return
        advice = (
            "Pass the code page of the Windows that made the zip: --encoding=cp949 for Korean, "
            "cp932 for Japanese, gbk for Chinese, cp866 for Russian or cp850 for Western Europe."
        )
        # In zip's own code page, Western names have a few accents, and others are mostly signs.
        text = "".join(names)
        if max(text) > "\xff" or 2 * len(text.encode("ascii", "ignore")) <= len(text):
            raise UserError(f"The zip's class names are garbled: {quote_few(names, 3)}.\n{advice}")
        self._notes.append(f"If {quote_few(names, 3)} is misspelt: {advice}")


def _shared_subfolders(layout: Layout, folders: Iterable[Folder]) -> list[str]:
    """Those in every class, if the classes are named like people or lots, such as subject3."""
    below: dict[str, set[str]] = collections.defaultdict(set)
    for place, rest in filter(None, map(layout.find, folders)):
        below[place.label].update(rest[:1])
    numbered = (
        name.isdecimal() or _GROUP_FOLDER.fullmatch(name) or _BATCH_FOLDER.fullmatch(name)
        for name in below
    )
    shared = set.intersection(*below.values()) if len(below) > 1 and all(numbered) else set()
    return sorted(shared) if len(shared) > 1 else []


def _unused(
    listing: Listing, probes: Sequence[Probe], contents: Contents, options: PhotoOptions
) -> list[str]:
    """Notes on what looks like the user's own splits or groups, and yet was not followed."""
    found = (listing.layout.find(folder) for folder in contents.folders)
    mixed = {
        f"{place.label}/{name}"
        for place, below in filter(None, found)
        for name in below[:1]
        if not place.split and split_named(name) == "test"
    }
    names = {
        name
        for probe in probes
        for name in probe.sample[0]
        if columns.is_group_name(name) and name not in probe.list.columns.labels
        if not probe.list.columns.group and options.split_by == "auto"
    }
    kinds = {
        "Not taken for a split, as most classes have no such folder": mixed,
        "Not taken for groups, as too few of them share a class": names,
    }
    return [f"{what}: {quote_few(sorted(own), 3)}." for what, own in kinds.items() if own]


def _as_written(cell: str, table: Photo, _: str | None) -> list[Photo]:
    whole = matching.whole_path(cell, table.file.name)
    file = None if "://" in whole and not whole.startswith("gs://") else files.stat_file(whole)
    return [Photo(cell, "", None, file, file.size)] if file else []


def _has_column(probes: Sequence[Probe], name: str) -> bool:
    return any(name.lower() == own.lower() for probe in probes for own in probe.sample[0])


def _without_guesses(probes: Sequence[Probe]) -> list[Probe]:
    """Leaves out a sample answer, which gives every test photo the same label."""

    def is_guess(probe: Probe) -> bool:
        given = {row.label for row, _ in probe.matches}
        folders = {matching.folder_split(posixpath.dirname(p.path)) for _, p in probe.matches}
        return len(given) == 1 and folders == {"test"} and not probe.list.split

    return [probe for probe in probes if not is_guess(probe)]
