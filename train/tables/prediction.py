"""A table model's answers for files, as blocks of columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from beam_jobs.options import ReadOptions
from beam_jobs.tables.new_rows import Rows, RowStream
from beam_jobs.tables.schema import Schema
from train.runs.folder import ModelFolder
from train.runs.task import Predictions
from train.tables.model import Predictor


class RowPredictor:
    def __init__(self, folder: ModelFolder[Schema]) -> None:
        self._predictor = Predictor.load(folder)

    def predict(self, inputs: Sequence[str], options: ReadOptions) -> Predictions:
        """The input's own columns come first."""
        schema = self._predictor.schema
        stream = RowStream(inputs, schema, options)
        added = ["prediction", *["confidence"] * bool(schema.class_names), "error"]
        columns = header(stream.names, added)

        def block(rows: Rows) -> pa.RecordBatch:
            blank = pa.nulls(len(rows), pa.string())
            own = [rows.cells.get(name, blank) for name in stream.names]
            return pa.record_batch([*own, *_answers(self._predictor, rows)], columns)

        return Predictions(columns, map(block, stream), stream.paths, remarks=stream.remarks)


def header(names: Sequence[str], added: Sequence[str]) -> list[str]:
    """The added columns keep their names, so an input's column of the same name gives way."""

    def free(name: str) -> str:
        return free(f"input_{name}") if name in (*names, *added) else name

    return [*(free(name) if name in added else name for name in names), *added]


def _answers(predictor: Predictor, rows: Rows) -> list[pa.Array]:
    if names := predictor.schema.class_names:
        # A block at a time, as there may be thousands of classes.
        blocks = predictor.output_blocks(predictor.arrays(rows.values))
        tops = [(logits.argmax(1), special.softmax(logits, 1).max(1)) for logits in blocks]
        guesses, confidence = map(np.concatenate, zip(*tops, strict=True))
        answers = [pa.array(names).take(guesses), pa.array(confidence)]
    else:
        answers = [pa.array(predictor(rows.values))]
    reasons = np.full(len(rows), None, object)
    reasons[list(rows.errors)] = list(rows.errors.values())
    errors = pa.array(reasons, pa.string())
    return [*(pc.if_else(errors.is_null(), values, None) for values in answers), errors]
