"""A block of text as the values that are stored. Ingest and prediction both come through here."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables import cells, dates
from beam_jobs.tables.schema import Column, Schema
from beam_jobs.tables.sources.read import Block


def convert(
    block: Block, places: Mapping[str, int], columns: Iterable[Column], schema: Schema, decimal: str
) -> dict[str, pa.Array]:
    """Each column's values by name. Rows that cannot be used get an error in `block`."""
    values = {}
    for column in columns:
        text = block.cells[places[column.name]]
        is_target = column.name == schema.target
        if is_target and schema.task == "classification":
            values[column.name] = _class_indices(block, text, column, schema, decimal)
        elif column.kind == "category":
            values[column.name] = cells.read_categories(text, column.spellings)
        elif column.kind == "date":
            values[column.name] = _dates(block, text, column)
        else:
            numbers = _numbers(block, text, column, decimal)
            if is_target:
                block.reject(np.isnan(numbers.values), _no_target(column))
            values[column.name] = pa.array(_stored(numbers, column, block))
    return values


def _no_target(column: Column) -> str:
    return f"has no value for the target, {column.name}"


def _quote(text: pa.StringArray, row: int) -> str:
    cell = text[row].as_py()
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")


def _numbers(block: Block, text: pa.StringArray, column: Column, decimal: str) -> cells.Numbers:
    numbers = cells.read_numbers(text, decimal)
    for row in np.flatnonzero(numbers.stray).tolist():
        reason = f"has {_quote(text, row)} in {column.name}, which is not a usable number"
        block.errors.setdefault(row, reason)
    return numbers


def _dates(block: Block, text: pa.StringArray, column: Column) -> pa.StringArray:
    text = cells.blank_missing_dates(text)
    moments = dates.read_dates(text, column.date_order)
    for row in pc.indices_nonzero(pc.and_(moments.is_null(), pc.not_equal(text, ""))).to_pylist():
        reason = f"has {_quote(text, row)} in {column.name}, which is not a usable date"
        block.errors.setdefault(row, reason)
    return dates.iso_text(moments)


def _stored(numbers: cells.Numbers, column: Column, block: Block) -> np.ndarray:
    if column.dtype != "int64":
        return numbers.values.astype(column.dtype)
    usable = block.usable()
    usable_only = numbers._replace(
        values=np.where(usable, numbers.values, 0), text=pc.if_else(usable, numbers.text, "0")
    )
    exact = cells.exact_integers(usable_only)
    # Only rows to predict can be missing or fractional here.
    return numbers.values if exact is None else exact


def _class_indices(
    block: Block, text: pa.StringArray, column: Column, schema: Schema, decimal: str
) -> pa.Array:
    if schema.numeric_classes:
        labels = cells.number_labels(_numbers(block, text, column, decimal).values)
    else:
        labels = cells.read_labels(text, column.spellings)
    block.reject(pc.binary_length(labels).to_numpy() == 0, _no_target(column))
    indices = pc.index_in(labels, pa.array(schema.class_names, pa.string())).fill_null(-1)
    for row in np.flatnonzero(indices.to_numpy() < 0).tolist():
        block.errors.setdefault(row, f"has the unknown class {_quote(text, row)}")
    return indices.cast(pa.int64())
