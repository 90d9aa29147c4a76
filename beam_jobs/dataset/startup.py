"""Shortening the start and end of a job's own process, which are most of a small job's time."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from beam_jobs.dataset.files import is_remote

# Beam imports these if it can, and does without them if it cannot.
_CLOUD_MODULES = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "google.cloud",
    "pymongo",
    "bson",
)


def start_quickly(beam_flags: Sequence[str], *paths: str | None) -> None:
    """Call from a command's main, before heavy imports. It changes the process: not for libraries.

    `paths` are those that the user gave. If all is local, cloud clients cannot be imported later.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Jobs have their own threads.
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)
    places = (*paths, os.environ.get("TFDS_DATA_DIR"))
    if not beam_flags and not any(is_remote(path or "") for path in places):
        for name in _CLOUD_MODULES:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
