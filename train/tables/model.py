"""The whole model, from raw columns to the target's units or calibrated logits, and running it."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from beam_jobs.tables.schema import Schema
from train.runs.folder import ModelFolder
from train.tables import encoding

Arrays = Mapping[str, np.ndarray]

# Few enough that an ensemble's activations stay in the CPU's cache.
ROWS_AT_ONCE = 1024

warnings.filterwarnings("ignore", r"When providing `inputs` as a dict.*name=\(column \d+\)")


def target_scale(schema: Schema) -> tuple[float, float]:
    """The mean and deviation that turn a regression target into a standard score."""
    return schema.target_column.mean, schema.target_column.deviation or 1.0


def assemble(
    schema: Schema,
    look_up: keras.Model,
    scale: keras.Model,
    network: keras.Model,
    calibration: keras.Layer | None = None,
) -> keras.Model:
    arrays = encoding.placeholders(look_up.output)
    outputs = network(scale(arrays))
    if outputs.ndim == 3:
        outputs = ops.mean(outputs, axis=1)
    origin = 0.0
    if schema.task == "regression":
        (mean, deviation), origin = target_scale(schema), encoding.origin(schema.target_column)
        outputs = ops.squeeze(outputs, 1) * deviation + (mean - origin)
    elif calibration:
        outputs = calibration(outputs)
    core = keras.Model(arrays, outputs, name="core")

    columns = {}
    for index, column in enumerate(schema.features):
        # A layer's name must be unique and free of slashes, but an input's key can be anything.
        fits = "/" not in column.name and column.name not in ("look_up", "core", "origin")
        name = column.name if fits else f"(column {index})"
        columns[column.name] = keras.Input((), dtype=encoding.input_dtype(column), name=name)
    outputs = core(look_up(list(columns.values())))
    return keras.Model(columns, encoding.shift(origin, "origin")(outputs) if origin else outputs)


class Predictor:
    """Runs a whole model in its two halves, since the report shuffles the arrays between them."""

    def __init__(self, model: keras.Model, schema: Schema) -> None:
        self.model, self.schema = model, schema
        self.core = model.get_layer("core")
        self._look_up = _traced(model.get_layer("look_up"))
        self._core = _traced(self.core)

    @classmethod
    def load(cls, folder: ModelFolder[Schema]) -> "Predictor":
        return cls(folder.load_model(), folder.trained().schema)

    def __call__(self, columns: Mapping[str, Any]) -> np.ndarray:
        return self.outputs(self.arrays(columns))

    def arrays(self, columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        inputs = [
            np.asarray(columns[c.name], np.float64) if c.dtype == "int64" else columns[c.name]
            for c in self.schema.features
        ]
        return {name: value.numpy() for name, value in self._look_up(inputs).items()}

    def outputs(self, arrays: Arrays) -> np.ndarray:
        return np.concatenate(list(self.output_blocks(arrays)))

    def output_blocks(self, arrays: Arrays) -> Iterator[np.ndarray]:
        origin = 0 if self.schema.class_names else encoding.origin(self.schema.target_column)
        for at in range(0, len(next(iter(arrays.values()))), ROWS_AT_ONCE):
            outputs = self._core({k: v[at : at + ROWS_AT_ONCE] for k, v in arrays.items()}).numpy()
            yield outputs.astype(np.float64) + origin if origin else outputs


def _traced(model: keras.Model) -> Any:
    inputs = model.input if isinstance(model.input, dict) else model.inputs
    specs = keras.tree.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)
    return tf.function(lambda inputs: model(inputs), [specs], autograph=False)
