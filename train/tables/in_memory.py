"""Rows in memory as Parquet files, so that they are read by the very functions that read files."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from beam_jobs.common.errors import UserError
from beam_jobs.tables.sources.block import from_values


def as_paths(inputs: Any, scratch: str) -> list[str]:
    """Takes paths, DataFrames, Arrow tables, a row as a dict, and lists of these."""
    if isinstance(inputs, pd.Series):
        inputs = inputs.to_dict()
    is_many = isinstance(inputs, Iterable) and not isinstance(inputs, str | Mapping)
    items = list(inputs) if is_many and not hasattr(inputs, "columns") else [inputs]
    if items and all(isinstance(item, Mapping) for item in items):
        # As objects, so that a missing cell turns no whole number into a float.
        items = [pd.DataFrame(items, dtype=object)]
    return [
        os.fspath(item) if isinstance(item, str | os.PathLike) else _save(item, f"{scratch}/{at}")
        for at, item in enumerate(items)
    ]


def _save(rows: Any, stem: str) -> str:
    if isinstance(rows, pd.DataFrame):
        rows = _as_table(rows)
    elif hasattr(rows, "__arrow_c_stream__"):
        rows = pa.table(rows)
    else:
        raise UserError(
            "This model takes rows with named columns: a path, a DataFrame or a dict, and not "
            f"{type(rows).__name__}."
        )
    pyarrow.parquet.write_table(rows, f"{stem}.parquet")
    return f"{stem}.parquet"


def _as_table(frame: pd.DataFrame) -> pa.Table:
    """An index that has a name is a column too, after the others."""
    named = [(at, x) for at, x in enumerate(frame.index.names) if x is not None and x not in frame]
    columns = [*frame.items(), *((name, frame.index.get_level_values(at)) for at, name in named)]
    if len(names := [str(name) for name, _ in columns]) > len(set(names)):
        raise UserError(f"The DataFrame has two columns named {max(names, key=names.count)!r}.")
    return pa.table([_as_column(cells) for _, cells in columns], names)


def _as_column(cells: Any) -> pa.Array:
    if isinstance(cells.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype):
        cells = cells.astype(object)
    if pd.api.types.is_object_dtype(cells.dtype) or isinstance(cells.dtype, pd.SparseDtype):
        if pd.api.types.infer_dtype(cells) == "mixed-integer-float":  # As text, 1.234 is unclear.
            return pa.array(pd.to_numeric(cells), from_pandas=True)
        return from_values(
            [None if gap else x for x, gap in zip(cells, pd.isna(cells), strict=True)]
        )
    return pa.array(cells, from_pandas=True)
