"""From raw columns to what a network takes, in Keras's own layers, so that it is saved with it.

    columns  --look_up-->  arrays  --scale-->  features

LiteRT and ONNX exports start at the arrays.
"""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from beam_jobs.tables.schema import Column, Schema

Tensors = Mapping[str, Any]

# Rarer values share index 0 with unseen ones, which is how the model learns what to do with those.
MIN_COUNT = 2
# Past this many spreads from the median, a number is squeezed: even a wild one stays below 7.
LINEAR_REACH = 3.0
# Keeps the arithmetic on any float32 finite.
LIMIT = 1e12


def by_array(schema: Schema) -> dict[str, list[Column]]:
    """The columns of `numbers` and of `categories`. An array that would have none is absent."""
    arrays = {
        name: [column for column in schema.features if column.kind in kinds]
        for name, kinds in (("numbers", ["number"]), ("categories", ["category", "date"]))
    }
    return {name: columns for name, columns in arrays.items() if columns}


def known_values(column: Column) -> list[str]:
    """The values that have indices 1, 2, ... The first is a missing cell, if there were any."""
    pairs = zip(column.vocabulary, column.counts, strict=True)
    common = [value for value, count in pairs if count >= MIN_COUNT]
    return [""] * (column.missing_share > 0 or not common) + common


def input_dtype(column: Column) -> str:
    return "float64" if column.dtype == "int64" else column.dtype


def origin(column: Column) -> float:
    """What is taken off a large whole number in float64, so that float32 can hold the rest."""
    return 0.0 if column.dtype == "float32" else _median(column)


def shift(by: float, name: str | None = None) -> keras.Layer:
    """Adds in float64, which Keras's plain arithmetic, or a Python float here, would narrow."""
    return keras.layers.Rescaling(1.0, np.array([by], np.float64), dtype="float64", name=name)


def placeholders(outputs: Tensors) -> dict[str, Any]:
    """New inputs for a model that takes another's outputs."""
    return {name: keras.Input(x.shape[1:], dtype=x.dtype, name=name) for name, x in outputs.items()}


def look_up(schema: Schema) -> keras.Model:
    """A list of columns to `numbers` (float32, NaN if missing) and `categories` (int32 indices)."""
    inputs = {column.name: keras.Input((), dtype=input_dtype(column)) for column in schema.features}

    def encoded(column: Column) -> Any:
        cells = inputs[column.name]
        if column.kind != "number":
            # Cells are trimmed, so none equals a token that starts with a space.
            table = keras.layers.StringLookup(vocabulary=known_values(column), oov_token=" other")
            return ops.cast(table(cells), "int32")
        if column.dtype == "float32":
            return cells
        return ops.cast(shift(-origin(column))(cells), "float32")

    arrays = {
        name: ops.stack([encoded(column) for column in columns], axis=1)
        for name, columns in by_array(schema).items()
    }
    return keras.Model(list(inputs.values()), arrays, name="look_up")


def scale(schema: Schema, arrays: Tensors, *, linear: bool) -> keras.Model:
    """Arrays to `numbers` near 0, `missing` flags for those that had gaps, and `categories`."""
    inputs = placeholders(arrays)
    features = dict(inputs)
    if columns := by_array(schema).get("numbers"):
        absent = ops.not_equal(inputs["numbers"], inputs["numbers"])
        features["numbers"] = ops.where(absent, 0.0, scaled(inputs["numbers"], columns, linear))
        gappy = [index for index, column in enumerate(columns) if 0 < column.missing_share < 1]
        if gappy:
            features["missing"] = ops.take(
                ops.cast(absent, "float32"), np.array(gappy, "int32"), axis=1
            )
    return keras.Model(inputs, features, name="scale")


def scaled(values: Any, columns: list[Column], linear: bool = False) -> Any:
    """`values` have their `origin` taken off. A linear model gets plain standard scores."""
    centres = np.array([(c.mean if linear else _median(c)) - origin(c) for c in columns], "float32")
    spreads = np.array([c.deviation if linear else _spread(c) for c in columns])
    # A column that never varied taught nothing, so other values of it must change nothing.
    varies = np.array([len(set(column.quantiles)) > 1 for column in columns])
    factors = np.float32(varies / np.maximum(spreads, 1e-30))
    scores = ops.clip(ops.multiply(ops.subtract(values, centres), factors), -LIMIT, LIMIT)
    if linear:
        return scores
    near = ops.clip(scores, -LINEAR_REACH, LINEAR_REACH)
    return near + ops.sign(scores) * ops.log(1 + ops.log(1 + ops.abs(scores - near)))


def _median(column: Column) -> float:
    return float(np.median(column.quantiles or [0]))


def _spread(column: Column) -> float:
    """The deviation that a normal column with these quantiles has, which outliers do not move."""
    for share, width in ((0.25, 1.349), (0.05, 3.29), (0.01, 4.653)):
        low, high = np.quantile(column.quantiles or [0], [share, 1 - share])
        if high > low:
            return (high - low) / width
    return column.deviation
