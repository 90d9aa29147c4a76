"""The driver's look at an input: how to read it, and its classes. It keeps no list of photos."""

import collections
import dataclasses
import hashlib
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.common.labels import MISSING, check_na
from beam_jobs.dataset.splits import split_mentioned
from beam_jobs.images import labels
from beam_jobs.images.discover import archive, columns, lists, matching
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
from beam_jobs.images.discover.photo import Photo, is_companion
from beam_jobs.images.discover.rows import OTHER_LIST, SEVERAL, TABLE
from beam_jobs.images.discover.source import Source
from beam_jobs.options import PhotoOptions

_MOST_TABLES, _MOST_TEXTS = 1000, 20  # More are one for each photo, and no lists.
_BATCH_FOLDER = re.compile(r".*(images?|part|batch|upload|shard)\W?_?\d+", re.IGNORECASE)
_GROUP_FOLDER = re.compile(rf"(.*[\W_])?({columns.GROUP_WORDS})[\W_]*\d.*", re.IGNORECASE)


class Grouping(NamedTuple):
    """What `Photo.group` holds."""

    what: str = ""  # For the user: "subfolders" or "values of patient".
    certain: bool = False  # Otherwise the photos must show that those of one group are alike.
    time: str = ""  # A column by which the latest photos are held out.


@dataclasses.dataclass(frozen=True)
class Survey:
    listing: Listing
    counts: collections.Counter[tuple[str, str]]  # (The user's split or "train", class) -> photos.
    grouping: Grouping
    notes: list[str]
    digest: str  # Changes with any file that is read.


def survey_input(input: str, options: PhotoOptions, known: Sequence[str] = ()) -> Survey:
    """`known` are class names. A folder with such a name is a class, even the input itself."""
    root = files.absolute(input)
    file = files.stat_file(root)
    is_list = file and (TABLE.search(root) or OTHER_LIST.search(root))
    surveyor = _Surveyor(Source(root, None if is_list else file, options.encoding), options, known)
    if not is_list and surveyor.walk():
        return surveyor.read_folder(input)
    folder, found = files.expand(root) if is_list or not file else (root, [])
    named = [each for each in found if TABLE.search(each.name) or OTHER_LIST.search(each.name)]
    if not (named := [each for each in named if is_list or not files.is_clutter(each.name)]):
        raise UserError(f"{input} does not exist, or holds no files.")
    source = Source(folder, None, options.encoding)
    return _Surveyor(source, options, known).read_lists(list(map(source.photo, named)))


def no_photos(input: str, example: object = None) -> UserError:
    return UserError(
        f"Found no labelled photos in {input}.{f' {example}.' if example else ''} Give each class "
        "a folder, such as tree/1.jpg and plank/2.jpg, or give a CSV of path,label."
    )


class _Surveyor:
    def __init__(self, source: Source, options: PhotoOptions, known: Sequence[str]) -> None:
        self._source, self._options, self._known = source, options, known
        self._contents: dict[Folder, tuple[int, int]] = {}
        self._tables: list[Photo] = []
        self._texts: dict[Folder, list[Photo]] = {}
        self._digest = hashlib.sha256()
        self._notes: list[str] = []

    def walk(self) -> bool:
        """Counts the photos of each folder. False if there is no file."""
        photo = None
        for photo in self._source.walk():
            self._stamp(photo)
            if files.is_clutter(photo.path):
                continue
            folder = tuple(photo.path.split("/")[:-1])
            if not is_companion(photo.path):
                count, size = self._contents.get(folder, (0, 0))
                self._contents[folder] = count + 1, size + photo.size
            elif TABLE.search(photo.path) and len(self._tables) < _MOST_TABLES:
                self._tables.append(photo)
            elif OTHER_LIST.search(photo.path) and len(folder) <= 3:
                self._texts[folder] = [*self._texts.get(folder, ()), photo][: _MOST_TEXTS + 1]
        return photo is not None

    def read_folder(self, input: str) -> Survey:
        unclear = []
        try:
            layout = self._layout()
        except UserError as error:  # A list may settle it.
            layout, unclear = Layout(), [error]
        classes = {labels.label_key(place.label) for place in layout.places.values()} - {""}
        trusted = len(classes) > 1 or not classes.isdisjoint(map(labels.label_key, self._known))
        texts = [file for own in self._texts.values() if len(own) <= _MOST_TEXTS for file in own]
        candidates = [
            file
            for file in self._tables + texts
            if "submission" not in file.path.lower()
            and not (trusted and layout.find(tuple(file.path.split("/")[:-1])))
        ]
        samples, errors = lists.sample_lists(self._source, candidates)
        # Our own predictions have a path and a label, too.
        samples = {file: own for file, own in samples.items() if "confidence" not in own[0]}
        probes = _without_guesses(self._probe_by_name(samples))
        probes = [probe for probe in probes if probe.matches or not self._contents]
        if trusted and not any(self._overrules(probe, layout) for probe in probes):
            beside = [own for probe in probes if (own := self._beside_folders(probe, layout))]
            self._notes += [f"Not read as a list: {error}" for error in errors[:1]]
            return self._finish(Listing(self._source, layout), beside)
        if unread := [error for error in errors if "readme" not in str(error).lower()]:
            raise unread[0]
        if probes:
            return self._finish(Listing(self._source), self._labelled(probes))
        if unclear or not classes:
            raise unclear[0] if unclear else no_photos(input)
        return self._finish(Listing(self._source, layout), [])

    def read_lists(self, tables: Sequence[Photo]) -> Survey:
        samples, errors = lists.sample_lists(self._source, tables)
        if errors:
            raise errors[0]
        for table in tables:
            self._stamp(table)
        probes = lists.probe_lists(self._source, samples, _as_written, self._options)
        by_name = 2 * sum(len(p.matches) for p in probes) <= sum(map(len, samples.values()))
        if by_name:
            probes = self._probe_by_name(samples)
            for photo in filter(lambda photo: not is_companion(photo.path), self._source.walk()):
                if re.search(matching.EXTENSION, photo.path):
                    self._stamp(photo)
        for file in samples.keys() - {probe.list.file for probe in probes}:
            names = list(samples[file][0])
            if self._options.path_column:
                raise columns.missing_column("path_column", self._options.path_column, names)
            raise UserError(
                f"No column of {file.file.name} names a photo: it has {labels.some(names)}. Name "
                "one with --path_column. If it is a table to learn from, give train.main --target."
            )
        if not probes:
            raise no_photos(tables[0].file.name)
        listing = Listing(self._source, only_listed=True, by_name=by_name)
        return self._finish(listing, self._labelled(probes))

    def _stamp(self, photo: Photo) -> None:
        self._digest.update(ascii(self._source.stamp(photo)).encode())

    def _layout(self) -> Layout:
        layout = read_layout(Tree(self._contents), self._known)
        keys, own_name = (
            set(map(labels.label_key, self._known)),
            posixpath.basename(self._source.root),
        )
        found = (labels.label_key(place.label) for place in layout.places.values())
        if labels.label_key(own_name) in keys and keys.isdisjoint(found):
            return Layout({(): Place(own_name)})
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
        placed = [(row, found[0].label) for row, p in probe.matches if (found := _place(layout, p))]
        if placed and all(_BATCH_FOLDER.fullmatch(folder) for _, folder in placed):
            return bool(own.labels or own.choices)
        given, folders = [row.label for row, _ in placed], [folder for _, folder in placed]
        return (own.sure or own.path.isdigit()) and lists.cuts_across(given, folders)

    def _beside_folders(self, probe: Probe, layout: Layout) -> Probe | None:
        """What a list adds to class folders: splits, groups, or the labels of other photos."""
        own = probe.list.columns
        classes = {place.label for place in layout.places.values()}
        loose = [row for row, photo in probe.matches if not _place(layout, photo)]
        if 2 * sum(row.label in classes for row in loose if row.label) > len(probe.matches):
            return probe
        group = own.group if own.group != columns.FOLDER else ""
        if len(own.labels) == 1 and not own.sure and columns.is_group_name(own.labels[0]):
            group = own.labels[0] if self._options.split_by == "auto" else group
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

    def _finish(self, listing: Listing, probes: Sequence[Probe]) -> Survey:
        in_folders = {
            matching.folder_split(folder)
            for probe in probes
            for row, photo in probe.matches
            if not split_mentioned(row.label) and (folder := posixpath.dirname(photo.path))
        }
        missing = self._options.missing
        listing = dataclasses.replace(
            listing,
            lists=lists.with_times(probes),
            missing=frozenset(MISSING if missing is None else missing) - set(self._known),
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
        return Survey(listing, totals, grouping, self._notes + notes, self._digest.hexdigest())

    def _count(self, listing: Listing) -> collections.Counter[tuple[str, str]]:
        counts: collections.Counter[tuple[str, str]] = collections.Counter()
        for folder, (count, _) in self._contents.items():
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
                self._stamp(self._source.photo(file._replace(name=name)))
        return counts

    def _grouping(self, listing: Listing, probes: Sequence[Probe]) -> Grouping:
        split_by, tables = self._options.split_by, [table.columns for table in listing.lists]
        if time := max((own.time for own in tables), default=""):
            return Grouping(time=time)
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
            below = (listing.layout.find(folder) for folder in self._contents)
            names = {found[1][0] for found in below if found and found[1]}
        else:
            names = listing.layout.group_names(self._contents) if split_by == "auto" else set()
        what = "subfolders" if column in ("", columns.FOLDER) else f"values of {column}"
        if asked and len(names) < FEWEST_GROUPS:
            raise UserError(
                f"--split_by={split_by} needs at least {FEWEST_GROUPS} {what}, one for each "
                f"split, and the input has {len(names)}."
            )
        named = columns.is_group_name(column) or all(map(_GROUP_FOLDER.fullmatch, names))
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
            raise UserError(
                f"The zip's class names are garbled: {labels.some(names, 3)}.\n{advice}"
            )
        self._notes.append(f"If {labels.some(names, 3)} is misspelt: {advice}")


def _place(layout: Layout, photo: Photo) -> tuple[Place, Folder] | None:
    return layout.find(tuple(photo.path.split("/")[:-1]))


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
