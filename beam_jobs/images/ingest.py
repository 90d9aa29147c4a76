"""The whole photo job, from an input to a published dataset."""

import dataclasses
import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from beam_jobs.dataset import files, progress
from beam_jobs.dataset.current import describe_source, is_current
from beam_jobs.dataset.draft import Draft
from beam_jobs.dataset.manifest import Manifest
from beam_jobs.dataset.runner import Runner
from beam_jobs.errors import UserError
from beam_jobs.images.discover import find_photos
from beam_jobs.images.labels import check_listed, read_labels, some
from beam_jobs.images.plan import Outcome, Settings
from beam_jobs.images.splits import HISTORY_FILE

SUPERVISED_KEYS = ("image", "label")


def ingest(
    input: str,
    path: epath.PathLike,
    *,
    labels_file: str | None = None,
    max_side: int = 256,
    beam_flags: Sequence[str] = (),
    info: Mapping[str, Any] | None = None,
) -> None:
    """Builds the dataset at `path`, unless it is current. `info` is for `tfds.core.DatasetInfo`."""
    runner = Runner(beam_flags)
    draft = Draft(path)
    runner.check_reachable(input, draft.path)
    place = files.absolute(input)
    if draft.path.startswith(f"{place if files.is_remote(place) else os.path.realpath(place)}/"):
        raise UserError(f"{draft.path} would lie inside the input. Choose another --data_dir.")
    history = f"{draft.path}/{HISTORY_FILE}"
    settings = Settings(draft.name, draft.scratch, max_side, (), history)

    def wire(pipeline: Any) -> Mapping[str, Any]:
        from beam_jobs.images.pipeline import wire

        return wire(pipeline, settings)

    if runner.dry_run:
        if not files.is_remote(input):
            find_photos(input)
        runner.run(wire, draft.scratch)
        return

    labels = read_labels(labels_file) if labels_file else []
    settings = dataclasses.replace(settings, labels=labels)
    found = find_photos(input, labels)
    if labels_file:
        check_listed((photo.label for photo in found.photos), labels, labels_file)
    if all(photo.split not in (None, "train") for photo in found.photos):
        raise UserError(f"{input} has no train split. Add one, or give only class folders.")
    # Where the input lies is left out, so that renaming its folder rebuilds nothing.
    contents = [(*photo[:3], photo.line, photo.size, photo.file.modified) for photo in found.photos]
    source = describe_source(
        [*contents, *found.ignored, *found.unusable], {"labels": labels, "max_side": max_side}
    )
    if is_current(draft.path, source):
        draft.sweep()
        print(f"{draft.path} is up to date.")
        return

    with draft:
        if is_current(draft.path, source):  # Another run built it while this one waited.
            print(f"{draft.path} is up to date.")
            return
        files.write_bytes(settings.listing, pickle.dumps(found))
        with progress.bar("Reading photos", len(found.photos), "photos"):
            results = runner.run(wire, draft.scratch)
        (outcome,) = results["outcome"]
        unusable = outcome.unusable
        draft.check_rejected(
            outcome.rejected, unusable=len(unusable), total=outcome.candidates, noun="photos"
        )
        if "train" not in outcome.groups:
            examples = "".join(f"\n  {item}" for item in outcome.rejected[:3])
            raise UserError(f"{input} has no usable photo to train on.{examples}")
        manifest = draft.publish(
            kind="images",
            source=source,
            shards=results["shards"],
            rejected=outcome.rejected,
            found=len(found),
            details={"labels": outcome.labels, "max_side": max_side, "groups": outcome.groups},
            info={
                "description": "Labelled photos. Copies of one photo share a group and a split.",
                **(info or {}),
                "features": features(outcome.labels),
                "supervised_keys": SUPERVISED_KEYS,
            },
            report=outcome.report,
            extras={HISTORY_FILE: outcome.history},
        )
    print(_summary(manifest, outcome, draft.path))


def features(labels: Sequence[str] | None = None) -> Any:
    import numpy as np
    import tensorflow_datasets as tfds

    return tfds.features.FeaturesDict(
        {
            "image": tfds.features.Image(shape=(None, None, 3), encoding_format="jpeg"),
            "label": tfds.features.ClassLabel(names=labels),
            "path": tfds.features.Text(doc="Relative to the input."),
            "group": tfds.features.Scalar(np.int64, doc="Shared by the copies of one photo."),
        }
    )


def _summary(manifest: Manifest, outcome: Outcome, path: str) -> str:
    stored = sum(map(manifest.count, manifest.shards))
    splits = ", ".join(f"{manifest.count(split):,} {split}" for split in manifest.shards)
    lines = [
        f"Stored {stored:,} photos: {splits}.",
        f"Classes ({len(outcome.labels):,}): {some(outcome.labels, 4)}.",
    ]
    if copies := stored - sum(outcome.groups.values()):
        lines.append(f"Copies of another photo, kept in its split: {copies:,}.")
    if outcome.rejected:
        lines.append(
            f"Listed in rejected.csv: {len(outcome.unusable):,} unusable, "
            f"{len(outcome.left_out):,} other."
        )
    return "\n".join([*lines, *outcome.notes, f"Dataset: {path}", f"Report:  {path}/report.html"])
