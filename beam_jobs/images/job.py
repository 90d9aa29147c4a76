"""The photo job."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.draft import Contents, Draft
from beam_jobs.dataset.manifest import Manifest
from beam_jobs.images.discover import Found, find_photos
from beam_jobs.images.labels import check_listed, read_labels, some
from beam_jobs.images.plan import Settings
from beam_jobs.images.schema import PhotoSchema
from beam_jobs.images.splits import HISTORY_FILE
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
        self._labels: list[str] = []
        self._found = Found()

    @property
    def places(self) -> Sequence[str]:
        return [self._input]

    @property
    def origin(self) -> str:
        return files.real_path(self._input)

    def describe_source(self, draft: Draft) -> Iterable[object]:
        input, options = self._input, self._options
        if files.is_inside(draft.path, input):
            raise UserError(f"{draft.path} would lie inside the input. Choose another --data_dir.")
        self._labels = read_labels(options.labels) if options.labels else []
        self._found = found = find_photos(input, self._labels)
        if options.labels:
            check_listed((photo.label for photo in found.photos), self._labels, options.labels)
        if all(photo.split not in (None, "train") for photo in found.photos):
            raise UserError(f"{input} has no train split. Add one, or give only class folders.")
        # Where the input lies is left out, so that renaming its folder rebuilds nothing.
        photos = [
            (*photo[:3], photo.line, photo.size, photo.file.modified) for photo in found.photos
        ]
        return [self._labels, options.max_side, *photos, *found.ignored, *found.unusable]

    def continues(self, present: Manifest, path: str) -> bool:
        return present.origin in ("", origin_digest(self))

    def progress(self) -> tuple[int | None, str]:
        return len(self._found.photos), "photos"

    def expand(self, pipeline: Any, draft: Draft) -> Mapping[str, Any]:
        from beam_jobs.images.pipeline import wire

        history = f"{draft.path}/{HISTORY_FILE}"
        settings = Settings(
            draft.name, draft.scratch, self._options.max_side, self._labels, history
        )
        if self._found and files.stat_file(f"{draft.scratch.removesuffix('scratch')}claim"):
            files.write_bytes(settings.listing, pickle.dumps(self._found))
        return wire(pipeline, settings)

    def finish(self, results: Results, draft: Draft) -> Contents:
        (outcome,) = results.own["outcome"]
        splits = ", ".join(f"{results.stored(split):,} {split}" for split in outcome.groups)
        lines = [
            f"Stored {results.stored():,} photos: {splits}.",
            f"Classes ({len(outcome.labels):,}): {some(outcome.labels, 4)}.",
        ]
        if copies := results.stored() - sum(outcome.groups.values()):
            lines.append(f"Copies of another photo, kept in its split: {copies:,}.")
        if outcome.rejected:
            lines.append(
                f"Listed in rejected.csv: {len(outcome.unusable):,} unusable, "
                f"{len(outcome.left_out):,} other."
            )
        return Contents(
            PhotoSchema(outcome.labels, self._options.max_side, outcome.groups),
            {
                "description": "Labelled photos. Copies of one photo share a group and a split.",
                **self._info,
                "features": features(outcome.labels),
                "supervised_keys": SUPERVISED_KEYS,
            },
            outcome.report,
            "\n".join([*lines, *outcome.notes]),
            {HISTORY_FILE: [outcome.history]},
        )


def features(labels: Sequence[str] | None = None) -> Any:
    import numpy as np
    import tensorflow_datasets as tfds

    return tfds.features.FeaturesDict(
        {
            "image": tfds.features.Image(shape=(None, None, 3), encoding_format="jpeg"),
            "label": tfds.features.ClassLabel(names=labels),
            "path": tfds.features.Text(doc="Relative to the input."),
            "group": tfds.features.Scalar(np.int64, doc="Shared by the copies of one photo."),
            "related": tfds.features.Scalar(np.int64, doc="Shared by photos that hang together."),
        }
    )
