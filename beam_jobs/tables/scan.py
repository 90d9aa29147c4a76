"""A pass over some files that keeps every core busy, even on one large file."""

import collections
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from beam_jobs.dataset import progress
from beam_jobs.tables.read import Block, chunks
from beam_jobs.tables.screen import parse_data
from beam_jobs.tables.sources import Source
from beam_jobs.tables.text import Chunk

Result = TypeVar("Result")


def scan(
    sources: Sequence[Source], work: Callable[[Source, Block], Result], threads: int
) -> Iterator[Result]:
    """Yields `work` of every block, in order. Only a few chunks are in memory at a time."""

    def parse_and_work(source: Source, chunk: Chunk) -> Result:
        return work(source, parse_data(chunk, source.layout))

    pending: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for source in sources:
            unreported = source.size
            for chunk in chunks(source.layout):
                pending.append(pool.submit(parse_and_work, source, chunk))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
                progress.advance(step := min(unreported, len(chunk.data)))
                unreported -= step
            progress.advance(unreported)
        while pending:
            yield pending.popleft().result()
