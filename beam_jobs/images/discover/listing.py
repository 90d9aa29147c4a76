"""Going through an input, once it is known how to read it."""

import dataclasses
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from beam_jobs.common import files
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.dataset.splits import split_mentioned
from beam_jobs.images.discover.layout import Layout, is_unlabelled
from beam_jobs.images.discover.lists import PhotoList, Row
from beam_jobs.images.discover.matching import (
    Folders,
    Index,
    folder_split,
    is_candidate,
    whole_path,
)
from beam_jobs.images.discover.photo import Photo, is_companion
from beam_jobs.images.discover.rows import SEVERAL
from beam_jobs.images.discover.source import Source
from beam_jobs.images.labels import tidy

CLUTTER = "clutter: a hidden or system file"
NO_CLASS = "not inside a class folder"
NO_LABEL = "no label"
UNLISTED = "no list gives it a label"


class LeftOut(NamedTuple):
    item: Rejected
    harmless: bool = True

    @property
    def is_unlabelled(self) -> bool:
        return self.item.reason in (NO_CLASS, NO_LABEL, UNLISTED) and not is_companion(
            self.item.path
        )


@dataclasses.dataclass(frozen=True)
class Listing:
    """How to list an input. It grows with the classes, and holds nothing for each photo."""

    source: Source
    layout: Layout = dataclasses.field(default_factory=Layout)
    lists: Sequence[PhotoList] = ()
    only_listed: bool = False  # Whether the input is the lists, and not the folder around them.
    by_name: bool = True  # Whether rows need an `Index`, or are paths as they stand.
    split_folders: bool = False  # Whether listed photos take their split from their folders.
    split_names: bool = False  # Whether photos in class folders take it from their names.
    spellings: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Spelling -> class.
    missing: frozenset[str] = frozenset()  # Labels in a list that stand for none.

    def __iter__(self) -> Iterator[Photo | LeftOut]:
        """Every file and every row, once."""
        found: Iterator[Photo] | list[Photo] = self.source.walk() if self.by_name else []
        if self.lists:
            found = list(found)
        index = Index(p for p in found if is_candidate(p.path)) if self.lists else Index(())
        folders, used = Folders(), set()
        remarks: dict[str, Row] = {}  # From lists that give only splits or groups.
        for table in sorted(self.lists, key=lambda table: bool(table.columns.labels)):
            for row in table.rows(self.source):
                photo = self._locate(row, table, index, folders)
                if table.columns.labels:
                    used.add(photo.path)
                    yield self._listed(photo, row, remarks.get(photo.path, row))
                elif row.split not in (None, "train") or photo.path not in remarks:
                    remarks[photo.path] = row
        for photo in () if self.only_listed else found:
            if photo.path not in used:
                yield self._placed(photo, remarks.get(photo.path))

    def _locate(self, row: Row, table: PhotoList, index: Index, folders: Folders) -> Photo:
        if not row.path:
            return table.file
        matches = index.find(row.path, table.file.path, row.split)
        if len(matches) == 1:
            return matches[0]
        path = row.path
        if "://" not in path:
            path = posixpath.join(posixpath.dirname(table.file.path), path)
        whole = whole_path(row.path, table.file.file.name)
        problem = f"no such file: {whole}"
        if matches:
            problem = f"may be {matches[0].path} or {matches[1].path}"
        file = None if self.source.zipped else folders.find(whole)
        file = file or files.File(whole, 0, 0, problem)
        return Photo(path, "", None, file, file.size)

    def _listed(self, photo: Photo, row: Row, remark: Row) -> Photo | LeftOut:
        several = SEVERAL in row.label and f"several labels: {row.label.replace(SEVERAL, ', ')}"
        if problem := row.problem or several:
            return LeftOut(Rejected(photo.path, row.line, problem), harmless=False)
        if not self.is_label(row.label):
            return LeftOut(Rejected(photo.path, row.line, NO_LABEL))
        split = remark.split if remark.split not in (None, "train") else row.split or remark.split
        if self.split_folders:
            split = split or folder_split(posixpath.dirname(photo.path))
        label, group = self._spelt(row.label), row.group or remark.group
        return photo._replace(label=label, split=split, line=row.line, group=group)

    def _placed(self, photo: Photo, remark: Row | None) -> Photo | LeftOut:
        if files.is_clutter(photo.path):
            return LeftOut(Rejected(photo.path, None, CLUTTER))
        if not (found := self.layout.find(photo.folder)):
            is_list = any(table.file.path == photo.path for table in self.lists)
            reason = "a list of photos" if is_list else UNLISTED if self.lists else NO_CLASS
            return LeftOut(Rejected(photo.path, None, reason))
        (label, split, _), below = found
        group = "/".join(below[: self.layout.group_depth])
        if self.split_names:
            split = split or split_mentioned(posixpath.basename(photo.path))
        if remark:
            split, group = split or remark.split, remark.group or group
        return photo._replace(label=self._spelt(label), split=split, group=group)

    def is_label(self, cell: str) -> bool:
        if cell in self.spellings:
            return True
        return bool(cell) and cell not in self.missing and not is_unlabelled(cell)

    def _spelt(self, label: str) -> str:
        return self.spellings.get(label) or tidy(label)
