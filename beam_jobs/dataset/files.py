"""Files by path or URL. URLs go through Beam's file systems, which every worker has.

Local paths go straight to the operating system, so that a rerun need not import Beam.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from beam_jobs.dataset.startup import allow_optional_modules

_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}


class File(NamedTuple):
    name: str  # Relative to the folder that was listed, with forward slashes.
    size: int
    modified: int  # Nanoseconds.
    problem: str = ""  # Why it cannot be read: a broken link, a pipe, a closed folder.


def is_remote(path: str) -> bool:
    return "://" in path


def absolute(path: str) -> str:
    """A path that means the same in any working directory."""
    if is_remote(path):
        return path.rstrip("/")
    # Path.expanduser raises on a name such as "~1.jpg".
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def is_clutter(name: str) -> bool:
    """Whether a relative path is hidden, or something that a file browser left behind."""
    return any(
        part.lower() in _CLUTTER or (part.startswith(".") and part not in (".", ".."))
        for part in name.split("/")
    )


def open_file(path: str, mode: str = "rb") -> BinaryIO:
    """Opens to read ("rb") or write ("wb"), as is: a .gz name does not mean compression."""
    if is_remote(path):
        with _beam() as systems:
            opener = systems.open if mode == "rb" else systems.create
            return opener(path, compression_type="uncompressed")
    if mode == "rb":
        return Path(path).open("rb")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path).open("wb")


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    with open_file(path, "wb") as file:
        file.write(content)


def stat_file(path: str) -> File | None:
    """The regular file at `path`, named by that whole path, or None if there is none."""
    if is_remote(path):
        with _beam() as systems:
            if path.count("/") < 3 or not systems.exists(path):  # The first is a bare bucket.
                return None
            found = systems.get_filesystem(path).metadata(path)
        return File(path, found.size_in_bytes, int(found.last_updated_in_seconds * 1e9))
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a closed folder.)
        return None
    return _described(path, Path(path).stat())


def list_files(folder: str) -> list[File]:
    """Every file below `folder`, clutter included, by name. Empty if there is no such folder.

    Links are followed, unless they lead up or to a folder that is listed anyway.
    """
    if not is_remote(folder):
        if not Path(folder).is_dir():
            return []
        root = Path(folder).resolve()
        return sorted(_walk(root, "", root, set()))
    prefix = folder.rstrip("/") + "/"
    with _beam() as systems:
        # `match` would read brackets and stars in the folder's name as a pattern.
        found = list(systems.get_filesystem(prefix)._list(prefix))
    return sorted(
        File(file.path[len(prefix) :], file.size_in_bytes, int(file.last_updated_in_seconds * 1e9))
        for file in found
        if not file.path.endswith("/")
    )


def copy_files(sources: list[str], targets: list[str]) -> None:
    """Copies within remote storage, where no bytes come to this machine."""
    with _beam() as systems:
        systems.copy(sources, targets)


def move_files(sources: list[str], targets: list[str]) -> None:
    if sources and is_remote(sources[0]):
        with _beam() as systems:
            systems.rename(sources, targets)
        return
    for source, target in zip(sources, targets, strict=True):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(source).replace(target)


def remove_file(path: str) -> None:
    if not is_remote(path):
        Path(path).unlink(missing_ok=True)
    elif stat_file(path):
        with _beam() as systems:
            systems.delete([path])


def remove_folder(folder: str) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif paths := [f"{folder}/{file.name}" for file in list_files(folder)]:
        with _beam() as systems:
            systems.delete(paths)


def _described(name: str, status: os.stat_result, problem: str = "") -> File:
    # The later time also notices new permissions, and a replacement that kept the old date.
    return File(name, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns), problem)


def _walk(folder: Path, prefix: str, root: Path, followed: set[Path]) -> Iterator[File]:
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        name = prefix + entry.name
        try:
            if entry.is_dir():
                real = Path(entry.path).resolve()
                if entry.is_symlink():
                    if not _leads_somewhere_new(real, folder, root, followed):
                        continue
                    followed.add(real)
                yield from _walk(real, f"{name}/", root, followed)
            else:
                status = entry.stat()
                problem = "" if entry.is_file() else "not a regular file"
                yield _described(name, status, problem)
        except OSError as error:
            yield File(name, 0, 0, "broken link" if entry.is_symlink() else str(error.strerror))


def _leads_somewhere_new(target: Path, folder: Path, root: Path, followed: set[Path]) -> bool:
    if target in followed or folder.is_relative_to(target) or root.is_relative_to(target):
        return False
    return not target.is_relative_to(root) or is_clutter(target.relative_to(root).as_posix())


@contextlib.contextmanager
def _beam() -> Iterator[Any]:
    allow_optional_modules()
    from apache_beam.io.filesystems import FileSystems

    try:
        yield FileSystems
    except OSError:
        raise
    except Exception as error:  # Each store's client has errors of its own.
        raise OSError(str(error)) from error
