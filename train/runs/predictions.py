"""Blocks of predictions as a CSV file or a DataFrame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from beam_jobs.common import files, outputs
from beam_jobs.common.csv_writer import write_columns, write_rows
from beam_jobs.common.errors import UserError
from beam_jobs.common.progress import meter
from train.runs.task import Predictions

if TYPE_CHECKING:
    import pandas as pd


def write(predictions: Predictions, output: str, noun: str) -> None:
    target = files.real_path(output)
    if files.stat_file(target) and target in map(files.real_path, predictions.paths):
        raise UserError(f"{output} is one of the inputs. Choose another --output.")
    count = answered = 0
    with outputs.writing(target) as file, meter("Predicting", predictions.total, noun) as bar:
        write_rows(file, predictions.columns, [])
        for block in predictions.blocks:
            _append(file, block)
            count, answered = count + len(block), answered + block["error"].null_count
            bar.update(len(block))
    aside = " The `error` column says why the rest have none." * (answered < count)
    print(f"Predicted {answered:,} of {count:,} {noun}.{aside}", *predictions.remarks, sep="\n")
    print(f"Predictions: {target}")


def write_blocks(file: BinaryIO, blocks: Iterable[pa.RecordBatch]) -> None:
    """The first block gives the header."""
    for number, block in enumerate(blocks):
        if not number:
            write_rows(file, block.schema.names, [])
        _append(file, block)


def _append(file: BinaryIO, block: pa.RecordBatch) -> None:
    write_columns(file, (cells.cast(pa.string()).fill_null("") for cells in block.columns))


def as_frame(predictions: Predictions, inputs: Any, scratch: str) -> pd.DataFrame:
    """The rows of a DataFrame keep their own cells and index. A photo in memory has no path."""
    import pandas as pd

    empty = pa.table(dict.fromkeys(predictions.columns, pa.array([], pa.string())))
    blocks = [pa.table(block) for block in predictions.blocks] or [empty]
    frame = pa.concat_tables(blocks, promote_options="permissive").to_pandas()
    if isinstance(inputs, pd.DataFrame) and len(inputs) == len(frame):
        frame.index = inputs.index
        for place in range(inputs.shape[1]):
            frame.isetitem(place, inputs.iloc[:, place].array.copy())
    elif "path" in frame and any(path.startswith(scratch) for path in predictions.paths):
        frame["path"] = frame["path"].mask(frame["path"].str.startswith(scratch))
    return frame
