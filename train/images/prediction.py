"""A photo model's answers for photos and videos, as blocks of columns."""

import functools
import itertools
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover import Photo
from beam_jobs.images.schema import PhotoSchema
from train.images import holds, video
from train.images.inputs import SCORING_BATCH
from train.images.settings import PredictOptions
from train.images.streaming import Read, Result, classifier
from train.runs.folder import ModelFolder
from train.runs.task import Predictions

RUNNERS_UP = 2


class _Picture(NamedTuple):
    """A photo, or a frame of a video."""

    file_number: int
    seconds: float | None
    read: Read


class PhotoPredictor:
    def __init__(self, folder: ModelFolder[PhotoSchema]) -> None:
        schema = folder.trained().schema
        self._names, self._max_side = schema.labels, schema.max_side
        self._classify = classifier(folder)
        self._suffixes = ["", *(f"_{n + 2}" for n in range(RUNNERS_UP))][: len(self._names)]
        fields = [("path", pa.string())]
        for suffix in self._suffixes:
            fields += [(f"label{suffix}", pa.string()), (f"confidence{suffix}", pa.float64())]
        fields += [("error", pa.string()), ("known", pa.bool_()), ("seconds", pa.float64())]
        self._columns = pa.schema(fields)

    def predict(self, inputs: Sequence[str], options: PredictOptions) -> Predictions:
        paths = [path for input in inputs for path in _expand(input)]
        if not any(map(files.stat_file, paths)):
            raise UserError(f"There is no photo or video at {', '.join(inputs[:3])}.")
        remarks: list[str] = []
        blocks = self._blocks(self._rows(paths, options.fps, remarks))
        total = None if any(map(video.is_video, paths)) else len(paths)
        return Predictions(self._columns.names, blocks, paths, total, remarks)

    def _blocks(self, rows: Iterator[dict[str, object]]) -> Iterator[pa.RecordBatch]:
        for block in itertools.batched(rows, SCORING_BATCH, strict=False):
            yield pa.RecordBatch.from_pylist(list(block), self._columns)

    def _rows(
        self, paths: Sequence[str], fps: float, remarks: list[str]
    ) -> Iterator[dict[str, object]]:
        """As each video ends, what was held in it is added to `remarks`."""
        pictures, ahead = itertools.tee(self._pictures(paths, fps))
        answered = zip(pictures, self._classify(picture.read for picture in ahead), strict=True)
        for number, of_file in itertools.groupby(answered, lambda pair: pair[0].file_number):
            # A file's name need not be valid Unicode.
            path, timeline = paths[number].encode(errors="backslashreplace").decode(), None
            for (_, seconds, _), result in of_file:
                if seconds is not None and not isinstance(result, str):
                    timeline = timeline or holds.Timeline()
                    is_unknown = result.familiarity < 0
                    timeline.add(seconds, holds.UNKNOWN if is_unknown else result.logits.argmax())
                yield {"path": path, "seconds": seconds} | self._cells(result)
            if timeline:
                remarks += holds.describe(path, timeline.holds(), self._names)

    def _pictures(self, paths: Sequence[str], fps: float) -> Iterator[_Picture]:
        for number, path in enumerate(paths):
            if not (video.is_video(path) and files.stat_file(path)):
                yield _Picture(number, None, functools.partial(_read, path))
                continue
            try:
                for seconds, frame in video.frames(path, fps, self._max_side):
                    yield _Picture(number, seconds, functools.partial(bytes, frame))
            except UnreadablePhoto as error:
                yield _Picture(number, None, functools.partial(_fail, str(error)))

    def _cells(self, result: Result) -> dict[str, object]:
        if isinstance(result, str):
            return {"error": result}
        row: dict[str, object] = {}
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


def _fail(reason: str) -> bytes:
    raise UnreadablePhoto(reason)
