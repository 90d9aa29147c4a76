"""A photo that was found and not yet opened, and what a file's name says of it."""

import hashlib
import re
from typing import NamedTuple

from beam_jobs.common import files
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover import archive

MAX_FILE_BYTES = 512 * 2**20
REPEATED = "repeats another row"
EXTENSION = r"\.(?i:jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|hei[cf]|jp2|p[bgpn]m|mpo)"
VIDEO = r"\.(?i:mov|mp4|m4v|3gp|mkv|webm|avi|wmv|flv|ogv|mpe?g|(m2?)?ts)"

_COMPANION = re.compile(
    r"(\.(txt|md|jsonl?|xml|xmp|aae|ya?ml|[ct]sv|xlsx?|docx?|pdf|html?|py|ipynb|log|db|zip|gz"
    rf"|parquet|np[yz]|mat)|{VIDEO}|(^|/)(readme|licen[cs]e))$",
    re.IGNORECASE,
)


class Photo(NamedTuple):
    path: str  # Relative to the input, or as a list gives it.
    label: str
    split: str | None  # The user's own.
    file: files.File  # The photo, or the zip that holds it, named by its whole path.
    size: int
    member: int | None = None  # Its position in the zip.
    line: int | None = None  # Its line in a list.
    group: str = ""  # Its subfolder, or its cell in a list's column of groups.

    @property
    def folder(self) -> tuple[str, ...]:
        return tuple(self.path.split("/")[:-1])

    @property
    def key(self) -> bytes:
        """Equal only for a row that a list repeats. It is as good as random."""
        identity = ascii((self.path, self.label, self.split or "train")).encode()
        return hashlib.blake2b(identity, digest_size=12).digest()

    def read(self) -> bytes:
        """The file's content. Thread-safe. Raises `UnreadablePhoto`."""
        if self.file.problem:
            raise UnreadablePhoto(self.file.problem)
        if self.size > MAX_FILE_BYTES:
            raise UnreadablePhoto(f"too large: over {MAX_FILE_BYTES >> 20} MiB")
        if self.member is not None:
            return archive.read_member(self.file, self.member)
        try:
            return files.read_bytes(self.file.name)
        except (FileNotFoundError, PermissionError) as error:  # Others are not the file's fault.
            raise UnreadablePhoto(str(error.strerror)) from error


def is_companion(path: str) -> bool:
    """Whether the name is that of a note, annotation or video, which often lie among photos."""
    return bool(_COMPANION.search(path))
