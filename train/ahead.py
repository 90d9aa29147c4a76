"""Work done ahead on threads, in flat memory."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`, and in order. Unlike an executor's, it takes items only as results are used."""
    pending: collections.deque[Future[Result]] = collections.deque()
    for item in items:
        pending.append(_pool(threads).submit(function, item))
        if len(pending) > threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """The threads last, since oneDNN compiles its kernels anew for each one."""
    return ThreadPoolExecutor(threads)
