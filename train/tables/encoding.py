"""From raw columns to what a network takes, in Keras's own layers, so that it is saved with it.

    columns  --look_up-->  arrays  --scale-->  features, for the network
                                   --unscaled-->  for the trees

LiteRT and ONNX exports start at the arrays.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from beam_jobs.tables.schema import QUANTILE_COUNT, Column, Schema
from train.tables import dates
from train.tables.float64 import in_float64

Tensors = Mapping[str, Any]

# Rarer values share index 0 with unseen ones, which is how the model learns what to do with those.
MIN_COUNT = 2
# Past this many spreads from the median, a number is squeezed: even a wild one stays below 7.
LINEAR_REACH = 3.0
# Keeps the arithmetic on any float32 finite.
LIMIT = 1e12
ARRAYS = {"numbers": "number", "dates": "date", "categories": "category"}


def by_array(schema: Schema) -> dict[str, list[Column]]:
    """The columns of each of `ARRAYS`. An array that would have none is absent."""
    arrays = {
        name: [column for column in schema.features if column.kind == kind]
        for name, kind in ARRAYS.items()
    }
    return {name: columns for name, columns in arrays.items() if columns}


def known_values(column: Column) -> list[str]:
    """The values that have indices 1, 2, ... The first is a missing cell, if there were any."""
    pairs = zip(column.vocabulary, column.counts, strict=True)
    common = [value for value, count in pairs if count >= MIN_COUNT]
    return [""] * (column.missing_share > 0 or not common) + common


def class_counts(schema: Schema) -> np.ndarray:
    """The training rows of each class."""
    seen = dict(zip(schema.target_column.vocabulary, schema.target_column.counts, strict=True))
    return np.array([seen.get(name, 0) for name in schema.class_names])


def category_sizes(schema: Schema) -> np.ndarray:
    """How many indices each category column has."""
    columns = by_array(schema).get("categories", [])
    return np.array([1 + len(known_values(column)) for column in columns], np.int32)


def in_one_table(categories: Any, schema: Schema) -> Any:
    """Each column's indices, moved on so that they follow the previous column's."""
    sizes = category_sizes(schema)
    # Keras would turn an addition into BiasAdd, which LiteRT lacks for integers.
    return ops.subtract(categories, np.int32(sizes - np.cumsum(sizes)))


def input_dtype(column: Column) -> str:
    return "float64" if column.dtype == "int64" or column.kind == "date" else column.dtype


def origin(column: Column) -> float:
    """What is taken off a long number in float64, so that float32 can hold the rest."""
    return 0.0 if column.dtype == "float32" else _median(column)


def unit(column: Column) -> float:
    """What a number is then divided by, if float32 could not hold its size."""
    fits = column.dtype != "float64" or not column.deviation or 1e-20 < column.deviation < 1e30
    return 1.0 if fits else column.deviation


def placeholders(outputs: Tensors) -> dict[str, Any]:
    """New inputs for a model that takes another's outputs."""
    return {name: keras.Input(x.shape[1:], dtype=x.dtype, name=name) for name, x in outputs.items()}


def look_up(schema: Schema) -> keras.Model:
    """A list of columns to `numbers` and `dates` (float32, NaN if missing) and `categories`.

    A date comes as seconds since 1970, and leaves as `dates.days_and_seconds`.
    """
    inputs = {column.name: keras.Input((), dtype=input_dtype(column)) for column in schema.features}

    def encoded(column: Column) -> Any:
        cells = inputs[column.name]
        if column.kind == "category":
            # Cells are trimmed, so none equals a token that starts with a space.
            table = keras.layers.StringLookup(vocabulary=known_values(column), oov_token=" other")
            return ops.cast(table(cells), "int32")
        if column.kind == "date":
            return dates.days_and_seconds(cells)
        if column.dtype == "float32":
            return cells
        return ops.cast(
            in_float64(1 / unit(column), -origin(column) / unit(column))(cells), "float32"
        )

    arrays = {
        name: ops.stack([encoded(column) for column in columns], axis=1)
        for name, columns in by_array(schema).items()
    }
    return keras.Model(list(inputs.values()), arrays, name="look_up")


def scale(schema: Schema, sample: Tensors, *, linear: bool) -> keras.Model:
    """Arrays to `numbers` and `dates` near 0, `missing` flags for numbers, and `categories`.

    `sample` holds the arrays of training rows.
    """
    inputs = placeholders(sample)
    features = dict(inputs)
    if columns := by_array(schema).get("numbers"):
        features["numbers"] = scaled(inputs["numbers"], columns, linear)
        gappy = [index for index, column in enumerate(columns) if 0 < column.missing_share < 1]
        if gappy:
            features["missing"] = ops.take(
                ops.cast(_is_missing(inputs["numbers"]), "float32"),
                np.array(gappy, "int32"),
                axis=1,
            )
    if "dates" in inputs:
        parts, columns = _date_parts(schema, inputs["dates"], sample["dates"], for_network=True)
        if not linear:  # Past the last training day, a network's trend stays level.
            first, last = (
                np.array([(c.quantiles or [0])[i] for c in columns], "float32") for i in (0, -1)
            )
            held = ops.minimum(ops.maximum(parts, first), last)
            parts = ops.where(_is_missing(parts), parts, held)
        features["dates"] = scaled(parts, columns, linear)
    return keras.Model(inputs, features, name="scale")


def unscaled(schema: Schema, sample: Tensors) -> keras.Model:
    """Arrays to `numbers`, with the parts of dates among them, and `categories` in one table.

    No step rounds, so a tree takes the same branch in every runtime.
    """
    inputs, outputs = placeholders(sample), {}
    numbers = [inputs["numbers"]] if "numbers" in inputs else []
    if "dates" in inputs:
        numbers.append(_date_parts(schema, inputs["dates"], sample["dates"], for_network=False)[0])
    if numbers:
        outputs["numbers"] = ops.concatenate(numbers, axis=1)
    if "categories" in inputs:
        outputs["categories"] = in_one_table(inputs["categories"], schema)
    return keras.Model(inputs, outputs, name="unscaled")


def described(column: Column, values: np.ndarray) -> Column:
    """The column with the statistics of these numbers."""
    present = values[~np.isnan(values)].astype(np.float64)
    if not len(present):
        return dataclasses.replace(column, missing_share=1.0)
    return dataclasses.replace(
        column,
        missing_share=1 - len(present) / len(values),
        mean=float(present.mean()),
        deviation=float(present.std()),
        quantiles=np.quantile(present, np.linspace(0, 1, QUANTILE_COUNT)).tolist(),
    )


def _date_parts(
    schema: Schema, pairs: Any, sample: np.ndarray, *, for_network: bool
) -> tuple[Any, list[Column]]:
    """[rows, parts] for the parts that vary in `sample`, and a description of each."""
    parts: list[Any] = []
    for own in dates.parts(pairs, by_array(schema)["dates"]):
        parts += own.values()
        if for_network:
            parts += [*dates.cycles(own), ops.cast(_is_missing(own["trend"]), "float32")]
    values = np.array(keras.Model(pairs, ops.stack(parts, axis=1))(sample))
    columns = [described(Column("part", "number", "float32"), own) for own in values.T]
    kept = [place for place, column in enumerate(columns) if _varies(column)] or [0]
    return ops.stack([parts[place] for place in kept], axis=1), [columns[place] for place in kept]


def or_zero(results: Any, values: Any) -> Any:
    """0 where `values` are missing. Under any other condition, ONNX would let the NaN through."""
    return ops.where(_is_missing(values), 0.0, results)


def _is_missing(values: Any) -> Any:
    return ops.not_equal(values, values)


def _varies(column: Column) -> bool:
    return len(set(column.quantiles)) > 1


def scaled(values: Any, columns: list[Column], linear: bool = False) -> Any:
    """`values` are in their `unit`, from their `origin`. Missing becomes 0.

    A linear model gets plain standard scores.
    """
    units = np.array([unit(column) for column in columns])
    centres = np.float32([(c.mean if linear else _median(c)) - origin(c) for c in columns] / units)
    spreads = [c.deviation if linear else _spread(c) for c in columns] / units
    # A column that never varied taught nothing, so other values of it must change nothing.
    varies = np.array([_varies(column) for column in columns])
    factors = np.float32(1 / np.where(varies, np.maximum(spreads, 1e-30), 1))
    limits = np.float32(LIMIT * varies)
    scores = ops.multiply(ops.subtract(values, centres), factors)
    scores = ops.maximum(ops.minimum(scores, limits), -limits)
    scores = or_zero(scores, values)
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
