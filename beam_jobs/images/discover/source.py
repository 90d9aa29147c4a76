"""The folder or zip that photos lie in."""

import contextlib
import dataclasses
import posixpath
import tempfile
from collections.abc import Iterator

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover import archive
from beam_jobs.images.discover.photo import Photo


@dataclasses.dataclass(frozen=True)
class Source:
    root: str
    zipped: files.File | None = None
    encoding: str = "utf-8"  # Of lists, and of the names in a zip.

    def walk(self) -> Iterator[Photo]:
        """Every file, as a photo without a label."""
        if self.zipped:
            for file, member in archive.list_members(self.zipped, self.encoding):
                yield Photo(file.name, "", None, self.zipped, file.size, member)
        else:
            yield from map(self.photo, files.walk(f"{self.root}/"))

    def photo(self, file: files.File) -> Photo:
        whole = files.File(f"{self.root}/{file.name}", *file[1:])
        return Photo(file.name, "", None, whole, file.size)

    @contextlib.contextmanager
    def unpacked(self, photo: Photo) -> Iterator[str]:
        """A path at which this file can be read."""
        if photo.member is None:
            yield photo.file.name
            return
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/{posixpath.basename(photo.path)}"
            try:
                files.write_bytes(path, photo.read())
            except UnreadablePhoto as error:
                raise UserError(f"{photo.path} in {self.root} {error}.") from error
            yield path
