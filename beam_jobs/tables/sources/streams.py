"""The bytes of a table's file, which may be compressed or lie in a zip archive.

A path goes on inside an archive or a workbook: `data.zip/train.csv`, `book.xlsx/Sheet2`.
"""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from beam_jobs.common import files
from beam_jobs.common.errors import UserError

WORKBOOKS = "xlsx|xlsm|xlsb|xls|ods"


def _open_zstd(file: Any) -> Any:
    """Through Arrow, since a Python that was built without libzstd lacks `compression.zstd`."""
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


_COMPRESSIONS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh\d(1AY&SY|\x17rE8P)": ("bz2", bz2.open),
    b"\xfd7zXZ": ("xz", lzma.open),
    rb"\(\xb5/\xfd": ("zstd", _open_zstd),
}


def split_inside(path: str, suffixes: str) -> tuple[str, str]:
    """The last file with one of these suffixes that `path` leads into, and the rest, if any."""
    for match in reversed(list(re.finditer(rf"\.({suffixes})(?=/)", path, re.IGNORECASE))):
        outer = path[: match.end()]
        if files.stat_file(outer) or split_inside(outer, "zip")[1]:
            return outer, path[match.end() + 1 :]
    return path, ""


def is_plain(path: str) -> bool:
    """Whether the file can be read from any offset."""
    if split_inside(path, "zip")[1]:
        return False
    with files.open_file(path) as file:
        start = file.read(10)
    return not any(re.match(magic, start) for magic in _COMPRESSIONS)


@contextlib.contextmanager
def open_bytes(path: str) -> Iterator[Any]:
    """The file's first bytes say how it is compressed. Damage found while reading is named."""
    outer, member = split_inside(path, "zip")
    with contextlib.ExitStack() as stack:
        stream: Any = stack.enter_context(open_bytes(outer) if member else files.open_file(path))
        if member:
            stack.enter_context(_naming_damage(outer, "zip"))
            try:
                stream = stack.enter_context(zipfile.ZipFile(stream).open(member))
            except (RuntimeError, KeyError) as error:
                raise UserError(
                    f"{path} is encrypted, or packed in a way that Python cannot read. Unzip it."
                ) from error
        start = stream.peek(10)[:10]
        for magic, (name, decompress) in _COMPRESSIONS.items():
            if re.match(magic, start):
                stack.enter_context(_naming_damage(path, name))
                stream = decompress(stream)
        yield stream


def list_archive(path: str) -> list[zipfile.ZipInfo]:
    with open_bytes(path) as file, _naming_damage(path, "zip"):
        return [entry for entry in zipfile.ZipFile(file).infolist() if not entry.is_dir()]


@contextlib.contextmanager
def _naming_damage(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (
        *(EOFError, OSError, NotImplementedError),
        *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    ) as error:
        raise UserError(f"{path} is a damaged or incomplete {kind} file: {error}") from error
