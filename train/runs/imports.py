"""Imports TensorFlow without the remarks that it prints from C++, and the user's own code."""

import atexit
import contextlib
import functools
import gc
import io
import logging
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from beam_jobs.common.errors import UserError
from train.runs.gpu_advice import unused_gpu_advice


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards all output, unless the user has asked for TensorFlow's by TF_CPP_MIN_LOG_LEVEL."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    stderr = os.dup(2)
    with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(io.StringIO()):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def import_tensorflow() -> None:
    if (
        "keras" in sys.modules
        and (backend := sys.modules["keras"].backend.backend()) != "tensorflow"
    ):
        raise UserError(
            f"Keras runs on {backend} here. Set KERAS_BACKEND=tensorflow before importing it."
        )
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if "tensorflow" not in sys.modules:
        _import_quietly()
    _warn_of_unused_gpu()


@functools.cache
def _warn_of_unused_gpu() -> None:
    """TensorFlow's own warning is among the remarks that are silenced, and names no fix."""
    if advice := unused_gpu_advice():
        print(f"Warning: {advice}", file=sys.stderr)


def _import_quietly() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # The import makes a million lasting objects, which the collector would walk again and again.
    gc.disable()
    with silenced():
        import keras  # noqa: F401
        import tensorflow as tf

        tf.config.list_physical_devices()
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
        tf.get_logger().setLevel(logging.ERROR)


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    """Imports TensorFlow. In the block, those of its errors that a user can mend say how."""
    import_tensorflow()
    from tensorflow import errors

    try:
        yield
    except errors.ResourceExhaustedError as error:
        raise UserError(
            "Memory or disk ran out. If memory, raise --accumulate or lower --batch_size."
        ) from error
    except errors.OpError as error:
        # A reader that is written in Python gives an UnknownError, with the cause in its text.
        if isinstance(error, errors.DataLossError) or "DataLossError" in error.message:
            raise UserError(
                "A shard of the dataset is damaged. Delete the dataset and ingest it again."
            ) from error
        if isinstance(error, errors.UnavailableError):
            raise UserError(
                "A worker or the storage was lost. Run the same command again, on every machine."
            ) from error
        if cause := re.search(
            r"(?:OS|FileNotFound|Permission|Connection)Error: (.*)", error.message
        ):
            raise UserError(f"The dataset cannot be read: {cause[1]}") from error
        raise


def import_own(path: str, flag: str) -> Any:
    """The user's own module or function, from a flag such as --loss=my_code.focal."""
    import_tensorflow()
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import --{flag}={path}: {error}") from error
