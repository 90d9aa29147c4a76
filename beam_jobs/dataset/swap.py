"""Putting a finished folder in the place of the old one."""

import ctypes
import os
import sys
from pathlib import Path

from beam_jobs.common import files
from beam_jobs.dataset import manifest

_AT_WORKING_DIRECTORY = -100
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.
_OPENERS = ("dataset_info.json", manifest.FILE_NAME)  # No reader opens a dataset without these.


def swap_local(new: str, target: str) -> None:
    """One step where the file system can do it. Otherwise, for an instant, there is no target."""
    if Path(target).exists():
        if _exchange(new, target):
            return
        Path(target).rename(f"{new}.old")
    Path(new).rename(target)


def swap_remote(new: str, target: str) -> None:
    """Object stores cannot rename a folder: the dataset is closed, refilled, then opened again.

    `new` stays whole, so that calling this again finishes an interrupted swap.
    """
    for name in _OPENERS:
        files.remove_files([f"{target}/{name}"])
    files.remove_folder(target)
    contents = [file.name for file in files.list_files(new) if file.name not in _OPENERS]
    for names in (contents, *([name] for name in _OPENERS)):
        files.copy_files(
            [f"{new}/{name}" for name in names], [f"{target}/{name}" for name in names]
        )


def _exchange(first: str, second: str) -> bool:
    if sys.platform == "win32":
        return False
    system = ctypes.CDLL(None)
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(system, "renameat2"):
        here = _AT_WORKING_DIRECTORY
        return system.renameat2(here, one, here, other, _EXCHANGE) == 0
    return hasattr(system, "renamex_np") and system.renamex_np(one, other, _EXCHANGE) == 0
