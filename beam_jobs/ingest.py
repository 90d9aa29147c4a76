"""How any input becomes a dataset. A `Job` fills in what is particular to photos or tables."""

import abc
import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from beam_jobs.common import files, outputs, progress
from beam_jobs.common.errors import UserError
from beam_jobs.dataset import metadata, rejected
from beam_jobs.dataset.draft import Contents, Draft
from beam_jobs.dataset.manifest import (
    TFDS_VERSION,
    Kind,
    Manifest,
    dataset_path,
    find_damage,
    read_manifest,
)
from beam_jobs.dataset.rejected import RejectedPart
from beam_jobs.dataset.shards import Shard
from beam_jobs.runtime.runner import Counters, Runner

if TYPE_CHECKING:
    import apache_beam as beam

# Beam counters, which a cluster's own pages show while the job runs.
_COUNTERS: Counters = {
    "found": ("found", int),
    "shards": ("stored", lambda shard: shard.records),
    "rejected": ("rejected", lambda part: part.items),
}


@dataclasses.dataclass(frozen=True)
class Results:
    """What a pipeline gives the driver. None of it grows with each photo or row."""

    found: int
    shards: list[Shard]
    rejected: list[RejectedPart]
    own: Mapping[str, list[Any]]  # The job's further collections, by name.

    def stored(self, split: str | None = None) -> int:
        return sum(shard.records for shard in self.shards if split in (None, shard.split))

    @property
    def unusable(self) -> int:
        return sum(part.items for part in self.rejected if not part.harmless)


class Job(abc.ABC):
    """Making one reads nothing. Only `expand` may import Beam, so that a rerun is quick."""

    kind: ClassVar[Kind]
    noun: ClassVar[str]
    version: ClassVar[int]  # Raise it when the same input would give other records.

    @property
    @abc.abstractmethod
    def places(self) -> Sequence[str]:
        """The paths that workers must be able to read."""

    @property
    @abc.abstractmethod
    def origin(self) -> str:
        """Says which input this is, whatever its state. Only a digest of it is stored."""

    @abc.abstractmethod
    def describe_source(self, draft: Draft) -> Iterable[object]:
        """Checks the input, and streams plain values that change whenever the records would."""

    @abc.abstractmethod
    def continues(self, present: Manifest, path: str) -> bool:
        """Whether the input is a later state of the data at `path`, and not unrelated to it."""

    @abc.abstractmethod
    def progress(self) -> tuple[int | None, str]:
        """The total that `progress.advance` will reach, and its unit."""

    @abc.abstractmethod
    def expand(self, pipeline: beam.Pipeline, draft: Draft) -> Mapping[str, beam.PCollection]:
        """The collections for the driver. A dry run calls this without `describe_source`.

        `found` holds counts of input items, `shards` holds `Shard`s, and `rejected` holds
        `RejectedPart`s. Any others reach `finish` in `Results.own`.
        """

    @abc.abstractmethod
    def finish(self, results: Results, draft: Draft) -> Contents:
        """On the driver, once the counts add up and there is something to train on."""


def ingest(
    job: Job,
    path: files.PathLike,
    beam_flags: Sequence[str] = (),
    *,
    named: bool = True,
    only: str = "",
) -> None:
    """Builds the dataset at `path` unless it is current, and prints a summary.

    Unless the user has `named` the dataset, unrelated data never replaces it. If `only` is a
    fingerprint, any other records raise `OtherRecords`.
    """
    runner, draft = Runner(beam_flags), Draft(path)
    runner.check_reachable(*job.places, draft.path)
    if runner.dry_run:
        if not any(map(files.is_remote, (*job.places, draft.path))):
            _digest(job.describe_source(draft))
        runner.run(lambda pipeline: job.expand(pipeline, draft), draft.scratch, _COUNTERS)
        return
    source = _digest(itertools.chain([job.kind, job.version], job.describe_source(draft)))

    def is_current() -> bool:
        present = read_manifest(draft.path)
        if present and present.source == source and not find_damage(draft.path, present):
            print(f"{draft.path} is up to date.")
            return True
        if not (named or _may_replace(job, draft.path)):
            raise UserError(
                f"{draft.path} holds other data, which models may still need. Give this input a "
                f"--name of its own, or pass --name={draft.name} to replace that dataset."
            )
        return False

    if is_current():
        draft.sweep()
        return
    with draft:
        if is_current():  # Another run may have built it while this one waited.
            return
        with progress.bar(f"Reading {job.noun}", *job.progress()):
            own = runner.run(lambda pipeline: job.expand(pipeline, draft), draft.scratch, _COUNTERS)
        results = Results(sum(own.pop("found")), own.pop("shards"), own.pop("rejected"), own)
        _verify(job, results, draft)
        contents = job.finish(results, draft)
        draft.publish(
            results.shards,
            results.rejected,
            contents,
            source=source,
            origin=origin_digest(job),
            only=only,
        )
        outputs.remove_if_ours(_failure_list(draft))
    print(f"{contents.summary}\nDataset: {draft.path}\nReport: {draft.path}/report.html")
    if metadata.is_in_catalogue(draft.name):
        print(
            f"TFDS has a dataset of its own named {draft.name}. To get yours, give the version: "
            f"tfds.load('{draft.name}:{TFDS_VERSION}')."
        )


def free_name(job: Job, data_dir: files.PathLike | None, wanted: str) -> str:
    """The first of `wanted`, `wanted_2` and so on under which the job replaces no other data."""
    names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(name for name in names if _may_replace(job, dataset_path(data_dir, name)))


def origin_digest(job: Job) -> str:
    return _digest([job.origin])


def _may_replace(job: Job, path: str) -> bool:
    present = read_manifest(path)
    return not present or (present.kind == job.kind and job.continues(present, path))


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(ascii(value).encode())
    return digest.hexdigest()


def _failure_list(draft: Draft) -> str:
    """Where a failed run lists its rejects. The folder may be the user's input, too."""
    others = (f"rejected-{number}.csv" for number in itertools.count(2))
    paths = (f"{draft.parent}/{name}" for name in itertools.chain([rejected.FILE_NAME], others))
    return next(filter(outputs.is_replaceable, paths))


def _verify(job: Job, results: Results, draft: Draft) -> None:
    """The counts come with the data, since Beam's counters may count a retried bundle twice."""
    stored, unusable = results.stored(), results.unusable
    listed = sum(part.items for part in results.rejected)
    first = itertools.islice(rejected.load_parts(results.rejected), 3)
    if stored + listed != results.found:
        raise UserError(
            f"Found {results.found:,} {job.noun}, but stored {stored:,} and rejected {listed:,}, "
            "so nothing was published. Did the input change meanwhile? Run again."
        )
    if rejected.too_many(unusable, stored + unusable):
        path = _failure_list(draft)
        with outputs.writing(path) as file:
            rejected.write_list(file, results.rejected)
        raise UserError(
            f"{unusable:,} of {stored + unusable:,} {job.noun} cannot be used, which is over "
            f"{rejected.MAX_SHARE:.0%}, so no dataset was written. For example:{_indented(first)}\n"
            f"Fix or remove them. They are listed in {path}."
        )
    if not results.stored("train"):
        raise UserError(f"No usable {job.noun} are left to train on.{_indented(first)}")


def _indented(items: Iterable[object]) -> str:
    return "".join(f"\n  {item}" for item in items)
