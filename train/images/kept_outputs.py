"""Frozen layers' outputs, kept between runs in a folder of bounded size."""

import contextlib
import os
import re
import threading
import time
from pathlib import Path

import google_crc32c
import platformdirs

_NAME = re.compile(r"[0-9a-f]{64}\.outputs")  # Nothing else in the folder is counted or deleted.
_CHECKSUM_BYTES = 4


def default_folder() -> Path:
    return Path(os.environ.get("YOGA_POSE_CACHE") or platformdirs.user_cache_dir("yoga-pose"))


class KeptOutputs:
    """A file for each key. What cannot be read or written is computed again, and stops no run."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._opened = time.time()
        self._lock = threading.Lock()
        self._older: list[tuple[float, int, Path]] = []  # The longest unused comes last.
        with contextlib.suppress(OSError):
            if max_bytes:  # One run that keeps nothing should not empty the folder.
                folder.mkdir(0o700, parents=True, exist_ok=True)
                for path in folder.iterdir():
                    if _NAME.fullmatch(path.name):
                        self._older.append(((own := path.stat()).st_mtime, own.st_size, path))
        self._older.sort(reverse=True)
        self._bytes = sum(size for _, size, _ in self._older)
        self._reserve(0)

    def get(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            stored = self._path(key).read_bytes() if self._max_bytes else b""
            content = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == _checksum(key, content):
                os.utime(self._path(key), (time.time(),) * 2)
                return content
        return None

    def put(self, key: str, content: bytes) -> None:
        if self._reserve(_CHECKSUM_BYTES + len(content)):
            with contextlib.suppress(OSError):
                self._path(key).write_bytes(_checksum(key, content) + content)

    def _reserve(self, size: int) -> bool:
        """Entries that are in use stay, or a dataset too large to keep would push itself out."""
        with self._lock:
            while self._bytes + size > self._max_bytes and self._older:
                _, freed, path = self._older.pop()
                with contextlib.suppress(OSError):
                    if path.stat().st_mtime < self._opened:
                        path.unlink()
                        self._bytes -= freed
            if has_room := self._bytes + size <= self._max_bytes:
                self._bytes += size
            return has_room

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.outputs"


def _checksum(key: str, content: bytes) -> bytes:
    """It covers the key, so that a file under another's name is not believed."""
    return google_crc32c.extend(google_crc32c.value(key.encode()), content).to_bytes(4)
