"""The whole model, from raw columns to the target's units or calibrated logits, and running it."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.tables import dates
from beam_jobs.tables.schema import Column, Schema
from train.runs.folder import ModelFolder
from train.tables import encoding
from train.tables.float64 import in_float64
from train.tables.intervals import Intervals

Arrays = Mapping[str, np.ndarray]

# Few enough that an ensemble's activations, or the places in the trees, stay in the CPU's cache.
ROWS_AT_ONCE, ROWS_WITH_TREES = 1024, 128
# XLA runs trees several times as fast, which repays compiling them from about this many rows.
COMPILED_ROWS = 2048
# A call costs as much as 50 narrow rows, so a compiled one loops over blocks of about this in all.
CELLS_AT_ONCE = 6000

warnings.filterwarnings("ignore", r"When providing `inputs` as a dict.*name=\(column \d+\)")


def answer_units(schema: Schema) -> tuple[float, float]:
    """What the core's outputs are multiplied by, and what is then added, in float64."""
    target = schema.target_column
    return (1.0, 0.0) if schema.class_names else (encoding.unit(target), encoding.origin(target))


def assemble(schema: Schema, look_up: keras.Model, core: keras.Model) -> keras.Model:
    """`core` goes from arrays to logits, or to the target in the `answer_units`."""
    columns = {}
    for index, column in enumerate(schema.features):
        # A layer's name must be unique and free of slashes, but an input's key can be anything.
        fits = "/" not in column.name and column.name not in ("look_up", "core", "origin")
        name = column.name if fits else f"(column {index})"
        columns[column.name] = keras.Input((), dtype=encoding.input_dtype(column), name=name)
    outputs = core(look_up(list(columns.values())))
    if (units := answer_units(schema)) != (1, 0):
        outputs = in_float64(*units, "origin")(outputs)
    return keras.Model(columns, outputs)


class Predictor:
    """Runs a whole model in its two halves, since the report shuffles the arrays between them."""

    def __init__(self, model: keras.Model, schema: Schema, findings: Mapping[str, Any]) -> None:
        self.model, self.schema = model, schema
        # Format version 1 has neither.
        self.tree_share: float = findings.get("tree_share", 0.0)
        self.intervals = Intervals(**findings["intervals"]) if "intervals" in findings else None
        self.core = model.get_layer("core")
        self._to_arrays = array_maker(model.get_layer("look_up"), schema)
        self._core = _traced(self.core)
        self._blocks = math.ceil(CELLS_AT_ONCE / len(schema.features) / ROWS_WITH_TREES)
        self._compiled_core = _traced(self.core, self._blocks)

    @classmethod
    def load(cls, folder: ModelFolder[Schema]) -> Predictor:
        record = folder.trained()
        return cls(folder.load_model(), record.schema, record.findings)

    def __call__(self, columns: Mapping[str, Any]) -> np.ndarray:
        return self.outputs(self.arrays(columns))

    def arrays(self, columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        return self._to_arrays(columns)

    def outputs(self, arrays: Arrays, in_bulk: bool = False) -> np.ndarray:
        return np.concatenate(list(self.output_blocks(arrays, in_bulk)))

    def output_blocks(self, arrays: Arrays, in_bulk: bool = False) -> Iterator[np.ndarray]:
        """`in_bulk` says that many more calls will follow."""
        unit, origin = answer_units(self.schema)
        count = len(next(iter(arrays.values())))
        size = ROWS_WITH_TREES if self.tree_share else ROWS_AT_ONCE
        compiled = self.tree_share > 0 and (in_bulk or count >= COMPILED_ROWS)
        core = (self._compiled_core if compiled else self._core).get_concrete_function()
        size *= self._blocks if compiled else 1

        def run(start: int) -> np.ndarray:
            # XLA would compile again for another shape, so a short block repeats its last row.
            rows = np.arange(start, start + size).clip(max=count - 1)
            rows = rows if compiled else rows[: count - start]
            outputs = core({name: tf.constant(values[rows]) for name, values in arrays.items()})
            own = outputs.numpy()[: count - start]
            return own if (unit, origin) == (1, 0) else own.astype(np.float64) * unit + origin

        return ordered_map(run, range(0, count, size), cores(), lasting=True)


def array_maker(look_up: keras.Model, schema: Schema) -> Callable[[Mapping[str, Any]], Any]:
    """A function from columns by name to NumPy arrays. A date is ISO 8601 text."""
    traced = _traced(look_up)

    def as_input(cells: Any, column: Column) -> Any:
        if column.kind == "date":
            return dates.seconds(np.asarray(cells))
        return np.asarray(cells, np.float64) if column.dtype == "int64" else cells

    def to_arrays(columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        arrays = traced([as_input(columns[c.name], c) for c in schema.features])
        return {name: values.numpy() for name, values in arrays.items()}

    return to_arrays


def _traced(model: keras.Model, blocks: int = 0) -> Any:
    """With `blocks`, XLA compiles it, and it works through its rows in so many equal parts."""
    inputs = model.input if isinstance(model.input, dict) else model.inputs
    specs = keras.tree.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)
    if not blocks:
        return tf.function(lambda inputs: model(inputs), [specs], autograph=False)

    def in_blocks(arrays: Arrays) -> tf.Tensor:
        parts = {name: tf.reshape(x, (blocks, -1, *x.shape[1:])) for name, x in arrays.items()}
        outputs = tf.map_fn(model, parts, fn_output_signature=tf.as_dtype(model.output.dtype))
        return tf.reshape(outputs, (-1, *outputs.shape[2:]))

    return tf.function(in_blocks, [specs], autograph=False, jit_compile=True)
