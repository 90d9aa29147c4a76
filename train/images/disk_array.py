"""An array too large for memory."""

import os
import tempfile
import weakref

import numpy as np


class DiskArray:
    """Rows in a file with no name, so even a kill leaves nothing behind.

    It is not a memory map, which would count as the process's memory and crash on a full disk.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._row_bytes = np.empty(shape[1:], dtype).nbytes
        with tempfile.TemporaryFile() as file:
            file.truncate(shape[0] * self._row_bytes)
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def __setitem__(self, numbers: np.ndarray, rows: np.ndarray) -> None:
        for number, row in zip(numbers.tolist(), rows.astype(self.dtype), strict=True):
            if os.pwrite(self._descriptor, row.tobytes(), number * self._row_bytes) < row.nbytes:
                raise OSError(f"{tempfile.gettempdir()} is full. Set TMPDIR to a larger disk.")

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        size = self._row_bytes
        content = b"".join(os.pread(self._descriptor, size, n * size) for n in numbers.tolist())
        return np.frombuffer(content, self.dtype).reshape(-1, *self.shape[1:])
