"""Lets the loop save before Ctrl-C or SIGTERM ends the process."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def deferred(enabled: bool) -> Iterator[list[int]]:
    """Collects the first signal in a list instead of acting on it. A second one acts at once."""
    received: list[int] = []
    # Only the main thread may set handlers.
    enabled &= threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if enabled else ()
    earlier = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def collect(number: int, _: object) -> None:
        received.append(number)
        restore()

    for number in numbers:
        signal.signal(number, collect)
    try:
        yield received
    finally:
        restore()


def stop(number: int) -> BaseException:
    """The exception that ends the process as the signal would have."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
