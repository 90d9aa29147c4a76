"""A live bar for work done in this process. On remote workers `advance` does nothing."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import tqdm

_bars: list[tqdm.tqdm] = []
_lock = threading.Lock()
tqdm.tqdm.set_lock(threading.RLock())  # Its default is a semaphore, which a kill would leak.


def meter(description: str, total: int | None, unit: str, **options: Any) -> tqdm.tqdm:
    """A bar on stderr. The unit "B" is shown as kB, MB and so on."""
    return tqdm.tqdm(
        desc=description,
        total=total,
        unit=unit if unit == "B" else f" {unit}",
        unit_scale=unit == "B",
        mininterval=0.1 if sys.stderr.isatty() else 10,  # A log keeps every update.
        dynamic_ncols=True,
        **options,
    )


@contextlib.contextmanager
def bar(description: str, total: int | None, unit: str) -> Iterator[None]:
    """Shows a bar that `advance` moves, while the block runs."""
    # With a delay, it stays away when the work is done elsewhere.
    with meter(description, total, unit, delay=1e-6) as shown:
        _bars.append(shown)
        try:
            yield
        finally:
            _bars.remove(shown)


def advance(amount: int = 1) -> None:
    """Moves the open bar, from any thread."""
    with _lock:
        for shown in _bars[-1:]:
            shown.update(amount)
