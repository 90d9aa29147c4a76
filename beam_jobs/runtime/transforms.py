"""Transforms that a cluster runs by Beam's own means, and a local run on threads and a disk.

Beam's in-process runner has one worker, and keeps what it shuffles in memory.
"""

import array
import collections
import pickle
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from beam_jobs.common import files
from beam_jobs.runtime.options import local_folder, local_threads
from beam_jobs.runtime.runner import Counters

METRICS_NAMESPACE = "beam_jobs"


class Spread(beam.PTransform):
    """Shares a collection among a cluster's workers, which would not divide what one step made."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements if local_threads(elements.pipeline.options) else elements | beam.Reshuffle()


class ParallelFlatMap(beam.PTransform):
    """`beam.FlatMap` that uses every core of a local run. It gives a collection for each tag.

    There, `function` must be thread-safe, and gains as far as it releases the GIL. Each element
    should be a good piece of work. `args` may be side inputs. Untagged outputs get the first tag.
    """

    def __init__(self, function: Callable[..., Any], *args: Any, tags: Sequence[str]) -> None:
        super().__init__()
        self._call = function, args, tags

    def expand(self, elements: beam.PCollection) -> Any:
        function, args, (main, *others) = self._call
        if threads := local_threads(elements.pipeline.options):
            step = beam.ParDo(_OnThreads(lambda *own: list(function(*own)), threads), *args)
        else:
            step = beam.FlatMap(function, *args)
        outputs = elements | step.with_outputs(*others, main=main)
        return {tag: outputs[tag] for tag in (main, *others)}


class Shuffle(beam.PTransform):
    """`beam.GroupByKey` for bulk data. A key's values come in any order.

    In a local run the values wait in one file, and only their places are grouped. So keys should
    be coarse, such as bucket numbers, and the file is opened once for each.
    """

    def expand(self, pairs: beam.PCollection) -> beam.PCollection:
        options = pairs.pipeline.options
        if not local_threads(options):
            return pairs | beam.GroupByKey()
        places = pairs | beam.ParDo(_WriteValues(local_folder(options))) | beam.GroupByKey()
        return places | beam.Map(_values_at)


def gather(named: Mapping[str, beam.PCollection], path: str, counters: Counters) -> None:
    """Writes small collections to one file for the driver, as a list of (name, element).

    They must not all be empty. `ToList` would allow that, at the cost of two more stages.
    """

    def tagged(element: Any, name: str) -> Any:
        if name in counters:
            metric, amount = counters[name]
            Metrics.counter(METRICS_NAMESPACE, metric).inc(amount(element))
        return 0, (name, element)

    _ = (
        [own | f"Count {name}" >> beam.Map(tagged, name) for name, own in named.items()]
        | "Join results" >> beam.Flatten()
        | "Gather results" >> beam.GroupByKey()
        | "Save results" >> beam.Map(lambda own: files.write_bytes(path, pickle.dumps([*own[1]])))
    )


def _values_at(group: Any) -> Any:
    key, places = group
    return key, _StoredValues(list(places))


class _OnThreads(beam.DoFn):
    """Beam pushes elements one at a time, where `ordered_map` would need to pull them."""

    def __init__(self, function: Callable[..., Any], threads: int) -> None:
        self._function = function
        self._threads = threads

    def start_bundle(self) -> None:
        self._pool = ThreadPoolExecutor(self._threads)
        self._pending: collections.deque[Future] = collections.deque()

    def process(self, element: Any, *args: Any) -> Iterator[Any]:
        self._pending.append(self._pool.submit(self._function, element, *args))
        if len(self._pending) > 2 * self._threads:
            yield from self._next()

    def finish_bundle(self) -> Iterator[Any]:
        while self._pending:
            for each in self._next():
                if isinstance(each, TaggedOutput):
                    yield TaggedOutput(each.tag, GlobalWindows.windowed_value(each.value))
                else:
                    yield GlobalWindows.windowed_value(each)
        self._pool.shutdown()

    def _next(self) -> Any:
        try:
            return self._pending.popleft().result()
        except BaseException:  # No thread may still write when the scratch folder is removed.
            self._pool.shutdown(cancel_futures=True)
            raise


class _WriteValues(beam.DoFn):
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def start_bundle(self) -> None:
        self._path = f"{self._folder}/shuffle-{uuid.uuid4().hex}"
        self._file = files.create_file(self._path).__enter__()
        self._offsets: dict[Hashable, array.array] = {}

    def process(self, pair: tuple[Hashable, Any]) -> None:
        key, value = pair
        self._offsets.setdefault(key, array.array("q")).append(self._file.tell())
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def finish_bundle(self) -> Iterator[Any]:
        self._file.close()
        for key, offsets in self._offsets.items():
            yield GlobalWindows.windowed_value((key, (self._path, offsets)))


class _StoredValues:
    def __init__(self, places: Iterable[tuple[str, array.array]]) -> None:
        self._places = places

    def __iter__(self) -> Iterator[Any]:
        for path, offsets in self._places:
            with files.open_file(path) as file:
                for offset in offsets:
                    file.seek(offset)
                    yield pickle.load(file)
