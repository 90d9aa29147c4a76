"""Writing that a kill cannot leave half done."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO

from etils import epath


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
