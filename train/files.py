"""Listing and writing that are safe on a disk and in a bucket."""

import contextlib
import fnmatch
import os
from collections.abc import Iterator
from typing import IO

from etils import epath


def children(folder: epath.Path, pattern: str = "*") -> list[epath.Path]:
    """Sorted. Unlike `glob`, it does not take brackets in the folder's own name for a pattern."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in found if fnmatch.fnmatch(path.name, pattern))


@contextlib.contextmanager
def replacing(path: epath.Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if hasattr(file, "fileno"):  # Objects in a bucket are durable once closed.
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
