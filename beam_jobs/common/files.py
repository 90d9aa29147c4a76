"""Files on a disk or in a gs:// bucket. All reading and writing of users' paths goes through here.

Only a URL imports Beam, so that training, prediction and an unchanged rerun start quickly.
"""

import contextlib
import fnmatch
import glob
import io
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

from beam_jobs.common.errors import UserError

# An etils path serves to join and split names. Its own file methods would need TensorFlow.
type PathLike = str | os.PathLike[str]

SECONDS_BETWEEN_WRITES = 1.0  # A bucket allows no more to one object.

_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WILDCARD = re.compile(r"[*?[]")


class File(NamedTuple):
    name: str  # Relative to the folder that was listed, with forward slashes.
    size: int
    modified: int  # Changes whenever the file is written.
    problem: str = ""  # Why it cannot be read: a broken link, a pipe, a closed folder.


def is_remote(path: PathLike) -> bool:
    """Whether it is in a bucket. Fails for any other kind of URL."""
    scheme = _SCHEME.match(os.fspath(path))
    if scheme and scheme[0] != "gs://":
        raise UserError(f"{scheme[0]} paths are not supported. Use a local path or a gs:// bucket.")
    return bool(scheme)


def absolute(path: PathLike) -> str:
    """A path that means the same in any working directory. It has forward slashes, as URLs do."""
    if is_remote(path):
        return os.fspath(path).rstrip("/")
    # Path.expanduser raises on a name such as "~1.jpg".
    return os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")  # noqa: PTH100, PTH111


def real_path(path: PathLike) -> str:
    """`absolute`, with links followed, so that two names for one place are equal."""
    return absolute(path if is_remote(path) else os.path.realpath(absolute(path)))


def is_inside(path: PathLike, folder: PathLike) -> bool:
    return f"{real_path(path)}/".startswith(f"{real_path(folder).rstrip('/')}/")


def is_clutter(name: str) -> bool:
    """Whether a relative path is hidden, or something that a file browser left behind."""
    return any(
        part.lower() in _CLUTTER or (part.startswith(".") and part not in (".", ".."))
        for part in name.split("/")
    )


def open_file(path: PathLike) -> BinaryIO:
    """Opens to read. The file is buffered, and can seek and peek."""
    return _bucket().open_to_read(os.fspath(path)) if is_remote(path) else Path(path).open("rb")


def create_file(path: PathLike) -> contextlib.AbstractContextManager[BinaryIO]:
    """Opens to write from start to end, making any folders. For scratch files: see `replacing`."""
    if is_remote(path):
        return _bucket().create(os.fspath(path))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path).open("wb")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is whole and on the disk."""
    if is_remote(path):
        with create_file(path) as file:
            yield file
        return
    partial = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with create_file(partial) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_bytes(path: PathLike) -> bytes:
    # Unbuffered, since each further system call is another wait for the GIL.
    with open_file(path) if is_remote(path) else io.FileIO(path) as file:
        return file.read()


def write_bytes(path: PathLike, content: bytes) -> None:
    with create_file(path) as file:
        file.write(content)


def write_arrays(path: PathLike, *arrays: Any, **named: Any) -> None:
    """An .npz file, which replaces `path` once it is whole."""
    import numpy as np

    content = io.BytesIO()  # Zip files are written with seeks, which a bucket does not allow.
    np.savez(content, *arrays, allow_pickle=False, **named)
    with replacing(path) as file:
        file.write(content.getbuffer())


def read_arrays(path: PathLike) -> dict[str, Any] | None:
    """Those of an .npz file, in their order. None if it is damaged."""
    import numpy as np

    content = io.BytesIO(read_bytes(path))
    try:
        return dict(np.load(content, allow_pickle=False))
    except MemoryError:
        raise
    except Exception:  # Damage can make zipfile and NumPy raise nearly anything.
        return None


def stat_file(path: PathLike) -> File | None:
    """The regular file at `path`, named by that whole path, or None if there is none."""
    path = os.fspath(path)
    if is_remote(path):
        found = _bucket().stat(path)
        return File(path, *found) if found else None
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a closed folder.)
        return None
    return _described(path, Path(path).stat())


def walk(folder: PathLike, deep: bool = True) -> Iterator[File]:
    """Every file below `folder`, clutter included, in flat memory. None if there is no folder.

    Links are followed, unless they lead up or to a folder that is listed anyway. Without `deep`,
    subfolders are left out.
    """
    if is_remote(folder):
        return itertools.starmap(File, _bucket().objects(f"{absolute(folder)}/", deep))
    if not os.path.isdir(folder):  # noqa: PTH112
        return iter(())
    root = Path(folder).resolve()
    return _walk(root, "", root, set(), deep)


def list_files(folder: PathLike) -> list[File]:
    """What `walk` finds, sorted by name."""
    return sorted(walk(folder))


def expand(input: PathLike) -> tuple[str, list[File]]:
    """A folder, and the sorted files, named relative to it, that a file, folder or glob stands for.

    A name that exists is never a pattern. A folder that a glob matches gives all its files.
    """
    path = absolute(input)
    if file := stat_file(path):
        folder, _, name = path.rpartition("/")
        return folder, [file._replace(name=name)]
    if (found := list_files(path)) or not _WILDCARD.search(path):
        return path, found
    folder = _WILDCARD.split(path)[0].rpartition("/")[0]
    pattern = path.removeprefix(f"{folder}/")
    if is_remote(path):
        parts = pattern.split("/")
        return folder, [file for file in list_files(folder) if _fits(file.name.split("/"), parts)]
    for name in glob.iglob(pattern, root_dir=f"{folder}/", recursive=True):  # noqa: PTH207
        if file := stat_file(f"{folder}/{name}"):
            found.append(file._replace(name=name))
        below = walk(f"{folder}/{name}")
        found += [file._replace(name=Path(name, file.name).as_posix()) for file in below]
    return folder, sorted(set(found))


def copy_file(source: PathLike, target: PathLike) -> None:
    """From anywhere to anywhere. The target is replaced only once it is whole."""
    if is_remote(source) and is_remote(target):
        copy_files([os.fspath(source)], [os.fspath(target)])
        return
    with open_file(source) as old, replacing(target) as new:
        shutil.copyfileobj(old, new, 1 << 20)


def copy_files(sources: Sequence[str], targets: Sequence[str]) -> None:
    """Copies within a bucket, where no bytes come to this machine."""
    if sources:
        _bucket().copy(sources, targets)


def move_files(sources: Sequence[str], targets: Sequence[str]) -> None:
    if sources and is_remote(sources[0]):
        copy_files(sources, targets)
        remove_files(sources)
        return
    for source, target in zip(sources, targets, strict=True):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(source).replace(target)


def remove_files(paths: Iterable[PathLike]) -> None:
    """Those that are not there are no error. A bucket takes a hundred in one request."""
    for batch in itertools.batched((os.fspath(path) for path in paths), 100, strict=False):
        if is_remote(batch[0]):
            _bucket().delete(batch)
        else:
            for path in batch:
                Path(path).unlink(missing_ok=True)


def remove_folder(folder: PathLike) -> None:
    if is_remote(folder):
        remove_files(f"{absolute(folder)}/{file.name}" for file in walk(folder))
    else:
        shutil.rmtree(folder, ignore_errors=True)


def _bucket() -> ModuleType:
    from beam_jobs.common import bucket

    return bucket


def _fits(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path, or a folder above it, matches a glob. Both are cut at their slashes."""
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return _fits(names, pattern[1:]) or _fits(names[1:], pattern)
    return fnmatch.fnmatchcase(names[0], pattern[0]) and _fits(names[1:], pattern[1:])


def _described(name: str, status: os.stat_result, problem: str = "") -> File:
    # The later time also notices new permissions, and a replacement that kept the old date.
    return File(name, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns), problem)


def _walk(folder: Path, prefix: str, root: Path, followed: set[Path], deep: bool) -> Iterator[File]:
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        name = prefix + entry.name
        try:
            if not entry.is_dir():
                yield _described(
                    name, entry.stat(), "" if entry.is_file() else "not a regular file"
                )
            elif deep:
                real = Path(entry.path).resolve()
                if entry.is_symlink():
                    if not _leads_somewhere_new(real, folder, root, followed):
                        continue
                    followed.add(real)
                yield from _walk(real, f"{name}/", root, followed, deep)
        except OSError as error:
            yield File(name, 0, 0, "broken link" if entry.is_symlink() else str(error.strerror))


def _leads_somewhere_new(target: Path, folder: Path, root: Path, followed: set[Path]) -> bool:
    if target in followed or folder.is_relative_to(target) or root.is_relative_to(target):
        return False
    return not target.is_relative_to(root) or is_clutter(target.relative_to(root).as_posix())
