"""An array too large for memory."""

import tempfile
import threading
import weakref

import numpy as np

from beam_jobs.common.errors import UserError


class DiskArray:
    """Rows in a temporary file, which even a kill does not leave behind.

    It is not a memory map, which would count as the process's memory and crash on a full disk.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._row_bytes = np.empty(shape[1:], dtype).nbytes
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lasts as long as this)
        self._seeking = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __setitem__(self, numbers: np.ndarray, rows: np.ndarray) -> None:
        for number, row in zip(numbers.tolist(), rows.astype(self.dtype), strict=True):
            with self._seeking:
                self._file.seek(number * self._row_bytes)
                if self._file.write(row.tobytes()) < row.nbytes:
                    raise UserError(
                        f"{tempfile.gettempdir()} is full. Set TMPDIR to a larger disk."
                    )

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        rows = []
        with self._seeking:
            for number in numbers.tolist():
                self._file.seek(number * self._row_bytes)
                rows.append(self._file.read(self._row_bytes))
        return np.frombuffer(b"".join(rows), self.dtype).reshape(-1, *self.shape[1:])
