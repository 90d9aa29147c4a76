"""Photos in memory as files, so that they are read by the very functions that read files."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from beam_jobs.common import files
from beam_jobs.common.errors import UserError

_CHANNELS = (1, 3, 4)


def as_paths(inputs: Any, scratch: str) -> list[str]:
    """Takes paths, PIL images, arrays, the bytes of files, and lists of these."""
    names = (f"{scratch}/{number}" for number in itertools.count())
    return [_as_path(photo, name) for photo, name in zip(_each(inputs), names, strict=False)]


def _each(inputs: Any) -> Iterator[Any]:
    if isinstance(inputs, str | os.PathLike | bytes | Image.Image):
        yield inputs
    elif hasattr(inputs, "columns"):
        raise UserError("This model takes photos. Give it the DataFrame's column of paths.")
    elif hasattr(inputs, "__array__") and (array := np.asarray(inputs)).dtype.kind in "biuf":
        is_one = array.ndim < 3 or (array.ndim == 3 and {*array.shape[::2]} & {*_CHANNELS})
        yield from [array] if is_one else array
    elif isinstance(inputs, Iterable):
        for item in inputs:
            yield from _each(item)
    else:
        raise UserError(f"A photo is a path, a PIL image or an array, not {type(inputs).__name__}.")


def _as_path(photo: Any, path: str) -> str:
    if isinstance(photo, str | os.PathLike):
        return os.fspath(photo)
    if isinstance(photo, bytes):
        files.write_bytes(path, photo)
        return path
    if isinstance(photo, np.ndarray):
        photo = Image.fromarray(_pixels(photo))
    # An image that has not been loaded cannot have been changed, and its file decodes faster.
    elif getattr(photo, "tile", None) and files.stat_file(photo.filename) and not photo.tell():
        return os.fsdecode(photo.filename)
    upright = ImageOps.exif_transpose(photo)
    if upright.has_transparency_data or upright.mode in ("HSV", "YCbCr"):
        upright = upright.convert("RGBA")
    upright.info = {}
    upright.save(path, "TIFF")  # It is quick and lossless, and holds every mode.
    return path


def _pixels(array: np.ndarray) -> np.ndarray:
    """Eight or sixteen bits, with any channels last."""
    if array.ndim == 3 and array.shape[2] not in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim not in (2, 3) or not array.size or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UserError(f"A photo's shape is (height, width, 3), and not {array.shape}.")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype == np.uint8 or (array.dtype == np.uint16 and array.ndim == 2):
        return array
    if array.dtype == np.uint16:
        return (array >> 8).astype(np.uint8)
    low, high = float(array.min()), float(array.max())
    if not 0 <= low <= high <= 255:
        raise UserError(
            f"A photo's values run from 0 to 255, or from 0 to 1, and these from {low:.4g} to "
            f"{high:.4g}. Give it as it was before any normalizing."
        )
    return np.rint(array * (255 if high <= 1 and array.dtype.kind in "bf" else 1.0)).astype(
        np.uint8
    )
