"""What a stored dataset says of itself. Reading it needs neither Beam, TFDS nor TensorFlow."""

import dataclasses
import json
import os
from typing import Literal

from etils import epath

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from beam_jobs.images.schema import PhotoSchema
from beam_jobs.tables.schema import Schema

FORMAT_VERSION = 2
TFDS_VERSION = "1.0.0"
FILE_NAME = "manifest.json"

type Kind = Literal["images", "table"]
SCHEMAS: dict[Kind, type[PhotoSchema | Schema]] = {"images": PhotoSchema, "table": Schema}


@dataclasses.dataclass(frozen=True)
class Manifest:
    kind: Kind
    # Changes whenever the records do, and not when the dataset is moved or rebuilt alike.
    fingerprint: str
    # Split -> shard file name -> records in it. An empty split is absent.
    shards: dict[str, dict[str, int]]
    schema: PhotoSchema | Schema
    # A digest of the input and settings that it was built from, to tell whether it is current.
    source: str = ""
    # A digest of where the input lay, to tell its next state from unrelated data.
    origin: str = ""
    # Every other file of the folder -> its size, to notice damage and files that are not ours.
    files: dict[str, int] = dataclasses.field(default_factory=dict)
    digests: dict[str, str] = dataclasses.field(default_factory=dict)  # Shard -> its SHA-256.
    format_version: int = FORMAT_VERSION

    def count(self, split: str) -> int:
        return sum(self.shards.get(split, {}).values())

    def to_bytes(self) -> bytes:
        fields = {name: value for name, value in vars(self).items() if name != "schema"}
        return json.dumps(fields | {"details": self.schema.to_json()}, indent=1).encode()


def data_root(data_dir: files.PathLike | None) -> str:
    """Where TFDS looks for datasets."""
    return files.real_path(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


def dataset_path(data_dir: files.PathLike | None, name: str) -> str:
    return str(epath.Path(data_root(data_dir), name, TFDS_VERSION))


def read_manifest(path: files.PathLike) -> Manifest | None:
    """The manifest of the dataset at `path`, or None if no job of ours wrote one there."""
    if not files.stat_file(f"{path}/{FILE_NAME}"):
        return None
    try:
        fields = json.loads(files.read_bytes(f"{path}/{FILE_NAME}"))
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a later release. Upgrade to open it.")
        schema = SCHEMAS[fields["kind"]].from_json(fields.pop("details"))
        return Manifest(schema=schema, **fields)
    except ValueError, KeyError, TypeError:  # Another program's file of the same name.
        return None


def find_damage(path: files.PathLike, manifest: Manifest) -> str | None:
    """The name of a file that is missing or changed. Only shards written to since are read."""
    present = {file.name: file for file in files.walk(path)}
    for name, size in manifest.files.items():
        if name not in present or present[name].size != size:
            return name
    for name, digest in manifest.digests.items():
        touched = present[name].modified > present[FILE_NAME].modified
        if touched and outputs.digest(f"{path}/{name}") != digest:
            return name
    return None
