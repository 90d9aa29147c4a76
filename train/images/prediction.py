"""A photo model's answers for files, as blocks of columns."""

import functools
import itertools
import posixpath
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy import special

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover import Photo
from beam_jobs.images.schema import PhotoSchema
from train.images.inputs import SCORING_BATCH
from train.images.model import load_model
from train.images.settings import PredictOptions
from train.images.streaming import Result, classifier
from train.runs.folder import ModelFolder
from train.runs.task import Predictions

RUNNERS_UP = 2


class PhotoPredictor:
    def __init__(self, folder: ModelFolder[PhotoSchema]) -> None:
        schema = folder.trained().schema
        self._names = schema.labels
        self._classify = classifier(load_model(folder), schema.max_side)
        self._suffixes = ["", *(f"_{n + 2}" for n in range(RUNNERS_UP))][: len(self._names)]
        fields = [("path", pa.string())]
        for suffix in self._suffixes:
            fields += [(f"label{suffix}", pa.string()), (f"confidence{suffix}", pa.float64())]
        self._columns = pa.schema([*fields, ("error", pa.string()), ("known", pa.bool_())])

    def predict(self, inputs: Sequence[str], options: PredictOptions) -> Predictions:
        paths = [path for input in inputs for path in _expand(input)]
        if not any(map(files.stat_file, paths)):
            raise UserError(f"There is no photo at {', '.join(inputs[:3])}.")
        return Predictions(self._columns.names, self._blocks(paths), paths, len(paths))

    def _blocks(self, paths: Sequence[str]) -> Iterator[pa.RecordBatch]:
        results = self._classify(functools.partial(_read, path) for path in paths)
        rows = map(self._row, paths, results)
        while block := list(itertools.islice(rows, SCORING_BATCH)):
            yield pa.RecordBatch.from_pylist(block, self._columns)

    def _row(self, path: str, result: Result) -> dict[str, object]:
        # A file's name need not be valid Unicode.
        row: dict[str, object] = {"path": path.encode(errors="backslashreplace")}
        if isinstance(result, str):
            return row | {"error": result}
        if not np.isnan(result.familiarity):
            row["known"] = bool(result.familiarity >= 0)
        chances = special.softmax(result.logits)
        for suffix, index in zip(self._suffixes, np.argsort(-chances, stable=True), strict=False):
            row[f"label{suffix}"] = self._names[index]
            row[f"confidence{suffix}"] = round(float(chances[index]), 6)
        return row


def _expand(input: str) -> list[str]:
    """A file, a folder or a glob. What matches nothing stays, and gets a row with its error."""
    folder, found = files.expand(input)
    if not files.stat_file(files.absolute(input)):
        found = [file for file in found if not _is_passed_over(folder, file.name)]
    # Paths are shown as the user began them, so a relative one stays relative.
    rest = files.absolute(input).removeprefix(folder).strip("/")
    typed = input.rstrip("/")
    start = typed.removesuffix(rest) if typed.endswith(rest) and input[:1] != "~" else folder
    return [posixpath.join(start, file.name) for file in found] or [input]


def _is_passed_over(folder: str, name: str) -> bool:
    """Clutter, or earlier predictions."""
    return files.is_clutter(name) or (name.endswith(".csv") and outputs.is_ours(f"{folder}/{name}"))


def _read(path: str) -> bytes:
    if not (file := files.stat_file(path)):
        raise UnreadablePhoto("no such file")
    return Photo(path, "", None, file, file.size).read()
