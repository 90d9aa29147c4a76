"""The Beam wiring. Photos go from file to file on the workers: elements hold only their places."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from beam_jobs.dataset.rejected import save_part
from beam_jobs.images import packs, records
from beam_jobs.images.discover import Photo
from beam_jobs.images.plan import Settings, make_plan
from beam_jobs.runtime.transforms import ParallelMap, Spread


def wire(pipeline: beam.Pipeline, settings: Settings) -> dict[str, beam.PCollection]:
    planned = (
        pipeline
        | "Start" >> beam.Impulse()
        | "List photos" >> beam.FlatMap(_list_photos, settings)
        | "Spread photos" >> Spread()
        | "Shrink" >> ParallelMap(packs.write_pack, settings.scratch, settings.max_side)
        | "Gather" >> beam.combiners.ToList()
        | "Group and split"
        >> beam.FlatMap(_plan, settings).with_outputs("outcome", "found", "rejected", main="shards")
    )
    shards = (
        planned.shards | Spread() | "Write" >> ParallelMap(records.write_records, settings.scratch)
    )
    return {"shards": shards} | {name: planned[name] for name in ("outcome", "found", "rejected")}


def _list_photos(_: bytes, settings: Settings) -> Iterator[list[Photo]]:
    return packs.batches(settings.read_listing().photos)


def _plan(indexes: list[str], settings: Settings) -> Iterator[Any]:
    outcome, shards = make_plan(indexes, settings)
    yield beam.pvalue.TaggedOutput("outcome", outcome)
    yield beam.pvalue.TaggedOutput("found", len(settings.read_listing()))
    for harmless, items in ((False, outcome.unusable), (True, outcome.left_out)):
        yield beam.pvalue.TaggedOutput(
            "rejected", save_part(settings.scratch, (), items, harmless=harmless)
        )
    yield from shards
