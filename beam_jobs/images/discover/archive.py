"""Files inside a zip, read in place."""

import functools
import lzma
import struct
import threading
import zipfile
import zlib
from collections.abc import Iterator

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.images.decode import UnreadablePhoto

_UTF_8_FLAG = 0x800
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, RuntimeError, ValueError, OverflowError),
)
_opening = threading.Lock()


def list_members(archive: files.File, encoding: str) -> Iterator[tuple[files.File, int]]:
    """Each file in the archive, and its position for `read_member`."""
    for position, member in enumerate(_opened(archive).infolist()):
        # Windows PowerShell writes backslashes.
        name = _name(member, encoding).replace("\\", "/").removeprefix("./")
        if not name.endswith("/"):
            yield files.File(name, member.file_size, member.CRC), position


def misspelt_names(archive: files.File, encoding: str) -> set[str]:
    """The parts of paths that are not in `encoding`, as `list_members` spells them."""
    if "é".encode("cp437") == "é".encode(encoding, "replace"):  # The user has chosen such a page.
        return set()
    plain = (member for member in _opened(archive).infolist() if not member.filename.isascii())
    return {
        part
        for member in plain
        if not member.flag_bits & _UTF_8_FLAG and _name(member, encoding) == member.orig_filename
        for part in member.filename.replace("\\", "/").split("/")[:-1]
        if not part.isascii()
    }


def read_member(archive: files.File, position: int) -> bytes:
    opened = _opened(archive)
    member = opened.infolist()[position]
    try:
        if not 0 <= member.header_offset < archive.size:
            raise zipfile.BadZipFile("its place in the index is wrong")
        return opened.read(member)
    except _DAMAGE as error:
        reason = "it needs a password" if "encrypted" in str(error) else error
        raise UnreadablePhoto(f"cannot be unzipped: {reason}") from error


def _name(member: zipfile.ZipInfo, encoding: str) -> str:
    """macOS writes UTF-8 without saying so, and Windows its own code page."""
    if member.flag_bits & _UTF_8_FLAG:
        return member.filename
    try:
        return member.orig_filename.encode("cp437").decode(encoding)
    except UnicodeError:
        return member.orig_filename


def _opened(archive: files.File) -> zipfile.ZipFile:
    with _opening:  # Or each thread would read the index.
        return _open(archive)


# The key has the file's size and time, so it cannot be stale.
@functools.lru_cache(maxsize=1)
def _open(archive: files.File) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(files.open_file(archive.name))
    except _DAMAGE:
        raise UserError(
            f"{archive.name} is not a whole zip file. If it is one, fetch it again. --input takes "
            "a folder of photos, a zip of one, or a CSV of path,label."
        ) from None
