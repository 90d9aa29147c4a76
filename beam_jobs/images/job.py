"""The photo job."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.dataset.draft import Contents, Draft
from beam_jobs.dataset.manifest import Manifest, read_manifest
from beam_jobs.dataset.splits import SPLITS, check_classes_meet
from beam_jobs.images import history
from beam_jobs.images.decode import UnreadablePhoto, sensor_bits
from beam_jobs.images.discover import Photo
from beam_jobs.images.discover.describe import Description, describe_input, no_photos
from beam_jobs.images.labels import check_listed, read_labels
from beam_jobs.images.schema import PhotoSchema
from beam_jobs.ingest import Job, Results, origin_digest
from beam_jobs.options import PhotoOptions

SUPERVISED_KEYS = ("image", "label")


class PhotoJob(Job):
    """`info` holds further arguments of `tfds.core.DatasetInfo`."""

    kind, noun, version = "images", "photos", 2

    def __init__(
        self, input: str, options: PhotoOptions | None = None, info: Mapping[str, Any] | None = None
    ) -> None:
        self._input, self._options, self._info = input, options or PhotoOptions(), info or {}
        self._checked = False

    @property
    def places(self) -> Sequence[str]:
        return [self._input]

    @property
    def origin(self) -> str:
        return files.real_path(self._input)

    def describe_source(self, draft: Draft) -> Iterable[object]:
        if files.is_inside(draft.path, self._input):
            raise UserError(f"{draft.path} would lie inside the input. Choose another --data_dir.")
        splits = {split: collections.Counter[str]() for split in SPLITS}
        for (split, label), count in self._description.counts.items():
            splits[split][label] += count
        classes = {label for _, label in self._description.counts}
        if not classes:
            raise no_photos(self._input)
        if self._options.labels:
            check_listed(classes, self._labels, self._options.labels)
        if not splits["train"]:
            raise UserError(
                f"{self._input} has no train split. Add one, or give only class folders."
            )
        for split in SPLITS[1:]:
            check_classes_meet(splits["train"], splits[split], split)
        _check_classes(splits["train"])
        self._checked = True
        # Where the input lies is left out, so that renaming its folder rebuilds nothing.
        return [
            self._labels,
            dataclasses.replace(self._options, labels=""),
            self._description.digest,
        ]

    def continues(self, present: Manifest, path: str) -> bool:
        same_place = present.origin == origin_digest(self)
        if not files.stat_file(f"{path}/{history.FILE_NAME}"):
            return same_place
        assert isinstance(present.schema, PhotoSchema)
        kept, known = history.share_kept(
            f"{path}/{history.FILE_NAME}", self._description.listing, present.schema
        )
        # A small part of the photos, in another place, is an experiment beside the dataset.
        return kept >= 0.3 or (same_place and known >= 0.3)

    def progress(self) -> tuple[int | None, str]:
        return self._description.counts.total(), "photos"

    def expand(self, pipeline: Any, draft: Draft) -> Mapping[str, Any]:
        from beam_jobs.images.pipeline import Settings, expand

        if not self._checked:  # A dry run reads nothing from a bucket.
            return expand(pipeline, None, Settings(draft.scratch, 0))
        settings = Settings(
            draft.scratch,
            self._description.counts.total(),
            self._options.max_side,
            self._bits,
            self._labels,
            self._history(draft),
            bursts=self._options.split_by != "random",
            certain_groups=self._description.grouping.certain,
        )
        return expand(pipeline, self._description.listing, settings)

    def finish(self, results: Results, draft: Draft) -> Contents:
        from beam_jobs.images import report
        from beam_jobs.images.records import Written

        description, max_side = self._description, self._options.max_side
        classes = [label for _, label in description.counts]
        outcome = report.Outcome(
            draft.name, max_side, results, description.grouping, description.notes, classes
        )
        _check_classes([label for label, stored in outcome.balance.items() if stored["train"]])
        labels = outcome.findings.labels
        parts = [part.history for part in sorted(outcome.facts(Written)) if part.history]
        return Contents(
            PhotoSchema(labels, max_side, outcome.distinct, outcome.rule, self._bits),
            {
                "description": "Labelled photos. Duplicates and related photos share a split.",
                **self._info,
                "features": features(labels),
                "supervised_keys": SUPERVISED_KEYS,
            },
            report.page(outcome),
            report.summary(outcome),
            {history.FILE_NAME: history.join_parts(parts)},
        )

    @functools.cached_property
    def _labels(self) -> list[str]:
        return read_labels(self._options.labels) if self._options.labels else []

    @functools.cached_property
    def _description(self) -> Description:
        return describe_input(self._input, self._options, self._labels)

    @functools.cached_property
    def _bits(self) -> int:
        """One scale for all 16-bit photos, so that a dark one stays darker than the rest."""

        def bits(photo: Photo) -> int:
            try:
                return sensor_bits(photo.read())
            except UnreadablePhoto:
                return 8

        return max(ordered_map(bits, self._description.maybe_deep, cores()), default=8)

    def _history(self, draft: Draft) -> str:
        """The splits.json to honour, once it has proved to be whole."""
        present, path = read_manifest(draft.path), f"{draft.path}/{history.FILE_NAME}"
        if not (present and present.kind == self.kind and files.stat_file(path)):
            return ""
        if not self._still_applies(present.schema.split.by):
            return ""  # The summary could not say what the earlier rule has held out.
        collections.deque(history.read_rows(path), maxlen=0)
        return path

    def _still_applies(self, rule: str) -> bool:
        if rule == "own":
            return any(
                isinstance(x, Photo) and x.split == "test" for x in self._description.listing
            )
        if rule == "time":
            return bool(self._description.grouping.time)
        return rule == "random" or self._options.split_by != "random"


def _check_classes(trained: Iterable[str]) -> None:
    if len(classes := list(trained)) == 1:
        raise UserError(
            f"All the usable training photos are of one class, {classes[0]!r}, so there is nothing "
            "to learn. Give --input the folder that holds a folder for each class."
        )


def features(labels: Sequence[str] | None = None) -> Any:
    import numpy as np
    import tensorflow_datasets as tfds

    return tfds.features.FeaturesDict(
        {
            "image": tfds.features.Image(shape=(None, None, 3), encoding_format="jpeg"),
            "label": tfds.features.ClassLabel(names=labels),
            "path": tfds.features.Text(doc="Relative to the input."),
            "group": tfds.features.Scalar(np.int64, doc="Shared by the duplicates of a photo."),
            "related": tfds.features.Scalar(np.int64, doc="Shared by photos that hang together."),
        }
    )
