"""Exports a table model. A SavedModel takes raw columns; LiteRT and ONNX take arrays."""

import keyword
import re
import unicodedata
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from beam_jobs.tables.infer.times import LAST_SECOND
from beam_jobs.tables.schema import Column, Schema
from train import exporting
from train.runs.folder import ModelFolder
from train.tables import encoding, inputs
from train.tables.intervals import Intervals
from train.tables.model import Predictor, answer_units

CHECKED_ROWS = 1000
# In probability, or in deviations of the target.
TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.1
QUANTIZED_MISS_SHARE = 0.02

_CELLS = (
    "Give text trimmed and in Unicode form NFC, changed as its column's `spellings` say. "
    "Give a category as training spelt it: train.predict also matches it in another letter case, "
    'or as the same number (7.0 for 007). Missing text, however the file spelt it, is "". '
    "A missing number is NaN. Unless it is null, `missing` lists the cells that count as missing."
)
_WARNINGS = (
    "train.predict warns of text that a column's `known` values lack, and of a number or a date "
    "far outside its `range`. The export does not."
)
_DATE_TEXT = 'Give a date as 2024-03-05 or 2024-03-05T14:30:00, in UTC if it had a zone, or as "".'
_ARRAY_STEPS = {
    "numbers": "numbers[row, i] is the value in the column `numbers[i]` minus its `subtract`, "
    "over its `divide`. Work in float64, then convert to float32.",
    "dates": "dates[row, i] is divmod(seconds since 1970-01-01, 86400) for the column `dates[i]`, "
    "in UTC if it had a zone. Both are NaN if it is missing.",
    "categories": "categories[row, i] is what the `indices` of the column `categories[i]` give "
    "for its text, or 0 for any other text.",
}


def export(folder: ModelFolder, format: str, output: str) -> None:
    predictor = Predictor.load(folder)
    schema = predictor.schema
    columns = made_up_rows(schema)
    expected = predictor(columns)
    quantized = format == "litert_quantized"
    tolerance = QUANTIZED_TOLERANCE if quantized else TOLERANCE
    description: dict[str, Any] = {"target": schema.target, "steps": [_CELLS, _WARNINGS]}
    description["known"] = {c.name: c.vocabulary for c in schema.features if c.kind == "category"}
    description["missing"] = schema.missing
    description["range"] = {c.name: _range(c) for c in schema.features if c.quantiles}
    if schema.class_names:
        wanted = {"probabilities": special.softmax(expected, 1)}
        description["labels"] = schema.class_names
        description["steps"].append("probabilities[row, i] is that of `labels[i]`.")
    else:
        wanted = {"prediction": expected}
        if predictor.intervals:
            wanted["low"], wanted["high"] = predictor.intervals(expected)
            description["steps"].append("low[row] to high[row] is a 90% interval.")
        # float32 itself is coarse for a target that lies far from 0.
        size = abs(schema.target_column.mean - encoding.origin(schema.target_column))
        tolerance = tolerance * (schema.target_column.deviation or 1.0) + 1e-6 * size

    if format == "saved_model":
        named = input_names(schema)
        function = _from_columns(predictor, named)
        given = {name: columns[column.name] for name, column in named.items()}
        description["steps"].append("Each input holds the column that `columns` gives for it.")
        description["steps"] += [_DATE_TEXT] * ("dates" in encoding.by_array(schema))
        description["columns"] = {name: column.name for name, column in named.items()}
        description["spellings"] = {c.name: c.spellings for c in schema.features if c.spellings}
    else:
        function, given = _from_arrays(predictor), predictor.arrays(columns)
        for kind, own in encoding.by_array(schema).items():
            description["steps"].append(_ARRAY_STEPS[kind])
            description[kind] = [_describe(column) for column in own]
        if not schema.class_names:
            unit, origin = description["multiply"], description["add"] = answer_units(schema)
            description["steps"].append(
                "Multiply each output by `multiply` and add `add`, in float64."
            )
            wanted = {name: (values - origin) / unit for name, values in wanted.items()}
            tolerance /= unit
    exporting.export(
        function,
        format,
        output,
        description=description,
        # Two batch sizes, to show that neither is built in.
        checks=[
            ({k: v[rows] for k, v in given.items()}, {k: v[rows] for k, v in wanted.items()})
            for rows in np.s_[:1, 1:]
        ],
        tolerance=tolerance,
        miss_share=QUANTIZED_MISS_SHARE * quantized,
        held=exporting.Held(predictor.model if format == "saved_model" else None),
    )


def made_up_rows(schema: Schema) -> dict[str, np.ndarray]:
    """Cells like the training ones, some missing or unseen: the dataset may be out of reach."""
    random = np.random.default_rng(0)
    columns = {}
    for column in schema.features:
        if column.kind == "number":
            values = np.array([np.nan] * 8 + column.quantiles[1:-1], encoding.input_dtype(column))
        elif column.kind == "date":
            later = (
                [1.5 * column.quantiles[-1] - 0.5 * column.quantiles[0]] if column.quantiles else []
            )
            values = np.array([""] * 8 + list(map(_as_date, column.quantiles + 8 * later)), object)
        else:
            values = np.array(["", "never seen", *column.vocabulary], object)
        columns[column.name] = random.choice(values, CHECKED_ROWS)
    return columns


def input_names(schema: Schema) -> dict[str, Column]:
    """A SavedModel's inputs must be named like Python's arguments. Most columns already are."""
    named: dict[str, Column] = {}
    taken = {*keyword.kwlist, "self"}
    # Columns that are named so already choose first.
    for column in sorted(schema.features, key=lambda column: not column.name.isidentifier()):
        name = re.sub(r"\W", "_", "".join(map(_in_ascii, column.name)), flags=re.ASCII)
        name = name if name[:1].isalpha() else f"column_{name}"
        while {name, name.lower()} & taken:
            name += "_"
        named[name] = column
        taken.add(name.lower())  # TensorFlow's inner names ignore letter case.
    return named


def _in_ascii(character: str) -> str:
    """A letter of another script becomes its code point, so that such names stay apart."""
    is_letter = unicodedata.category(character)[0] in "LM"
    return f"u{ord(character):04x}" if is_letter and not character.isascii() else character


def _as_date(seconds: float) -> str:
    return str(np.datetime64(round(min(seconds, LAST_SECOND)), "s"))


def _range(column: Column) -> list[Any]:
    ends = [column.quantiles[0], column.quantiles[-1]]
    return list(map(_as_date, ends)) if column.kind == "date" else ends


def _describe(column: Column) -> dict[str, Any]:
    if column.kind == "date":
        return {"name": column.name}
    if column.kind == "number":
        return {
            "name": column.name,
            "subtract": encoding.origin(column),
            "divide": encoding.unit(column),
        }
    indices = {value: index for index, value in enumerate(encoding.known_values(column), 1)}
    return {"name": column.name, "spellings": column.spellings, "indices": indices}


def _answers(schema: Schema, outputs: tf.Tensor, intervals: Intervals | None) -> dict[str, Any]:
    if schema.class_names:
        return {"probabilities": tf.nn.softmax(outputs)}
    return {"prediction": outputs, **(_interval(intervals, outputs) if intervals else {})}


def _interval(intervals: Intervals, outputs: tf.Tensor) -> dict[str, tf.Tensor]:
    """What calling `intervals` gives, in operations that every format has."""
    dtype = outputs.dtype.as_numpy_dtype

    def reach(at_knots: list[float]) -> Any:
        if len(set(at_knots)) == 1:  # LiteRT's converter fails on a product with all zeros.
            return dtype(at_knots[0])
        starts, widths = dtype(intervals.predictions[:-1]), dtype(np.diff(intervals.predictions))
        passed = tf.clip_by_value((outputs[:, None] - starts) / widths, 0, 1)
        return tf.reduce_sum(passed * dtype(np.diff(at_knots)), 1) + dtype(at_knots[0])

    low = outputs - reach(intervals.below)
    if intervals.floor is not None:
        low = tf.maximum(low, tf.minimum(outputs, dtype(intervals.floor)))
    return {"low": low, "high": outputs + reach(intervals.above)}


def _from_columns(predictor: Predictor, named: dict[str, Column]) -> Any:
    schema = predictor.schema
    specs = [
        tf.TensorSpec([None], "string" if c.kind == "date" else encoding.input_dtype(c), name)
        for name, c in named.items()
    ]

    def serve(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
        pairs = zip(named.values(), columns, strict=True)
        outputs = predictor.model({c.name: inputs.as_input(cells, c) for c, cells in pairs})
        answers = _answers(schema, outputs, predictor.intervals)
        if schema.class_names:
            answers["label"] = tf.gather(schema.class_names, tf.argmax(answers["probabilities"], 1))
            answers["confidence"] = tf.reduce_max(answers["probabilities"], 1)
        return answers

    return tf.function(serve, specs, autograph=False)


def _from_arrays(predictor: Predictor) -> Any:
    schema, wanted = predictor.schema, predictor.core.input
    intervals = predictor.intervals and predictor.intervals.in_units(*answer_units(schema))

    def serve(*arrays: tf.Tensor) -> dict[str, tf.Tensor]:
        return _answers(schema, predictor.core(dict(zip(wanted, arrays, strict=True))), intervals)

    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in wanted.items()]
    return tf.function(serve, specs, autograph=False)
