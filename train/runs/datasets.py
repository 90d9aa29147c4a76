"""Finds a prepared dataset: one of ours, or any TFDS dataset of labelled images."""

import dataclasses
import hashlib
import tempfile

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import Kind, data_root, dataset_path, find_damage, read_manifest
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images.schema import PhotoSchema
from beam_jobs.tables.schema import Schema

type AnySchema = PhotoSchema | Schema

WORKED_CASE = "yoga_pose"
FOREIGN_MAX_SIDE = 256


@dataclasses.dataclass(frozen=True)
class Dataset[SchemaType: AnySchema]:
    name: str
    data_dir: str
    kind: Kind
    fingerprint: str
    shards: dict[str, dict[str, int]]  # Split -> whole path of a shard -> records in it.
    schema: SchemaType
    # For a TFDS dataset that is not ours: what it calls its `image` and `label` features.
    foreign_keys: dict[str, str] | None = None

    def count(self, split: str) -> int:
        return sum(self.shards.get(split, {}).values())


def check_unchanged(dataset: Dataset) -> None:
    """Shards are opened by path again and again, so an ingest in between would go unnoticed."""
    if open_dataset(dataset.data_dir, dataset.name).fingerprint != dataset.fingerprint:
        raise UserError(
            f"{dataset.name} was replaced during the run, so its scores would be wrong. "
            "Give each input a --dataset name of its own, and train in a new --model_dir."
        )


def open_dataset(data_dir: files.PathLike | None, name: str) -> Dataset:
    root = data_root(data_dir)
    path = dataset_path(root, name.partition(":")[0])  # Ours have but one version.
    if (manifest := read_manifest(path)) is None:
        return _open_foreign(root, name)
    # Sizes are enough here, since each record has a checksum that is checked as it is read.
    sizes = {name: size for name, size in manifest.files.items() if ".tfrecord" in name}
    if damaged := find_damage(path, dataclasses.replace(manifest, files=sizes, digests={})):
        raise UserError(f"{path}/{damaged} is missing or damaged. Ingest the data again.")
    shards = {
        split: {f"{path}/{name}": count for name, count in own.items()}
        for split, own in manifest.shards.items()
    }
    return Dataset(name, root, manifest.kind, manifest.fingerprint, shards, manifest.schema)


def exists(root: str, name: str) -> bool:
    below = files.walk(f"{root}/{name.partition(':')[0]}")
    return any(file.name.endswith("/dataset_info.json") for file in below)


def _open_foreign(root: str, name: str) -> Dataset[PhotoSchema]:
    if not exists(root, name):
        infos = (file.name for file in files.walk(root) if file.name.endswith("/dataset_info.json"))
        present = sorted({info.partition("/")[0] for info in infos})
        raise UserError(
            f"There is no dataset {name!r} in {root}"
            + (f", which holds {', '.join(present[:10])}. " if present else ". ")
            + "Build it with --input=FOLDER, adding --target=COLUMN for a table."
        )
    import tensorflow_datasets as tfds

    with tempfile.TemporaryDirectory() as local:
        # TFDS would reach a bucket through TensorFlow, so it gets a copy of the small files.
        folder = name.partition(":")[0]
        for file in files.walk(f"{root}/{folder}"):
            if file.name.endswith((".json", ".txt")):
                files.copy_file(f"{root}/{folder}/{file.name}", f"{local}/{folder}/{file.name}")
        try:
            # From the stored files alone, so that none of the dataset's code runs.
            info = tfds.core.read_only_builder.builder_from_files(name, data_dir=local).info
        except tfds.core.DatasetNotFoundError as error:
            raise UserError(str(error).replace(local, root)) from error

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
        split: {
            str(path).replace(local, root, 1): count
            for path, count in zip(own.filepaths, own.shard_lengths, strict=True)
        }
        for split in SPLITS
        if (own := info.splits.get(split))
    }
    schema = PhotoSchema(info.features[label].names, FOREIGN_MAX_SIDE)
    fingerprint = hashlib.sha256(info.as_json.encode()).hexdigest()
    keys = {"image": image, "label": label}
    return Dataset(name, root, "images", fingerprint, shards, schema, keys)
