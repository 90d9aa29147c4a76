"""What a stored dataset says of itself. Reading it needs neither Beam, TFDS nor TensorFlow."""

import dataclasses
import json
import os
from typing import Any, Literal

from etils import epath

from beam_jobs.errors import UserError

FORMAT_VERSION = 1
TFDS_VERSION = "1.0.0"
SPLITS = ("train", "validation", "test")
FILE_NAME = "manifest.json"


@dataclasses.dataclass(frozen=True)
class Manifest:
    kind: Literal["images", "table"]
    # Changes whenever the records do, and not when the dataset is moved or rebuilt alike.
    fingerprint: str
    # Split -> shard file name -> records in it. An empty split is absent.
    shards: dict[str, dict[str, int]]
    # Particular to the kind: class names and photo size, or the table's schema.
    details: dict[str, Any]
    # The input and settings that it was built from, to tell whether it is current.
    source: str = ""
    # Every other file of the folder -> its size, to notice damage and files that are not ours.
    files: dict[str, int] = dataclasses.field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def count(self, split: str) -> int:
        return sum(self.shards.get(split, {}).values())


def dataset_path(data_dir: str | None, name: str) -> epath.Path:
    """Where TFDS looks for the dataset."""
    root = data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    return epath.Path(root).expanduser() / name / TFDS_VERSION


def read_manifest(path: epath.Path) -> Manifest | None:
    """The manifest of the dataset at `path`, or None if no job of ours wrote one there."""
    if not (path / FILE_NAME).exists():
        return None
    return parse_manifest((path / FILE_NAME).read_bytes(), str(path))


def parse_manifest(content: bytes, path: str) -> Manifest | None:
    try:
        fields = json.loads(content)
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a later release. Upgrade to open it.")
        return Manifest(**fields)
    except (ValueError, KeyError, TypeError):  # Another program's file of the same name.
        return None
