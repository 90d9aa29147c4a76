"""A block's cells as the values that are stored. Ingest and prediction both come through here."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables import cells, dates
from beam_jobs.tables.schema import Column, Schema
from beam_jobs.tables.sources.block import Block, as_text


def convert(
    block: Block, places: Mapping[str, int], columns: Iterable[Column], schema: Schema, decimal: str
) -> dict[str, pa.Array]:
    """Each column's values by name. Rows that cannot be used get an error in `block`."""
    values = {}
    for column in columns:
        own = block.cells[places[column.name]]
        is_target = column.name == schema.target
        if is_target and schema.task == "classification":
            values[column.name] = _class_indices(block, own, column, schema, decimal)
        elif column.kind == "category":
            values[column.name] = cells.read_categories(
                as_text(own), column.spellings, schema.missing
            )
        elif column.kind == "date":
            values[column.name] = _dates(block, as_text(own), column, schema)
        else:
            numbers = _numbers(block, own, column, schema, decimal)
            if is_target:
                _set_aside_unlabelled(block, np.isnan(numbers.values), column)
            values[column.name] = pa.array(_stored(numbers, column, block))
    return values


def quote(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")


def _set_aside_unlabelled(block: Block, rows: np.ndarray, column: Column) -> None:
    block.set_aside(np.flatnonzero(rows).tolist(), f"has no value for the target, {column.name}")


def _reject_cells(block: Block, own: pa.Array, rows: np.ndarray, column: Column, why: str) -> None:
    if rows.any():
        faulty = as_text(own.filter(rows)).to_pylist()
        for row, cell in zip(np.flatnonzero(rows).tolist(), faulty, strict=True):
            block.errors.setdefault(row, f"has {quote(cell)} in {column.name}, which {why}")


def _numbers(
    block: Block, own: pa.Array, column: Column, schema: Schema, decimal: str
) -> cells.Numbers:
    numbers = cells.read_numbers(own, column.decimal or decimal, schema.missing)
    _reject_cells(block, own, numbers.stray, column, "is not a usable number")
    if column.unit and (signs := cells.read_units(own)) is not None:
        foreign = pc.not_equal(signs, column.unit).fill_null(False)
        why = f"is not in {column.unit} like the rest"
        _reject_cells(block, own, foreign.to_numpy(zero_copy_only=False), column, why)
    return numbers


def _dates(block: Block, text: pa.StringArray, column: Column, schema: Schema) -> pa.StringArray:
    text = cells.blank_missing_dates(text, schema.missing)
    moments = dates.read_dates(text, column.date_order)
    if moments.null_count:
        moments = pc.coalesce(moments, dates.read_serials(text))
    stray = pc.and_(moments.is_null(), pc.not_equal(text, "")).to_numpy(zero_copy_only=False)
    _reject_cells(block, text, stray, column, "is not a usable date")
    return dates.iso_text(moments)


def _stored(numbers: cells.Numbers, column: Column, block: Block) -> np.ndarray:
    if column.dtype != "int64":
        return numbers.values.astype(column.dtype)
    usable = block.usable()
    zero = pa.scalar(0).cast(numbers.exact.type)
    usable_only = numbers._replace(
        values=np.where(usable, numbers.values, 0), exact=pc.if_else(usable, numbers.exact, zero)
    )
    exact = cells.exact_integers(usable_only)
    # Only rows to predict can be missing or fractional here.
    return numbers.values if exact is None else exact


def _class_indices(
    block: Block, own: pa.Array, column: Column, schema: Schema, decimal: str
) -> pa.Array:
    if schema.numeric_classes:
        # Through text, since a float32's 0.1 is another number as a float64.
        labels = cells.number_labels(_numbers(block, as_text(own), column, schema, decimal).values)
    else:
        labels = cells.read_labels(as_text(own), column.spellings, schema.missing)
    _set_aside_unlabelled(block, pc.binary_length(labels).to_numpy() == 0, column)
    indices = pc.index_in(labels, pa.array(schema.class_names, pa.string())).fill_null(-1)
    _reject_cells(block, own, indices.to_numpy() < 0, column, "is an unknown class")
    return indices.cast(pa.int64())
