"""Exports a table model. A SavedModel takes raw columns; LiteRT and ONNX take two arrays."""

import keyword
import re
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from beam_jobs.tables.schema import Column, Schema
from train import exporting
from train.runs.folder import ModelFolder
from train.tables import encoding
from train.tables.model import Predictor, target_scale

CHECKED_ROWS = 1000
# In probability, or in deviations of the target.
TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.1
QUANTIZED_MISS_SHARE = 0.02

_CELLS = (
    "Give text trimmed and in Unicode form NFC, changed as its column's `spellings` say. "
    'Missing text, however the file spelt it, is "". A missing number is NaN.'
)
_ARRAY_STEPS = {
    "numbers": "numbers[row, i] is the value in the column `numbers[i]` minus its `subtract`. "
    "Subtract in float64, then convert to float32.",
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
    description: dict[str, Any] = {"target": schema.target, "steps": [_CELLS]}
    if schema.class_names:
        wanted = {"probabilities": special.softmax(expected, 1)}
        description["labels"] = schema.class_names
        description["steps"].append("probabilities[row, i] is that of `labels[i]`.")
    else:
        wanted = {"prediction": expected}
        # float32 itself is coarse for a target that lies far from 0.
        size = abs(schema.target_column.mean - encoding.origin(schema.target_column))
        tolerance = tolerance * target_scale(schema)[1] + 1e-6 * size

    if format == "saved_model":
        named = input_names(schema)
        function = _from_columns(predictor, named)
        inputs = {name: columns[column.name] for name, column in named.items()}
        description["steps"].append("Each input holds the column that `columns` gives for it.")
        description["columns"] = {name: column.name for name, column in named.items()}
        description["spellings"] = {c.name: c.spellings for c in schema.features if c.spellings}
    else:
        function, inputs = _from_arrays(predictor), predictor.arrays(columns)
        for kind, own in encoding.by_array(schema).items():
            description["steps"].append(_ARRAY_STEPS[kind])
            description[kind] = [_describe(column) for column in own]
        if not schema.class_names:
            description["add"] = encoding.origin(schema.target_column)
            description["steps"].append("The answer is prediction[row] plus `add`, in float64.")
            wanted["prediction"] = expected - description["add"]
    exporting.export(
        function,
        format,
        output,
        description=description,
        # Two batch sizes, to show that neither is built in.
        checks=[
            ({k: v[rows] for k, v in inputs.items()}, {k: v[rows] for k, v in wanted.items()})
            for rows in np.s_[:1, 1:]
        ],
        tolerance=tolerance,
        miss_share=QUANTIZED_MISS_SHARE * quantized,
        tracked=predictor.model if format == "saved_model" else None,
    )


def made_up_rows(schema: Schema) -> dict[str, np.ndarray]:
    """Cells like the training ones, some missing or unseen: the dataset may be out of reach."""
    random = np.random.default_rng(0)
    columns = {}
    for column in schema.features:
        if column.kind == "number":
            values = np.array([np.nan] * 8 + column.quantiles[1:-1], encoding.input_dtype(column))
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
        name = re.sub(r"\W", "_", column.name, flags=re.ASCII)
        name = name if name[:1].isalpha() else f"column_{name}"
        while {name, name.lower()} & taken:
            name += "_"
        named[name] = column
        taken.add(name.lower())  # TensorFlow's inner names ignore letter case.
    return named


def _describe(column: Column) -> dict[str, Any]:
    if column.kind == "number":
        return {"name": column.name, "subtract": encoding.origin(column)}
    indices = {value: index for index, value in enumerate(encoding.known_values(column), 1)}
    return {"name": column.name, "spellings": column.spellings, "indices": indices}


def _answers(schema: Schema, outputs: tf.Tensor) -> dict[str, tf.Tensor]:
    return (
        {"probabilities": tf.nn.softmax(outputs)} if schema.class_names else {"prediction": outputs}
    )


def _from_columns(predictor: Predictor, named: dict[str, Column]) -> Any:
    schema = predictor.schema
    specs = [tf.TensorSpec([None], encoding.input_dtype(c), name) for name, c in named.items()]

    def serve(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = {c.name: cells for c, cells in zip(named.values(), columns, strict=True)}
        answers = _answers(schema, predictor.model(inputs))
        if schema.class_names:
            answers["label"] = tf.gather(schema.class_names, tf.argmax(answers["probabilities"], 1))
            answers["confidence"] = tf.reduce_max(answers["probabilities"], 1)
        return answers

    return tf.function(serve, specs, autograph=False)


def _from_arrays(predictor: Predictor) -> Any:
    inputs = predictor.core.input

    def serve(*arrays: tf.Tensor) -> dict[str, tf.Tensor]:
        return _answers(predictor.schema, predictor.core(dict(zip(inputs, arrays, strict=True))))

    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()]
    return tf.function(serve, specs, autograph=False)
