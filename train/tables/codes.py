"""Finds whole numbers that are really names, such as a store's, and makes them categories too."""

import dataclasses
from typing import Any

import numpy as np
from keras import ops

from beam_jobs.tables.schema import Column, Schema
from train.tables import encoding
from train.tables.rows import Rows

VALUE_RANGE = (5, 2000)
MIN_ROWS_PER_VALUE = 5
MAX_COLUMNS = 16
# Neighbouring values' mean targets must differ by this many times what chance gives,
MIN_JUMP = 3.0
# and by this share of what any two values' do. Those of a measure lie close together.
MIN_DISORDER = 0.5


@dataclasses.dataclass(frozen=True)
class Codes:
    schema: Schema  # With a category column for each, after the others.
    values: dict[int, np.ndarray]  # By the column's place among the numbers.

    def __call__(self, arrays: encoding.Tensors) -> dict[str, Any]:
        """The arrays that go with `schema`."""
        added = []
        for place, values in self.values.items():
            is_value = ops.cast(ops.equal(arrays["numbers"][:, place : place + 1], values), "int32")
            indices = np.arange(1, len(values) + 1, dtype=np.int32)
            added.append(ops.sum(ops.multiply(is_value, indices), axis=1, keepdims=True))
        if not added:
            return dict(arrays)
        own = [arrays["categories"]] if "categories" in arrays else []
        is_numpy = isinstance(arrays["numbers"], np.ndarray)  # Keras takes no mix of the two.
        categories = ops.concatenate([*own, *added], axis=1)
        return {**arrays, "categories": np.array(categories) if is_numpy else categories}


def find_codes(schema: Schema, rows: Rows) -> Codes:
    if schema.class_names:
        commonest = np.argsort(-np.bincount(rows.targets), stable=True)[:8]
        targets = (rows.targets[:, None] == commonest).astype(float)
    else:  # Ranks, so that one huge target is no sign of a code.
        targets = np.searchsorted(np.sort(rows.targets), rows.targets).astype(float)[:, None]
    found, columns = dict[int, np.ndarray](), list(schema.columns)
    for place, column in enumerate(encoding.by_array(schema).get("numbers", [])):
        cells = rows.arrays["numbers"][:, place]
        present = ~np.isnan(cells)
        if (cells[present] % 1).any() or len(found) == MAX_COLUMNS:
            continue
        values, index, counts = np.unique(cells[present], return_inverse=True, return_counts=True)
        if _is_code(index, counts, targets[present]):
            common = counts >= encoding.MIN_COUNT
            found[place] = values[common]
            names, seen = list(map(str, values[common])), counts[common].tolist()
            columns.append(Column(column.name, "category", "string", vocabulary=names, counts=seen))
    return Codes(dataclasses.replace(schema, columns=columns), found)


def _is_code(index: np.ndarray, counts: np.ndarray, targets: np.ndarray) -> bool:
    if not VALUE_RANGE[0] <= len(counts) <= min(VALUE_RANGE[1], len(index) / MIN_ROWS_PER_VALUE):
        return False
    means = np.column_stack([np.bincount(index, own) for own in targets.T]) / counts[:, None]
    noise = np.sum((targets - means[index]) ** 2) / (len(index) - len(counts))
    weights = 1 / (1 / counts[1:] + 1 / counts[:-1])
    jumps = (np.diff(means, axis=0) ** 2).sum(1)
    spread = np.average(((means - targets.mean(0)) ** 2).sum(1), weights=counts)
    is_real = np.mean(weights * jumps) > MIN_JUMP * noise
    return bool(is_real and np.average(jumps, weights=weights) > MIN_DISORDER * 2 * spread)
