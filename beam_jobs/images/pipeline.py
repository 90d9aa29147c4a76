"""The Beam pipeline. Each photo is read once. Its pixels wait while its sketch decides its place.

list -> shrink -> by class: duplicates and related photos -> by cell: duplicates across classes
            \\                 \\-> by class: splits <- plan <-/
             \\-> by bucket: shards <-/
"""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_jobs.images import history, records, shrink
from beam_jobs.images.copies.across import CELL, Cells
from beam_jobs.images.copies.sketch import SKETCH
from beam_jobs.images.discover.listing import Listing
from beam_jobs.images.grouping import group_class, link_cell
from beam_jobs.images.placing import place_class
from beam_jobs.images.plan import make_plan
from beam_jobs.images.shrink import Sketched
from beam_jobs.runtime.transforms import ParallelMap, Shuffle, Spread

_HISTORY_BUCKET = 25_000


@dataclasses.dataclass(frozen=True)
class Settings:
    scratch: str
    photos: int  # About how many there are.
    max_side: int = 256
    labels: Sequence[str] = ()  # From --labels, or empty.
    history: str = ""  # The splits.json to honour.
    bursts: bool = True
    certain_groups: bool = False

    @property
    def buckets(self) -> int:
        return records.bucket_count(self.photos, self.max_side)

    @property
    def history_buckets(self) -> int:
        return self.photos // _HISTORY_BUCKET + 1


def expand(
    pipeline: beam.Pipeline, listing: Listing | None, settings: Settings
) -> dict[str, beam.PCollection]:
    """A dry run has no `listing`."""
    scratch = settings.scratch
    start = pipeline | beam.Impulse()
    listed = start | "List" >> _outputs(
        _list, listing, scratch, tags="batches found rejected listed"
    )
    shrunk = (
        listed.batches
        | "Spread batches" >> Spread()
        | "Shrink" >> ParallelMap(shrink.shrink, scratch, settings.max_side)
        | "Part pixels from sketches" >> _outputs(_shrunk, settings, tags="sketched jpegs rejected")
    )
    grouped = shrunk.sketched | "Group" >> Group(settings)
    placed = (
        grouped["classes"]
        | "Place" >> beam.Map(place_class, AsSingleton(grouped["plan"]), scratch)
        | "Sort places" >> _outputs(_placed, settings, tags="records tallies rejected")
    )
    written = (
        (shrunk.jpegs, placed.records)
        | "Join pixels and places" >> beam.Flatten()
        | "Shuffle by bucket" >> Shuffle()
        | "Write" >> ParallelMap(records.write_bucket, settings.buckets, scratch)
        | "Sort shards" >> _outputs(_written, tags="shards written")
    )
    rejected = listed.rejected, shrunk.rejected, placed.rejected
    return {
        "found": listed.found,
        "shards": written.shards,
        "rejected": rejected | "Join rejects" >> beam.Flatten(),
        "listed": listed.listed,
        "findings": grouped["findings"],
        "tallies": placed.tallies,
        "written": written.written,
    }


class Group(beam.PTransform):
    """From `Sketched`s to `classes`, the `plan` and its `findings`.

    No step holds more sketches than one class of `LARGEST_PART`, or one cell.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def expand(self, sketched: beam.PCollection) -> dict[str, beam.PCollection]:
        settings, cells = self._settings, Cells()
        if settings.photos > CELL:
            sample = sketched | "Sample" >> beam.FlatMap(_sample) | beam.combiners.ToList()
            cells = AsSingleton(sample | "Cut into cells" >> beam.Map(_fit_cells))
        by_class = sketched | "Key by class" >> beam.FlatMap(_by_class)
        if settings.history:
            earlier = sketched | "Recall splits" >> _Recall(settings)
            by_class = (by_class, earlier) | "Join earlier splits" >> beam.Flatten()
        within = (
            by_class
            | "Shuffle by class" >> Shuffle()
            | "Compare within" >> ParallelMap(group_class, cells, settings.bursts)
            | "Sort sets" >> _outputs(_grouped, tags="pieces classes summaries")
        )
        links = (
            within.pieces
            | "Shuffle by cell" >> Shuffle()
            | "Compare across" >> ParallelMap(link_cell)
        )
        planned = (
            (within.summaries, links)
            | "Join summaries and links" >> beam.Flatten()
            | "Gather" >> beam.combiners.ToList()
            | "Plan" >> _outputs(_plan, settings, tags="plan findings")
        )
        # A shuffle keeps them on the disk of a local run, where a plain collection is in memory.
        classes = within.classes | "Hold classes" >> Shuffle()
        return {"classes": classes, "plan": planned.plan, "findings": planned.findings}


class _Recall(beam.PTransform):
    """Joins photos with the rows of splits.json, by digest and by path."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._path, self._buckets = settings.history, settings.history_buckets

    def expand(self, sketched: beam.PCollection) -> beam.PCollection:
        path, buckets = self._path, self._buckets
        asked = sketched | "Ask" >> beam.FlatMap(lambda own: history.asked(own.photos, buckets))
        remembered = (
            sketched.pipeline
            | beam.Impulse()
            | "Read" >> beam.FlatMap(lambda _: history.remembered(path, buckets))
        )
        return (asked, remembered) | beam.Flatten() | Shuffle() | beam.FlatMapTuple(history.answer)


def _outputs(function: Any, *args: Any, tags: str) -> beam.PTransform:
    """A FlatMap whose plain results go to the first of `tags`."""
    main, *others = tags.split()
    return beam.FlatMap(function, *args).with_outputs(*others, main=main)


def _list(_: bytes, listing: Listing, scratch: str) -> Iterator[Any]:
    for each in shrink.batches(listing, scratch):
        if isinstance(each, shrink.Listed):
            yield TaggedOutput("found", each.items)
            yield TaggedOutput("listed", each)
        else:
            yield each if isinstance(each, shrink.Batch) else TaggedOutput("rejected", each)


def _shrunk(result: shrink.Result, settings: Settings) -> Iterator[Any]:
    yield result.sketched
    jpegs = zip((photo.key for photo in result.sketched.photos), result.jpegs, strict=True)
    yield from (TaggedOutput("jpegs", own) for own in records.in_buckets(settings.buckets, jpegs))
    yield from (TaggedOutput("rejected", part) for part in result.rejected)


def _by_class(sketched: Sketched) -> Iterator[Any]:
    members = collections.defaultdict(list)
    for at, photo in enumerate(sketched.photos):
        members[photo.part].append(at)
    for part, own in members.items():
        yield part, Sketched([sketched.photos[at] for at in own], sketched.sketches[own])


def _sample(sketched: Sketched) -> Iterator[Any]:
    for at, photo in enumerate(sketched.photos):
        if Cells.is_sampled(photo.key):
            yield photo.key, photo.digest, sketched.sketches[at].tobytes()


def _fit_cells(sample: Iterable[tuple[bytes, str, bytes]]) -> Cells:
    ordered = sorted(sample)
    sketches = np.frombuffer(b"".join(content for *_, content in ordered), SKETCH)
    return Cells.fit(sketches, [digest for _, digest, _ in ordered])


def _grouped(result: Any) -> Iterator[Any]:
    grouped, summary, pieces = result
    yield from pieces
    yield TaggedOutput("classes", (grouped.part, grouped))
    yield TaggedOutput("summaries", summary)


def _plan(found: list[Any], settings: Settings) -> Iterator[Any]:
    plan, findings = make_plan(found, settings.labels, settings.certain_groups)
    yield plan
    yield TaggedOutput("findings", findings)


def _placed(result: Any, settings: Settings) -> Iterator[Any]:
    placed, tally, rejected = result
    yield from records.in_buckets(settings.buckets, records=placed)
    yield TaggedOutput("tallies", tally)
    yield from (TaggedOutput("rejected", part) for part in rejected)


def _written(result: Any) -> Iterator[Any]:
    shards, written = result
    yield from shards
    yield TaggedOutput("written", written)
