"""A folder for files that keep growing, which a bucket cannot append to."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from beam_jobs.common import files

LEAST_SECONDS = 2 * files.SECONDS_BETWEEN_WRITES
UPLOADING_SHARE = 0.02  # Of the run's time. An upload is of whole files, so it takes ever longer.


class LogFolder:
    """Write in `local`. For a bucket that is a temporary folder, uploaded now and then."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._scratch = tempfile.TemporaryDirectory() if files.is_remote(path) else None
        self.local = Path(self._scratch.name if self._scratch else path)
        self._uploaded_at = self._due = time.monotonic()

    def upload_if_due(self, flush: Callable[[], object]) -> None:
        if self._scratch and time.monotonic() >= self._due:
            flush()
            self._upload()

    def close(self) -> None:
        if self._scratch:
            with self._scratch:
                ready = self._uploaded_at + files.SECONDS_BETWEEN_WRITES
                time.sleep(max(0, ready - time.monotonic()))
                self._upload()

    def _upload(self) -> None:
        started = time.monotonic()
        for file in files.walk(self.local):
            files.copy_file(self.local / file.name, f"{self._path}/{file.name}")
        self._uploaded_at = now = time.monotonic()
        self._due = now + max(LEAST_SECONDS, (now - started) / UPLOADING_SHARE)
