"""Listing and writing that are safe on a disk and in a bucket."""

import fnmatch

from etils import epath


def children(folder: epath.Path, pattern: str = "*") -> list[epath.Path]:
    """Sorted. Unlike `glob`, it does not take brackets in the folder's own name for a pattern."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in found if fnmatch.fnmatch(path.name, pattern))
