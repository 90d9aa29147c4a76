"""Google Cloud Storage, through Beam's client, which every worker has. Use it through `files`.

etils would reach buckets through TensorFlow, which workers lack. Beam's `FileSystems` takes
brackets in a name for a pattern, and builds a new client for each call.
"""

import contextlib
import functools
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from apache_beam.io.gcp import gcsio
from apache_beam.options.pipeline_options import PipelineOptions

from beam_jobs.common.errors import UserError

# Beam's 16 MiB would be downloaded for every look at a header.
_READ_AHEAD = 1 << 20
_options: list[Any] = []


class _Reader(io.RawIOBase):
    """An object being read, whose failures are OSErrors as a local file's are."""

    def __init__(self, path: str) -> None:
        self.name = path
        with _translated(path):
            self._file = _client().open(path, "rb", read_buffer_size=_READ_AHEAD)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, position: int, whence: int = 0) -> int:
        with _translated(self.name):
            return self._file.seek(position, whence)

    def readall(self) -> bytes:
        with _translated(self.name):
            return self._file.read()

    def readinto(self, buffer: Any) -> int:
        with _translated(self.name):
            return self._file.readinto(buffer)


def sign_in_with(options: Any) -> None:
    """Takes the credentials that a job's Beam options name."""
    _options[:] = [options]
    _connect.cache_clear()


def open_to_read(path: str) -> BinaryIO:
    return io.BufferedReader(_Reader(path))


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    """The object appears, whole, only if the block ends without an error."""
    with _translated(path), _client().open(path, "wb") as file:
        yield file


def stat(path: str) -> tuple[int, int] | None:
    """The object's size and generation."""
    with _translated(path):
        name, key = _parts(path)
        found = _client().client.bucket(name).get_blob(key) if key else None
    return None if found is None else (found.size, found.generation)


def objects(prefix: str, deep: bool = True) -> Iterator[tuple[str, int, int]]:
    """The rest of the name, size and generation of each object below a prefix, page by page."""
    name, key = _parts(prefix)
    with _translated(prefix):
        for found in _client().client.list_blobs(name, prefix=key, delimiter=None if deep else "/"):
            rest = found.name[len(key) :]
            if rest and not rest.endswith("/") and (deep or "/" not in rest):
                yield rest, found.size, found.generation


def copy(sources: Sequence[str], targets: Sequence[str]) -> None:
    with _translated(sources[0]):
        results = _client().copy_batch(list(zip(sources, targets, strict=True)))
    for source, target, status in results:
        if status:
            raise OSError(f"Cannot copy {source} to {target}: HTTP status {status}.")


def delete(paths: Sequence[str]) -> None:
    with _translated(paths[0]):
        results = _client().delete_batch(paths)
    for path, status in results:
        if status:
            raise OSError(f"Cannot delete {path}: HTTP status {status}.")


def _parts(path: str) -> tuple[str, str]:
    name, _, key = path.removeprefix("gs://").partition("/")
    return name, key


def _client() -> Any:
    return _connect(os.environ.get("STORAGE_EMULATOR_HOST"))


@functools.cache
def _connect(emulator: str | None) -> Any:
    if not gcsio.GCS_INSTALLED:
        raise UserError("Buckets need the gcp extra. In the project's folder: pip install '.[gcp]'")
    # Workers sign in by their machine's account. A driver's flags, such as --no_auth, may differ.
    options = _options[-1] if _options else PipelineOptions([])
    # Google's client goes to the emulator by itself, but Beam would still look for credentials.
    return gcsio.GcsIO(gcsio.create_storage_client(options, not emulator), options)


@contextlib.contextmanager
def _translated(path: str) -> Iterator[None]:
    _client()
    from google.api_core import exceptions
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

    try:
        yield
    except exceptions.NotFound as error:
        raise FileNotFoundError(2, "No such object or bucket", path) from error
    except (exceptions.Forbidden, exceptions.Unauthorized, GoogleAuthError) as error:
        advice = "Access was refused. Sign in with: gcloud auth application-default login"
        raise PermissionError(13, advice, path) from error
    except (exceptions.GoogleAPIError, DataCorruption, InvalidResponse) as error:
        raise OSError(f"{path}: {error}") from error
