"""A table model's answers for files, as blocks of columns."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from beam_jobs.common.threads import ordered_map
from beam_jobs.options import ReadOptions
from beam_jobs.tables.new_rows import Rows, RowStream
from beam_jobs.tables.schema import Schema
from train.runs.folder import ModelFolder
from train.runs.task import Predictions
from train.tables.model import Predictor

MAX_PROBABILITIES = 20

Answers = dict[str, pa.Array]


class RowPredictor:
    def __init__(self, folder: ModelFolder[Schema]) -> None:
        self._predictor = Predictor.load(folder)

    def predict(self, inputs: Sequence[str], options: ReadOptions) -> Predictions:
        """The input's own columns come first."""
        predictor, classes = self._predictor, len(self._predictor.schema.class_names)
        stream = RowStream(inputs, predictor.schema, options)
        main, further = answers_of(predictor, np.zeros((0, classes) if classes else 0))
        columns = header(stream.names, [*main, "error", "warning", *further])

        def blocks() -> Iterator[pa.RecordBatch]:
            warned = 0
            # The model runs while the next rows are read and the last ones written.
            for rows, added in ordered_map(lambda rows: (rows, _added(predictor, rows)), stream, 1):
                blank = pa.nulls(len(rows), pa.string())
                own = [rows.cells.get(name, blank) for name in stream.names]
                warned += len(rows.warnings)
                yield pa.record_batch([*own, *added], columns)
            if warned:
                stream.remarks.append(
                    f"Rows with a value that is new, or far outside the known range: {warned:,}. "
                    "The `warning` column names it."
                )

        return Predictions(columns, blocks(), stream.paths, remarks=stream.remarks)


def header(names: Sequence[str], added: Sequence[str]) -> list[str]:
    """The added columns keep their names, so an input's column of the same name gives way."""

    def free(name: str) -> str:
        return free(f"input_{name}") if name in (*names, *added) else name

    return [*(free(name) if name in added else name for name in names), *added]


def answers_of(predictor: Predictor, outputs: np.ndarray) -> tuple[Answers, Answers]:
    """The columns that come before `error`, and those that come after `warning`."""
    if names := predictor.schema.class_names:
        shares = special.softmax(outputs, 1)
        main = {"prediction": pa.array(names).take(shares.argmax(1)), "confidence": shares.max(1)}
        each = zip(names, shares.T, strict=True) if len(names) <= MAX_PROBABILITIES else ()
        further = {f"probability_{name}": own for name, own in each}
    else:
        main = {"prediction": outputs}
        ends = predictor.intervals(outputs) if predictor.intervals else ()
        further = {
            name: x.astype(outputs.dtype) for name, x in zip(("low", "high"), ends, strict=False)
        }
    return {k: pa.array(x) for k, x in main.items()}, {k: pa.array(x) for k, x in further.items()}


def _added(predictor: Predictor, rows: Rows) -> list[pa.Array]:
    # A block at a time, as there may be thousands of classes.
    blocks = [
        answers_of(predictor, x) for x in predictor.output_blocks(predictor.arrays(rows.values))
    ]
    errors, warnings = (_by_row(texts, len(rows)) for texts in (rows.errors, rows.warnings))

    def joined(parts: Sequence[Answers]) -> list[pa.Array]:
        whole = (pa.concat_arrays([part[name] for part in parts]) for name in parts[0])
        return [pc.if_else(errors.is_null(), values, None) for values in whole]

    main, further = zip(*blocks, strict=True)
    return [*joined(main), errors, warnings, *joined(further)]


def _by_row(texts: dict[int, str], count: int) -> pa.Array:
    cells = np.full(count, None, object)
    cells[list(texts)] = list(texts.values())
    return pa.array(cells, pa.string())
