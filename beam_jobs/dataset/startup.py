"""Shortening the start and end of a job's own process, which are most of a small job's time."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

# Beam imports these if it can, and does without them if it cannot.
_OPTIONAL_MODULES = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "google.cloud.dataflow",
    "google.cloud.storage",
    "pymongo",
)


def start_quickly(beam_flags: Sequence[str]) -> None:
    """Call from a command's main, before heavy imports. It changes the whole process."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Jobs have their own threads.
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)
    if not beam_flags:
        for name in _OPTIONAL_MODULES:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def allow_optional_modules() -> None:
    """For when a URL turns up. Jobs look at their paths before they import Beam."""
    for name in _OPTIONAL_MODULES:
        if sys.modules.get(name, True) is None:
            del sys.modules[name]
