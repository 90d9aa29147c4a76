"""Finds a prepared dataset: one of ours, or any TFDS dataset of labelled images."""

import dataclasses
import hashlib
from typing import Any, Literal

from etils import epath

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import dataset_path, read_manifest
from beam_jobs.dataset.splits import SPLITS
from train.files import children

Kind = Literal["images", "table"]

FOREIGN_MAX_SIDE = 256


@dataclasses.dataclass(frozen=True)
class Dataset:
    name: str
    data_dir: str
    kind: Kind
    fingerprint: str
    shards: dict[str, dict[str, int]]  # Split -> whole path of a shard -> records in it.
    details: dict[str, Any]  # As in the manifest.

    def count(self, split: str) -> int:
        return sum(self.shards.get(split, {}).values())


def check_unchanged(dataset: Dataset) -> None:
    """Shards are opened by path again and again, so an ingest in between would go unnoticed."""
    if open_dataset(dataset.data_dir, dataset.name).fingerprint != dataset.fingerprint:
        raise UserError(
            f"{dataset.name} was replaced during the run, so its scores would be wrong. "
            "Give each input a --dataset name of its own, and train in a new --model_dir."
        )


def data_root(data_dir: str | None) -> epath.Path:
    return epath.Path(dataset_path(data_dir, "any")).parent.parent


def open_dataset(data_dir: str | None, name: str) -> Dataset:
    root = data_root(data_dir)
    path = epath.Path(dataset_path(str(root), name.partition(":")[0]))  # Ours have but one version.
    if (manifest := read_manifest(path)) is None:
        return _open_foreign(root, name)
    for file, size in manifest.files.items():
        if ".tfrecord" in file and not (
            (path / file).exists() and (path / file).stat().length == size
        ):
            raise UserError(f"{path / file} is missing or damaged. Ingest the data again.")
    shards = {
        split: {str(path / file): count for file, count in files.items()}
        for split, files in manifest.shards.items()
    }
    return Dataset(
        name, str(root), manifest.kind, manifest.fingerprint, shards, manifest.schema.to_json()
    )


def is_prepared(data_dir: str | None, name: str) -> bool:
    below = children(data_root(data_dir) / name.partition(":")[0])
    # Versions lie there, or a level further down if the dataset has configs.
    versions = [*below, *(version for config in below for version in children(config))]
    return any(children(version, "dataset_info.json") for version in versions)


def _open_foreign(root: epath.Path, name: str) -> Dataset:
    if not is_prepared(str(root), name):
        present = [path.name for path in children(root)]
        raise UserError(
            f"There is no dataset {name!r} in {root}"
            + (f", which holds {', '.join(present[:10])}. " if present else ". ")
            + "Build it with --input=FOLDER, adding --target=COLUMN for a table."
        )
    import tensorflow_datasets as tfds

    try:
        # From the stored files alone, so that none of the dataset's code runs.
        info = tfds.core.read_only_builder.builder_from_files(name, data_dir=str(root)).info
    except tfds.core.DatasetNotFoundError as error:
        raise UserError(str(error)) from error

    def feature(kind: type) -> str:
        keys = [key for key, value in info.features.items() if isinstance(value, kind)]
        keys = [key for key in keys if key in (info.supervised_keys or ())] or keys
        if len(keys) != 1:
            raise UserError(f"{name} needs one {kind.__name__} feature, and has {len(keys)}.")
        return keys[0]

    image, label = feature(tfds.features.Image), feature(tfds.features.ClassLabel)
    if info.file_format not in (None, tfds.core.FileFormat.TFRECORD) or "train" not in info.splits:
        raise UserError(f"{name} must be stored as TFRecords, with a split named 'train'.")
    shards = {
        split: dict(zip(map(str, own.filepaths), own.shard_lengths, strict=True))
        for split in SPLITS
        if (own := info.splits.get(split))
    }
    details = {
        "labels": info.features[label].names,
        "max_side": FOREIGN_MAX_SIDE,
        "features": {"image": image, "label": label},
    }
    fingerprint = hashlib.sha256(info.as_json.encode()).hexdigest()
    return Dataset(name, str(root), "images", fingerprint, shards, details)
