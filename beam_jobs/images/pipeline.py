"""The Beam wiring. Photos go from file to file on the workers: elements hold only their places."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from beam_jobs.dataset.transforms import ParallelMap
from beam_jobs.images import packs, records
from beam_jobs.images.discover import Photo
from beam_jobs.images.plan import Settings, make_plan


def wire(pipeline: beam.Pipeline, settings: Settings) -> dict[str, beam.PCollection]:
    planned = (
        pipeline
        | "Start" >> beam.Impulse()
        | "List photos" >> beam.FlatMap(_list_photos, settings)
        | "Shrink" >> ParallelMap(packs.write_pack, settings.scratch, settings.max_side)
        | "Gather" >> beam.combiners.ToList()
        | "Group and split" >> beam.FlatMap(_plan, settings).with_outputs("outcome", main="shards")
    )
    shards = planned.shards | "Write" >> ParallelMap(records.write_records, settings.scratch)
    return {"outcome": planned.outcome, "shards": shards}


def _list_photos(_: bytes, settings: Settings) -> Iterator[list[Photo]]:
    return packs.batches(settings.read_listing().photos)


def _plan(indexes: list[str], settings: Settings) -> Iterator[Any]:
    outcome, shards = make_plan(indexes, settings)
    yield beam.pvalue.TaggedOutput("outcome", outcome)
    yield from shards
