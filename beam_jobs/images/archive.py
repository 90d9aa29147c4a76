"""Photos inside a zip file, read in place."""

import functools
import zipfile

from beam_jobs.common import files
from beam_jobs.common.errors import UserError


def list_members(archive: files.File) -> list[tuple[files.File, int]]:
    """Each file in the archive, and its position for `read_member`."""
    return sorted(
        (files.File(name, member.file_size, member.CRC), position)
        for position, member in enumerate(_opened(archive).infolist())
        # Windows PowerShell writes backslashes.
        if not (name := member.filename.replace("\\", "/").removeprefix("./")).endswith("/")
    )


def read_member(archive: files.File, position: int) -> bytes:
    opened = _opened(archive)
    return opened.read(opened.infolist()[position])


# Opening reads the whole index. The key has the file's size and time, so it cannot be stale.
@functools.lru_cache(maxsize=1)
def _opened(archive: files.File) -> zipfile.ZipFile:
    file = files.open_file(archive.name)
    try:
        try:  # macOS writes UTF-8 names without saying so.
            return zipfile.ZipFile(file, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            return zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise UserError(
            f"{archive.name} is not a whole zip file. --input takes a folder of class folders, "
            "a zip of one, or a CSV of path,label."
        ) from None
