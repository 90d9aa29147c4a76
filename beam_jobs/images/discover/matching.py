"""Finding the file that a list's row means."""

import collections
import functools
import posixpath
import re
import unicodedata
from collections.abc import Iterable

from beam_jobs.common import files
from beam_jobs.dataset.splits import split_mentioned
from beam_jobs.images.discover.photo import EXTENSION, Photo, is_companion

_ENDING = re.compile(f"{EXTENSION}$")


def stem(path: str) -> str:
    """What a file's name shares with every way to write it in a list."""
    return _parts(path)[-1]


def is_candidate(path: str) -> bool:
    return not (files.is_clutter(path) or is_companion(path))


def whole_path(cell: str, table: str) -> str:
    cell = cell.replace("\\", "/")
    is_whole = cell.startswith(("gs://", "~/"))
    if "://" in cell and not is_whole:
        return cell
    return files.absolute(posixpath.join("" if is_whole else posixpath.dirname(table), cell))


def files_in(folder: str) -> Iterable[files.File]:
    """A folder's own files. A Mac spells accents in two characters, and a list may not."""
    if "://" in folder and not folder.startswith("gs://"):
        return
    forms = (unicodedata.normalize(form, folder) for form in ("NFC", "NFD"))
    for spelling in dict.fromkeys([folder, *forms]):
        found = None
        for found in files.walk(f"{spelling}/", deep=False):
            yield found._replace(name=f"{spelling}/{found.name}")
        if found:
            return


class Folders:
    """Looks paths up as they are written. Each folder is listed once, since a bucket is slow."""

    def __init__(self) -> None:
        self._listed = functools.cache(
            lambda folder: {_composed(file.name): file for file in files_in(folder)}
        )

    def find(self, whole: str) -> files.File | None:
        return self._listed(posixpath.dirname(whole)).get(_composed(whole))


class Index:
    """Finds files by the ends of their paths: rows may lack the folder or the extension."""

    def __init__(self, found: Iterable[Photo]) -> None:
        self._by_stem = collections.defaultdict(list)
        for photo in found:
            self._by_stem[stem(photo.path)].append(photo)
        self._names_recur = any(len(set(map(_split, own))) > 1 for own in self._by_stem.values())

    def find(self, cell: str, table: str, split: str | None) -> list[Photo]:
        """The likeliest files for a row, which the list at `table` puts in `split`."""
        parts = _parts(cell)
        is_foreign = bool(re.match(r"[/\\]|\w+:", cell))  # A whole path of another machine.
        beside = _parts(posixpath.join(posixpath.dirname(table), cell))
        ranked = collections.defaultdict(list)
        for photo in self._by_stem.get(parts[-1], ()):
            own = _parts(photo.path)
            shared = min(len(own), len(parts))
            if own[-shared:] != parts[-shared:] and not (is_foreign and own[-2:] == parts[-2:]):
                continue
            # Kaggle numbers train and test photos alike, so 5.jpg of train.csv is not test/5.jpg.
            agrees = _split(photo) in (None, split or "train")
            if own == beside or agrees or len(parts) > 1 or not self._names_recur:
                exact = _composed(photo.path).endswith(_composed(posixpath.basename(cell)))
                rank = own == beside, exact, _split(photo) == split, shared, -len(own)
                ranked[rank].append(photo)
        return ranked[max(ranked)] if ranked else []


def _composed(path: str) -> str:
    return unicodedata.normalize("NFC", path)


def _parts(path: str) -> list[str]:
    plain = _ENDING.sub("", _composed(path).replace("\\", "/")).lower()
    return [part for part in plain.split("/") if part not in ("", ".", "..")] or [""]


def _split(photo: Photo) -> str | None:
    return folder_split(posixpath.dirname(photo.path))


@functools.lru_cache(maxsize=1024)
def folder_split(folder: str) -> str | None:
    """The split that the nearest folder of this path mentions."""
    return next(filter(None, map(split_mentioned, reversed(folder.split("/")))), None)
