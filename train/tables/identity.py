"""Hashes that tell one row from another, whether it is stored or comes from a file."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.tables.hashing import hash_rows
from beam_jobs.tables.schema import Schema
from train.runs.datasets import Dataset
from train.scoring.outcomes import turns
from train.tables import inputs

Columns = Mapping[str, np.ndarray]  # The target is among them.

# Hashing costs mostly by the call, and a wide table's blocks are short.
FEWEST_ROWS = 4096


def including(schema: Schema, names: Collection[str]) -> Schema:
    """A schema under which these columns are read too, although the model does not use them."""
    columns = [
        dataclasses.replace(c, excluded="") if c.name in names else c for c in schema.columns
    ]
    return dataclasses.replace(schema, columns=columns)


def stored_blocks(dataset: Dataset[Schema], splits: Sequence[str]) -> Iterator[Columns]:
    """Every stored column."""
    schema = including(dataset.schema, {column.name for column in dataset.schema.columns})
    for split in splits:
        blocks = inputs.read_split(dataset, schema, split)
        if inputs.block_rows(schema) < FEWEST_ROWS:
            blocks = blocks.rebatch(FEWEST_ROWS)
        for columns, target in blocks.prefetch(1).as_numpy_iterator():
            yield columns | {schema.target: target}


def as_arrow(values: np.ndarray) -> pa.Array:
    return pa.array(values, pa.string() if values.dtype == object else None)


def hashes(schema: Schema, columns: Columns, names: Sequence[str]) -> np.ndarray:
    """Whole numbers go as floats, since a missing cell in a block turns them into those."""
    arrays = {
        name: as_arrow(x if x.dtype == object else x.astype(np.float64))
        for name, x in ((name, columns[name]) for name in names)
    }
    if schema.class_names and schema.target in arrays:
        arrays[schema.target] = pa.array(schema.class_names).take(columns[schema.target].clip(0))
    return hash_rows(arrays, names, {})


def row_hashes(schema: Schema, columns: Columns) -> np.ndarray:
    """Of the inputs and the target."""
    return hashes(schema, columns, [*(column.name for column in schema.features), schema.target])


def groups(schema: Schema, columns: Columns) -> np.ndarray:
    """Empty if each row stands alone, as it did in format version 1, which has no sentence."""
    if schema.split.groups in columns:
        cells, rows = columns[schema.split.groups], row_hashes(schema, columns)
        is_missing = ~cells.astype(bool) if cells.dtype == object else np.isnan(cells)
        return np.where(is_missing, rows, hashes(schema, columns, [schema.split.groups]))
    if schema.chance_repeats or not schema.split.sentence:
        return np.zeros(0, np.uint64)
    return row_hashes(schema, columns)


def identify(dataset: Dataset[Schema], splits: Sequence[str]) -> dict[str, Any]:
    """The distinct `rows` with their `counts`, and any `entities` that were held out whole."""
    schema, rows, entities = dataset.schema, [], [np.zeros(0, np.uint64)]
    for columns in stored_blocks(dataset, splits):
        rows.append(row_hashes(schema, columns))
        if schema.split.by == "group" and schema.split.groups:
            entities.append(np.unique(hashes(schema, columns, [schema.split.groups])))
    distinct, counts = np.unique(np.concatenate(rows), return_counts=True)
    counts = counts.astype(np.min_scalar_type(counts.max()))
    return {"rows": distinct, "counts": counts, "entities": np.unique(np.concatenate(entities))}


def find_trained(schema: Schema, rows: np.ndarray, trained_on: Columns) -> np.ndarray:
    """For each of these row hashes, whether the model trained on it."""
    known, counts = trained_on["rows"], trained_on["counts"]
    places = np.searchsorted(known, rows).clip(max=len(known) - 1)
    is_equal = known[places] == rows
    if not schema.chance_repeats:
        return is_equal
    # Equal rows are then separate observations, unless all the training rows are here.
    if (np.bincount(places[is_equal], minlength=len(known)) < counts).any():
        return np.zeros(len(rows), bool)
    return is_equal & (turns(rows) < counts[places])
