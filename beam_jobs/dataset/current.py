"""Whether a stored dataset already is what a job would build."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from etils import epath

import beam_jobs
from beam_jobs.dataset import files
from beam_jobs.dataset.manifest import FILE_NAME, Manifest, parse_manifest


def describe_source(inputs: Iterable[tuple], settings: Mapping[str, Any]) -> str:
    """A digest of the input's names, sizes and times, the job's settings, and the job's code."""
    digest = hashlib.sha256(json.dumps([settings, list(inputs)], sort_keys=True).encode())
    for module in sorted(Path(beam_jobs.__file__).parent.rglob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()


def stored_manifest(path: epath.PathLike) -> Manifest | None:
    """Like `read_manifest`, but through Beam's file systems, as etils would load TensorFlow."""
    file = f"{path}/{FILE_NAME}"
    return parse_manifest(files.read_bytes(file), str(path)) if files.stat_file(file) else None


def is_current(path: epath.PathLike, source: str) -> bool:
    """Whether the dataset at `path` was built from `source`, and is still whole."""
    manifest = stored_manifest(path)
    if manifest is None or manifest.source != source:
        return False
    sizes = {file.name: file.size for file in files.list_files(str(path))}
    return manifest.files.items() <= sizes.items()
