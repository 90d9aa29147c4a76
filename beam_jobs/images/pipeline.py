"""The Beam pipeline. Each photo is read once. Its pixels wait while its sketch decides its place.

list -> shrink -> by class: duplicates and related photos -> by cell: duplicates across classes
            \\                 \\-> by class: splits <- plan <-/
             \\-> by bucket: shards <-/
"""

import collections
import dataclasses
import itertools
import pickle
from collections.abc import Hashable, Iterable, Iterator, Sequence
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
from beam_jobs.runtime.transforms import ParallelFlatMap, Shuffle, Spread

_HISTORY_BUCKET = 25_000
_PIECE = 2**20
_ALL = 0  # The key of what goes to one worker.
_RESULTS = ("rejected", "facts")


@dataclasses.dataclass(frozen=True)
class Settings:
    scratch: str
    photos: int  # About how many there are.
    max_side: int = 256
    bits: int = 8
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
    """A dry run has no `listing`. `facts` are what `report.Outcome` is made of."""
    listed = (
        pipeline
        | beam.Impulse()
        | "List"
        >> beam.FlatMap(_list, listing, settings).with_outputs("found", *_RESULTS, main="batches")
    )
    shrunk = (
        listed.batches
        | "Spread batches" >> Spread()
        | "Shrink" >> ParallelFlatMap(_shrink, settings, tags=["sketched", "jpegs", "rejected"])
    )
    grouped = shrunk["sketched"] | "Group" >> Group(settings)
    placed = grouped["classes"] | "Place" >> beam.FlatMap(
        _place, AsSingleton(grouped["plan"]), settings
    ).with_outputs(*_RESULTS, main="records")
    written = (
        (shrunk["jpegs"], placed.records)
        | "Join pixels and places" >> beam.Flatten()
        | "Shuffle by bucket" >> Shuffle()
        | "Write" >> ParallelFlatMap(_write, settings, tags=["shards", "facts"])
    )
    rejected = listed.rejected, shrunk["rejected"], placed.rejected
    facts = listed.facts, grouped["facts"], placed.facts, written["facts"]
    return {
        "found": listed.found,
        "shards": written["shards"],
        "rejected": rejected | "Join rejects" >> beam.Flatten(),
        "facts": facts | "Join facts" >> beam.Flatten(),
    }


class Group(beam.PTransform):
    """From `Sketched`s by class to `classes`, the `plan`, and its findings as `facts`.

    No step holds more sketches than `LARGEST_PART` of one class, or one cell.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def expand(self, by_class: beam.PCollection) -> dict[str, beam.PCollection]:
        settings, cells = self._settings, Cells()
        if settings.photos > CELL:
            sample = by_class | "Sample" >> beam.FlatMap(_sample) | "Join" >> beam.GroupByKey()
            cells = AsSingleton(sample | "Cut into cells" >> beam.Map(_fit_cells), cells)
        if settings.history:
            earlier = by_class | "Recall splits" >> _Recall(settings)
            by_class = (by_class, earlier) | "Join earlier splits" >> beam.Flatten()
        within = (
            by_class
            | "Shuffle by class" >> Shuffle()
            | "Compare within"
            >> ParallelFlatMap(_within, cells, settings, tags=["pieces", "classes", "summaries"])
        )
        across = (
            within["pieces"]
            | "Shuffle by cell" >> Shuffle()
            | "Compare across" >> ParallelFlatMap(_across, tags=["links"])
        )
        planned = (
            (within["summaries"], across["links"])
            | "Join summaries and links" >> beam.Flatten()
            | "Gather" >> beam.GroupByKey()
            | "Plan" >> beam.FlatMap(_plan, settings).with_outputs("facts", main="plan")
        )
        # A shuffle keeps them on the disk of a local run, where a plain collection is in memory.
        classes = within["classes"] | "Hold classes" >> Shuffle()
        return {"classes": classes, "plan": planned.plan, "facts": planned.facts}


class _Recall(beam.PTransform):
    """Joins photos with the rows of splits.json, by digest and by path."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._path, self._buckets = settings.history, settings.history_buckets

    def expand(self, by_class: beam.PCollection) -> beam.PCollection:
        path, buckets = self._path, self._buckets
        asked = by_class | "Ask" >> beam.FlatMap(lambda own: history.asked(own[1].photos, buckets))
        remembered = (
            by_class.pipeline
            | beam.Impulse()
            | "Read" >> beam.FlatMap(lambda _: history.remembered(path, buckets))
        )
        joined = (asked, remembered) | beam.Flatten() | Shuffle()
        return joined | "Answer" >> beam.FlatMap(lambda own: history.answer(own[1]))


def _list(_: Any, listing: Any, settings: Any) -> Any:
    for each in shrink.batches(listing, settings.scratch):
        if isinstance(each, shrink.Listed):
            yield TaggedOutput("found", each.items)
            yield TaggedOutput("facts", each)
        else:
            yield each if isinstance(each, shrink.Batch) else TaggedOutput("rejected", each)


def _shrink(batch: shrink.Batch, settings: Settings) -> Iterator[Any]:
    result = shrink.shrink(batch, settings.scratch, settings.max_side, settings.bits)
    (photos, sketches), jpegs, rejected = result
    members = collections.defaultdict(list)
    for at, photo in enumerate(photos):
        members[photo.part].append(at)
    for part, own in members.items():
        yield part, Sketched([photos[at] for at in own], sketches[own])
    keyed = zip((photo.key for photo in photos), jpegs, strict=True)
    yield from (TaggedOutput("jpegs", own) for own in records.in_buckets(settings.buckets, keyed))
    yield from (TaggedOutput("rejected", part) for part in rejected)


def _sample(keyed: Any) -> Any:
    for photo, own in zip(*keyed[1], strict=True):
        if Cells.is_sampled(photo.key):
            yield _ALL, (photo.key, photo.digest, own.tobytes())


def _fit_cells(keyed: Any) -> Any:
    _, digests, sketches = zip(*sorted(keyed[1]), strict=True)
    return Cells.fit(np.frombuffer(b"".join(sketches), SKETCH), digests)


def _within(keyed: Any, cells: Cells, settings: Settings) -> Iterator[Any]:
    part, sketched = keyed
    grouped, summary, pieces = group_class(part, sketched, cells, settings.bursts)
    yield from pieces
    yield from (TaggedOutput("classes", (part, own)) for own in _packed(grouped, 0))
    yield from (TaggedOutput("summaries", (_ALL, own)) for own in _packed(summary, part))


def _across(keyed: Any) -> Iterator[Any]:
    cell, pieces = keyed
    return ((_ALL, own) for own in _packed(link_cell(pieces), ("", -1 - cell)))


def _plan(keyed: Any, settings: Any) -> Any:
    plan, findings = make_plan(_unpacked(keyed[1]), settings.labels, settings.certain_groups)
    yield plan
    yield TaggedOutput("facts", findings)


def _place(keyed: Any, plan: Any, settings: Any) -> Any:
    (grouped,) = _unpacked(keyed[1])
    placed, tally, rejected = place_class(grouped, plan[grouped.part], settings.scratch)
    yield from records.in_buckets(settings.buckets, records=placed)
    yield TaggedOutput("facts", tally)
    yield from (TaggedOutput("rejected", part) for part in rejected)


def _write(keyed: Any, settings: Settings) -> Iterator[Any]:
    bucket, pieces = keyed
    shards, written = records.write_bucket(bucket, pieces, settings.buckets, settings.scratch)
    yield from shards
    yield TaggedOutput("facts", written)


def _packed(value: object, name: Hashable) -> Iterator[tuple[Hashable, int, bytes]]:
    """In numbered pieces, since a runner's shuffle takes no element of many megabytes."""
    content = pickle.dumps(value)
    return ((name, at, content[at : at + _PIECE]) for at in range(0, len(content), _PIECE))


def _unpacked(pieces: Iterable[tuple[Hashable, int, bytes]]) -> Iterator[Any]:
    for _, own in itertools.groupby(sorted(pieces), lambda piece: piece[0]):
        yield pickle.loads(b"".join(content for *_, content in own))
