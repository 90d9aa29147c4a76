"""The Beam pipeline. It reads the files twice: to learn the columns, and then to store the rows.

files -> parts -> profile -> plan
           \\-> typed rows -> shuffled into buckets -> shards
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_jobs.common.threads import cores
from beam_jobs.dataset.rejected import RejectedPart
from beam_jobs.runtime.options import local_threads
from beam_jobs.runtime.transforms import ParallelFlatMap, Shuffle, Spread
from beam_jobs.tables import shuffle
from beam_jobs.tables.infer.profiling import merge_profiles, profile_parts
from beam_jobs.tables.plan import Plan, make_plan
from beam_jobs.tables.schema import Column
from beam_jobs.tables.sources import spans
from beam_jobs.tables.sources.table import Part, Source, Table
from beam_jobs.tables.statistics import describe, merge_tallies
from beam_jobs.tables.store import store_bucket


def expand(pipeline: beam.Pipeline, table: Table, scratch: str) -> dict[str, beam.PCollection]:
    # A remote worker reads several parts at once, so a few threads each fill it.
    threads = local_threads(pipeline.options) or min(4, cores())
    parts = pipeline | "Divide the input" >> _Divide(table)
    plan = (
        parts
        | "Profile" >> beam.Map(profile_parts, table, threads)
        | "Merge profiles" >> beam.CombineGlobally(merge_profiles)
        | "Plan" >> beam.Map(make_plan, table)
    )
    the_plan = AsSingleton(plan)
    rounds = shuffle.rounds(table.size)
    read = parts | "Read rows" >> beam.FlatMap(
        _read, the_plan, scratch, threads, rounds
    ).with_outputs("rejected", main="pieces")
    pieces = read.pieces
    if rounds > 1:
        pieces = pieces | "Shuffle coarsely" >> Shuffle() | beam.FlatMap(shuffle.refine, the_plan)
    stored = (
        pieces
        | "Shuffle" >> Shuffle()
        | "Store"
        >> ParallelFlatMap(_store, the_plan, scratch, tags=["shards", "rejected", "tallies"])
    )
    statistics = (
        stored["tallies"]
        | "Merge tallies" >> beam.CombinePerKey(merge_tallies)
        | "Describe" >> beam.Map(_describe, the_plan)
    )
    return {
        "found": plan | "Pick the count" >> beam.Map(lambda plan: plan.found),
        "shards": stored["shards"],
        "rejected": (read.rejected, stored["rejected"]) | "Join rejects" >> beam.Flatten(),
        "plan": plan,
        "statistics": statistics,
    }


class _Divide(beam.PTransform):
    """Gives lists of parts, each some small files or one span of a large file."""

    def __init__(self, table: Table) -> None:
        super().__init__()
        self._table = table

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        opened = (
            pipeline
            | beam.Impulse()
            | "List files" >> beam.FlatMap(lambda _, table: table.list_groups(), self._table)
            | "Spread files" >> Spread()
            | "Open" >> beam.FlatMap(_open, self._table).with_outputs("stretches", main="parts")
        )
        if self._table.largest < 2 * spans.SPAN_BYTES:
            return opened.parts
        measured = (
            opened.stretches
            | "Spread stretches" >> Spread()
            | "Measure" >> ParallelFlatMap(_measure, tags=["stretches"])
        )
        divided = (
            measured["stretches"]
            | "Group by file" >> beam.GroupByKey()
            | "Cut" >> beam.FlatMapTuple(_cut)
        )
        return (opened.parts, divided) | beam.Flatten() | "Spread parts" >> Spread()


def _open(group: list[Any], table: Table) -> Iterator[Any]:
    whole = []
    for source in map(table.open_source, group):
        count = spans.stretch_count(source.layout, source.size)
        yield from (TaggedOutput("stretches", (source, number)) for number in range(count))
        if not count:
            whole.append(Part(source))
    if whole:
        yield whole


def _measure(task: tuple[Source, int]) -> Iterator[tuple[int, tuple[Source, spans.Stretch]]]:
    source, number = task
    yield source.index, (source, spans.measure(source.layout, number))


def _cut(_: int, measured: Iterable[tuple[Source, spans.Stretch]]) -> Iterator[list[Part]]:
    sources, stretches = zip(*measured, strict=True)
    return ([Part(sources[0], span)] for span in spans.join(stretches))


def _read(parts: list[Part], plan: Plan, scratch: str, threads: int, rounds: int) -> Iterator[Any]:
    for item in shuffle.read_pieces(parts, plan, scratch, threads, rounds):
        yield TaggedOutput("rejected", item) if isinstance(item, RejectedPart) else item


def _store(group: Any, plan: Plan, scratch: str) -> Iterator[Any]:
    stored = store_bucket(group, plan, scratch)
    yield from stored.shards
    yield from (TaggedOutput("rejected", part) for part in stored.rejected)
    yield from (TaggedOutput("tallies", pair) for pair in stored.tallies.items())


def _describe(merged: Any, plan: Plan) -> tuple[int, str, Column]:
    (split, number), tally = merged
    return number, split, describe(plan.schema.columns[number], tally)
