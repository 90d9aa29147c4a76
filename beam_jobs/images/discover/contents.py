"""What one walk over an input shows. It grows with the folders, and not with the photos."""

import collections
import hashlib
import posixpath
import re
import zlib

from beam_jobs.common import files
from beam_jobs.dataset.splits import split_mentioned
from beam_jobs.images.discover.layout import Folder
from beam_jobs.images.discover.photo import Photo, is_companion
from beam_jobs.images.discover.rows import OTHER_LIST, TABLE

_MOST_TABLES, _MOST_TEXTS = 1000, 20  # More are one for each photo, and no lists.
_MAYBE_DEEP = re.compile(r"\.(png|tiff?|jp2)$", re.IGNORECASE)
_DEEP_SAMPLE = 48


class Contents:
    def __init__(self) -> None:
        self.files = 0
        self.folders: dict[Folder, tuple[int, int]] = {}  # -> Its photos, and their bytes.
        self.maybe_deep: list[Photo] = []  # A sample of those in a format that can hold 16 bits.
        self._tables: list[Photo] = []
        self._texts: dict[Folder, list[Photo]] = {}
        self._named_splits: collections.Counter[tuple[Folder, str | None]] = collections.Counter()
        self._digest = hashlib.sha256()

    @property
    def digest(self) -> str:
        """Changes with any file that was seen, but not with where the input lies."""
        return self._digest.hexdigest()

    @property
    def lists(self) -> list[Photo]:
        """Files that might list photos."""
        texts = (own for own in self._texts.values() if len(own) <= _MOST_TEXTS)
        return self._tables + [file for own in texts for file in own]

    @property
    def has_splits_in_names(self) -> bool:
        """Whether folders mix photos named as train_1.jpg and test_1.jpg, and hold few others."""
        counts = self._named_splits
        unnamed = sum(counts[folder, None] for folder in self.folders)
        mixed = [
            counts[folder, "train"] and counts[folder, "test"] + counts[folder, "validation"]
            for folder in self.folders
        ]
        return 20 * unnamed <= counts.total() and 2 * sum(map(bool, mixed)) > len(mixed)

    def add(self, photo: Photo) -> None:
        self.stamp(photo)
        if files.is_clutter(photo.path):
            return
        folder = photo.folder
        if not is_companion(photo.path):
            count, size = self.folders.get(folder, (0, 0))
            self.folders[folder] = count + 1, size + photo.size
            self._named_splits[folder, split_mentioned(posixpath.basename(photo.path))] += 1
            self.consider(photo)
        elif TABLE.search(photo.path) and len(self._tables) < _MOST_TABLES:
            self._tables.append(photo)
        elif OTHER_LIST.search(photo.path) and len(folder) <= 3:
            self._texts[folder] = [*self._texts.get(folder, ()), photo][: _MOST_TEXTS + 1]

    def stamp(self, photo: Photo) -> None:
        self.files += 1
        self._digest.update(ascii((photo.path, photo.size, photo.file.modified)).encode())

    def consider(self, photo: Photo) -> None:
        """For `maybe_deep`, which is the same in whatever order the photos come."""
        sample = self.maybe_deep
        if _MAYBE_DEEP.search(photo.path) and (
            len(sample) < _DEEP_SAMPLE or _lot(photo) < _lot(sample[-1])
        ):
            self.maybe_deep = sorted({*sample, photo}, key=_lot)[:_DEEP_SAMPLE]


def _lot(photo: Photo) -> tuple[int, str]:
    return zlib.crc32(ascii(photo.path).encode()), photo.path
