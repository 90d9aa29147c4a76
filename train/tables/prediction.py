"""Streams rows through a model into a CSV file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath
from scipy import special

from beam_jobs.common.csv_writer import write_columns, write_rows
from beam_jobs.common.errors import UserError
from beam_jobs.common.files import replacing
from beam_jobs.common.progress import meter
from beam_jobs.options import ReadOptions
from beam_jobs.tables.new_rows import Rows, RowStream
from beam_jobs.tables.schema import Schema
from beam_jobs.tables.sources.discover import find_tables
from train.folder import ModelFolder
from train.output import predictions_path, real_path
from train.tables.model import Predictor


def predict(
    folder: ModelFolder, inputs: Sequence[str], output: str, options: ReadOptions | None = None
) -> None:
    schema = Schema.from_json(folder.trained().details)
    stream = RowStream(inputs, schema, options)
    path = _safe_output(output, inputs)
    predictor = Predictor(folder.load_model(), schema)
    added = ["prediction", *["confidence"] * bool(schema.class_names), "error"]
    count = failed = 0
    with replacing(path) as file, meter("Predicting", None, "rows") as bar:
        write_rows(file, _header(stream.names, added), [])
        for rows in stream:
            blank = pa.repeat("", len(rows))
            own = [rows.cells.get(name, blank) for name in stream.names]
            write_columns(file, [*own, *_answers(predictor, rows)])
            count, failed = count + len(rows), failed + len(rows.errors)
            bar.update(len(rows))
    aside = " The `error` column says why the rest have none." * bool(failed)
    print(f"Predicted {count - failed:,} of {count:,} rows.{aside}\nPredictions: {path}")


def _safe_output(output: str, inputs: Sequence[str]) -> epath.Path:
    for folder, found in map(find_tables, inputs):
        if any(real_path(f"{folder}/{file.name}") == real_path(output) for file in found):
            raise UserError(f"{output} is one of the inputs. Choose another --output.")
    return predictions_path(output)


def _header(names: Sequence[str], added: Sequence[str]) -> list[str]:
    """The added columns keep their names, so an input's column of the same name gives way."""

    def free(name: str) -> str:
        return free(f"input_{name}") if name in (*names, *added) else name

    return [*(free(name) if name in added else name for name in names), *added]


def _answers(predictor: Predictor, rows: Rows) -> list[pa.StringArray]:
    if names := predictor.schema.class_names:
        # A block at a time, as there may be thousands of classes.
        blocks = predictor.output_blocks(predictor.arrays(rows.values))
        tops = [(logits.argmax(1), special.softmax(logits, 1).max(1)) for logits in blocks]
        guesses, confidence = map(np.concatenate, zip(*tops, strict=True))
        answers = [pa.array(names).take(guesses), pa.array(confidence)]
    else:
        answers = [pa.array(predictor(rows.values))]
    errors = np.full(len(rows), "", object)
    errors[list(rows.errors)] = list(rows.errors.values())
    usable = errors == ""
    shown = [pc.if_else(usable, values.cast(pa.string()), "") for values in answers]
    return [*shown, pa.array(errors, pa.string())]
