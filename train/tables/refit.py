"""The statistics of every stored row, for a last model that trains on them all."""

import collections
import dataclasses

import numpy as np

from beam_jobs.dataset.splits import SPLITS
from beam_jobs.tables import dates
from beam_jobs.tables.schema import MAX_VOCABULARY, Column, Schema
from train.runs.datasets import Dataset
from train.tables import encoding, inputs


def schema_of_all(dataset: Dataset[Schema]) -> Schema:
    """The stored schema describes train, so it lacks the latest dates and the newest categories."""
    schema, rows = dataset.schema, sum(map(dataset.count, SPLITS))
    columns = {column.name: column for column in (*schema.features, schema.target_column)}
    step = -(-rows * len(columns) // inputs.HELD_CELLS)
    counts = {name: collections.Counter[str]() for name in columns}
    samples, ends = (collections.defaultdict[str, list[np.ndarray]](list) for _ in range(2))
    for split in SPLITS:
        for block, targets in inputs.read_split(dataset, schema, split).as_numpy_iterator():
            for name, cells in (block | {schema.target: targets}).items():
                if columns[name].kind == "category":
                    is_target = name == schema.target
                    decode = schema.class_names.__getitem__ if is_target else bytes.decode
                    counts[name].update(map(decode, cells))
                else:
                    cells = dates.seconds(cells) if columns[name].kind == "date" else cells
                    samples[name].append(cells[::step].copy())
                    ends[name] += [np.fmin.reduce(cells), np.fmax.reduce(cells)]

    def anew(column: Column) -> Column:
        if column.name not in columns:
            return column
        if column.kind == "category":
            return _counted(column, counts[column.name], rows)
        column = encoding.described(column, np.concatenate(samples[column.name]))
        if not column.quantiles:
            return column
        low, high = float(np.nanmin(ends[column.name])), float(np.nanmax(ends[column.name]))
        return dataclasses.replace(column, quantiles=[low, *column.quantiles[1:-1], high])

    return dataclasses.replace(schema, columns=list(map(anew, schema.columns)))


def _counted(column: Column, counts: collections.Counter[str], rows: int) -> Column:
    missing = counts.pop("", 0)
    common = counts.most_common(MAX_VOCABULARY)
    return dataclasses.replace(
        column,
        missing_share=missing / rows,
        vocabulary=[value for value, _ in common],
        counts=[count for _, count in common],
    )
