"""Finding the photos of an input, with their classes. Opens no photo, and needs no Beam."""

import dataclasses
import functools
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beam_jobs.common import files
from beam_jobs.common.errors import NeedsReadFlag, UserError
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.dataset.splits import split_mentioned, split_named
from beam_jobs.images import archive, labels
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.layout import Place, read_layout

MAX_FILE_BYTES = 512 * 2**20
CLUTTER = "clutter: a hidden or system file"

_TABLE = re.compile(r"[^./][^/]*\.[ct]sv(\.gz)?$", re.IGNORECASE)
_COMPANION = re.compile(
    r"(\.(txt|md|json|xml|xmp|aae|ya?ml|[ct]sv|xlsx?|docx?|pdf|html?|py|ipynb|log|db|zip|gz"
    r"|mov|mp4|avi)|(^|/)(readme|licen[cs]e))$",
    re.IGNORECASE,
)
_COLUMNS = {
    "path": ("path", "filepath", "file_path", "image_path", "filename", "file", "image"),
    "label": ("label", "class"),
    "split": ("split",),
}


class Photo(NamedTuple):
    path: str  # Relative to the input, or as the CSV gives it.
    label: str
    split: str | None  # The user's own.
    file: files.File  # The photo, or the zip that holds it, named by its whole path.
    size: int
    member: int | None = None  # Its position in the zip.
    line: int | None = None  # Its line in the CSV.

    def read(self) -> bytes:
        """The file's content. Thread-safe. Raises `UnreadablePhoto`."""
        if self.file.problem:
            raise UnreadablePhoto(self.file.problem)
        if self.size > MAX_FILE_BYTES:
            raise UnreadablePhoto(f"too large: over {MAX_FILE_BYTES >> 20} MiB")
        if self.member is None:
            try:
                return files.read_bytes(self.file.name)
            except (FileNotFoundError, PermissionError) as error:  # Others are not the file's.
                raise UnreadablePhoto(str(error.strerror)) from error
        try:
            return archive.read_member(self.file, self.member)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            reason = "it needs a password" if "encrypted" in str(error) else error
            raise UnreadablePhoto(f"cannot be unzipped: {reason}") from error


@dataclasses.dataclass
class Found:
    """Every file or CSV row is in one of the three lists."""

    photos: list[Photo] = dataclasses.field(default_factory=list)
    ignored: list[Rejected] = dataclasses.field(default_factory=list)  # Clutter and strays.
    unusable: list[Rejected] = dataclasses.field(default_factory=list)  # Faulty CSV rows.
    notes: list[str] = dataclasses.field(default_factory=list)  # For the summary.

    def __len__(self) -> int:
        return len(self.photos) + len(self.ignored) + len(self.unusable)


def is_companion(path: str) -> bool:
    """Whether the name is that of a note, annotation or video, which often lie among photos."""
    return bool(_COMPANION.search(path))


def files_below(folder: str) -> list[str]:
    """Every file below `folder` that is not clutter, sorted, each starting with `folder`."""
    names = (file.name for file in files.list_files(folder))
    return [posixpath.join(folder, name) for name in names if not files.is_clutter(name)]


def find_photos(input: str, known: Sequence[str] = ()) -> Found:
    """The labelled photos of a folder, a zip, or CSV files. There is at least one.

    Args:
        known: Class names. Labels are spelled as they are here, and a folder that has one of
            these names is a class, even if it is the only one or the input itself.
    """
    root = files.absolute(input)
    file = files.stat_file(root)
    if file and not _TABLE.search(root):
        found = _from_tree(root, archive.list_members(file), known, file)
    elif not file and (listed := files.list_files(root)):
        found = _from_tree(root, [(each, None) for each in listed], known)
        tables = [each.name for each in listed if _TABLE.match(each.name)]
        classes = {labels.label_key(photo.label) for photo in found.photos}
        if tables and len(classes) < 2 and classes.isdisjoint(map(labels.label_key, known)):
            found = _from_table(root)
        elif tables:
            found.notes.append(f"The folders gave the labels. To use {tables[0]}, make it --input.")
    elif file or re.search(r"[*?[]", root):
        found = _from_table(root)
    else:
        raise UserError(f"{input} does not exist, or holds no files.")
    if not found.photos:
        example = f" {found.unusable[0]}." if found.unusable else ""
        raise UserError(
            f"Found no labelled photos in {input}.{example} Give each class a folder, such as "
            "tree/1.jpg and plank/2.jpg, or give a CSV of path,label."
        )
    names, notes = labels.unify((photo.label for photo in found.photos), known)
    found.photos = [photo._replace(label=names[photo.label]) for photo in found.photos]
    found.notes += notes
    return found


def _from_tree(
    root: str,
    listed: Sequence[tuple[files.File, int | None]],
    known: Sequence[str],
    zipped: files.File | None = None,
) -> Found:
    found = Found()
    kept = []
    for file, member in listed:
        if files.is_clutter(file.name):
            found.ignored.append(Rejected(file.name, None, CLUTTER))
        else:
            kept.append((file, member, tuple(file.name.split("/")[:-1])))
    folders = [folder for file, _, folder in kept if not is_companion(file.name)]
    places = read_layout(folders, known)
    keys = set(map(labels.label_key, known))
    own_name = posixpath.basename(root)
    if labels.label_key(own_name) in keys and not any(
        labels.label_key(place.label) in keys for place in places.values()
    ):
        places = {(): Place(own_name)}
    depths = {len(folder) for folder in places}
    strays = []
    for file, member, folder in kept:
        place = next((places[folder[:depth]] for depth in depths if folder[:depth] in places), None)
        if place and place.label.strip():
            whole = zipped or file._replace(name=f"{root}/{file.name}")
            found.photos.append(Photo(file.name, *place, whole, file.size, member))
        else:
            found.ignored.append(Rejected(file.name, None, "not inside a class folder"))
            strays += [] if is_companion(file.name) else [file.name]
    if strays:
        found.notes.append(f"Left out, as in no class folder: {labels.some(strays, 3)}.")
    return found


def _from_table(input: str) -> Found:
    found = Found()
    seen = set()

    @functools.cache
    def remote_folder(folder: str) -> dict[str, files.File]:  # One request, not one a photo.
        return {f"{folder}/{file.name}": file for file in files.list_files(folder)}

    def look_up(whole: str) -> files.File:
        remote = files.is_remote(whole)
        file = (
            remote_folder(posixpath.dirname(whole)).get(whole) if remote else files.stat_file(whole)
        )
        return (file or files.File("", 0, 0, f"no such file: {whole}"))._replace(name=whole)

    for table, line, row in _listed_rows(input):
        path, label, split = _cells(row, table)
        source = posixpath.basename(table)
        own = split_named(split) if split else split_mentioned(source)
        if not path:
            found.unusable.append(Rejected(source, line, "no path"))
        elif not label:
            found.unusable.append(Rejected(path, line, "no label"))
        elif split and not own:
            reason = f"split {split!r} is not train, validation or test"
            found.unusable.append(Rejected(path, line, reason))
        else:
            beside = files.is_remote(path) or path.startswith("~/")
            whole = files.absolute(posixpath.join("" if beside else posixpath.dirname(table), path))
            if (whole, label, own) in seen:
                found.ignored.append(Rejected(path, line, f"repeats an earlier row ({source})"))
                continue
            seen.add((whole, label, own))
            file = look_up(whole)
            found.photos.append(Photo(path, label, own, file, file.size, line=line))
    return found


def _listed_rows(input: str) -> Iterator[tuple[str, int, dict[str, str]]]:
    from beam_jobs.tables.sources.read import read_rows

    try:
        yield from read_rows(input)
    except NeedsReadFlag as error:  # This job has no such flags.
        raise UserError(
            f"{error.cause} Save the list as CSV in UTF-8, with the header path,label."
        ) from error


def _cells(row: dict[str, str], table: str) -> tuple[str, str, str]:
    cells = {name.strip().lower(): cell.strip() for name, cell in row.items()}
    path, label, split = (
        next((cells[name] for name in names if name in cells), None) for names in _COLUMNS.values()
    )
    if path is None or label is None:
        raise UserError(
            f"{table} needs a header with the columns path and label, and has "
            f"{labels.some(list(row))}. If it is a table to learn from, give train.main --target."
        )
    return path.replace("\\", "/"), label, split or ""
