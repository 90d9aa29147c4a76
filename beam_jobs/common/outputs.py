"""The one rule for files in users' folders: replace only what we can prove that we wrote.

The proof is a receipt: a hidden file beside the output that holds its digest. A dataset's manifest
and an export's side file are the receipts of those.
"""

import contextlib
import hashlib
import posixpath
from collections.abc import Iterator
from typing import BinaryIO

from beam_jobs.common import files
from beam_jobs.common.errors import UserError


def digest(path: files.PathLike) -> str:
    with files.open_file(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def is_ours(path: files.PathLike) -> bool:
    """Whether `writing` wrote this file, and nobody has changed it since."""
    receipt = _receipt(path)
    if not (files.stat_file(receipt) and files.stat_file(path)):
        return False
    return files.read_bytes(receipt) == digest(path).encode()


def is_replaceable(path: files.PathLike) -> bool:
    file = files.stat_file(path)
    return is_ours(path) if file and file.size else not any(files.walk(path))


def check_replaceable(path: files.PathLike) -> None:
    if not is_replaceable(path):
        raise UserError(
            f"{path} is in the way: this command did not write it, or it has been changed since. "
            "Move it, or choose another --output."
        )


@contextlib.contextmanager
def writing(path: files.PathLike) -> Iterator[BinaryIO]:
    """Like `files.replacing`, but it refuses someone else's file, and leaves a receipt."""
    path = files.real_path(path)
    check_replaceable(path)
    with files.replacing(path) as file:
        yield file
        check_replaceable(path)  # Again, since the writing may have taken hours.
    files.write_bytes(_receipt(path), digest(path).encode())


def remove_if_ours(path: files.PathLike) -> None:
    if is_ours(path):
        files.remove_files([path, _receipt(path)])


def _receipt(path: files.PathLike) -> str:
    folder, name = posixpath.split(files.real_path(path))
    return f"{folder}/.{name}.sha256"
