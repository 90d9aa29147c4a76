"""Work on several threads, in order and in flat memory."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_lasting_pool = functools.cache(ThreadPoolExecutor)


def cores() -> int:
    """The cores that this process may use, which can be fewer than the machine has."""
    return os.process_cpu_count() or 1


@contextlib.contextmanager
def background(cancelled: threading.Event) -> Iterator[ThreadPoolExecutor]:
    """One further thread. Leaving the block sets `cancelled`, so that long work can give up."""
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool
        finally:
            cancelled.set()


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, lasting: bool = False
) -> Iterator[Result]:
    """Like `map`, on threads. It takes items only as results are used.

    `lasting` reuses threads from call to call, since oneDNN compiles its kernels for each thread.
    Otherwise every thread has ended by the time that an error is raised.
    """
    with (
        contextlib.nullcontext(_lasting_pool(threads))
        if lasting
        else ThreadPoolExecutor(threads) as pool
    ):
        yield from pool.map(function, items, buffersize=threads + 1)
