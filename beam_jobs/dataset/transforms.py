"""Beam transforms that both jobs use. Importing this imports Beam."""

import collections
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_jobs.dataset import files
from beam_jobs.dataset.options import local_threads


class ParallelMap(beam.PTransform):
    """`beam.Map` that uses every core. Extra arguments may be side inputs.

    The local runner has one worker, so there the calls run on threads: `function` must be
    thread-safe, and gains as far as it releases the GIL. Other runners get a reshuffle, so that
    their workers share the elements. Elements should be small, and each a good piece of work.
    """

    def __init__(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self._call = function, args, kwargs

    def default_label(self) -> str:
        return f"ParallelMap({getattr(self._call[0], '__name__', 'function')})"

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        function, args, kwargs = self._call
        if threads := local_threads(elements.pipeline.options):
            return elements | beam.ParDo(_OnThreads(function, threads), *args, **kwargs)
        return elements | beam.Reshuffle() | beam.Map(function, *args, **kwargs)


class _OnThreads(beam.DoFn):
    def __init__(self, function: Callable[..., Any], threads: int) -> None:
        self._function = function
        self._threads = threads

    def start_bundle(self) -> None:
        self._pool = ThreadPoolExecutor(self._threads)
        self._pending: collections.deque[Future] = collections.deque()

    def process(self, element: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        self._pending.append(self._pool.submit(self._function, element, *args, **kwargs))
        if len(self._pending) > 2 * self._threads:
            yield self._next()

    def finish_bundle(self) -> Iterator[Any]:
        while self._pending:
            yield GlobalWindows.windowed_value(self._next())
        self._pool.shutdown()

    def _next(self) -> Any:
        try:
            return self._pending.popleft().result()
        except BaseException:  # No thread may still write when the scratch folder is removed.
            self._pool.shutdown(cancel_futures=True)
            raise


def save(elements: beam.PCollection, label: str, path: str) -> None:
    """Writes all the elements as one pickled list, for the driver."""
    _ = elements | f"Gather {label}" >> beam.combiners.ToList() | label >> beam.Map(_dump, path)


def _dump(elements: list[Any], path: str) -> None:
    files.write_bytes(path, pickle.dumps(elements))
