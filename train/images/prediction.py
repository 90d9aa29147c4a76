"""Streams photos through a model into a CSV file."""

import functools
import glob
import os
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import special

from beam_jobs.common import files
from beam_jobs.common.csv_writer import write_rows
from beam_jobs.common.errors import UserError
from beam_jobs.common.files import replacing
from beam_jobs.common.progress import meter
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover import Photo, files_below
from train.folder import ModelFolder
from train.images.model import load_model
from train.images.streaming import Result, classify
from train.output import predictions_path, real_path

RUNNERS_UP = 2


def predict(folder: ModelFolder, inputs: Sequence[str], output: str) -> None:
    details = folder.trained().details
    paths = [path for input in inputs for path in _expand(input)]
    if not any(map(files.stat_file, paths)):
        raise UserError(f"There is no photo at {', '.join(inputs[:3])}.")
    target = predictions_path(output)
    paths = [path for path in paths if real_path(path) != str(target)]
    reads = (functools.partial(_read, path) for path in paths)
    results = classify(load_model(folder), details["max_side"], reads)
    names = details["labels"]
    places = range(2, min(len(names), 1 + RUNNERS_UP) + 1)
    answers = [
        "label",
        "confidence",
        *(f"{x}_{n}" for n in places for x in ("label", "confidence")),
    ]
    failed = 0

    def row(path: str, result: Result) -> list[object]:
        nonlocal failed
        if isinstance(result, str):
            failed += 1
            return [path, *[""] * len(answers), result]
        chances = special.softmax(result)
        best = np.argsort(-chances, stable=True)[: len(answers) // 2]
        return [path, *(cell for i in best for cell in (names[i], f"{chances[i]:.6f}")), ""]

    shown = meter("Predicting", len(paths), "photos", iterable=results)
    with replacing(target) as file:
        write_rows(file, ["path", *answers, "error"], map(row, paths, shown))
    aside = " The `error` column says why the rest have none." * bool(failed)
    print(f"Predicted {len(paths) - failed:,} of {len(paths):,} photos.{aside}")
    print(f"Predictions: {target}")


def _expand(input: str) -> list[str]:
    """A file, a folder or a glob. What matches nothing stays, and gets a row with its error."""
    input = input if files.is_remote(input) else os.path.expanduser(input)  # noqa: PTH111
    if files.stat_file(input):
        return [input]
    if below := files_below(input):
        return below
    search = (
        tf.io.gfile.glob if files.is_remote(input) else functools.partial(glob.glob, recursive=True)
    )
    matches = sorted(set(search(input)) - {input})
    found = [path for match in matches for path in files_below(match) or [match]]
    return list(dict.fromkeys(filter(files.stat_file, found))) or [input]


def _read(path: str) -> bytes:
    if not (file := files.stat_file(path)):
        raise UnreadablePhoto("no such file")
    return Photo(path, "", None, file, file.size).read()
