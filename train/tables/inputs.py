"""Stored rows as tensors. Records are batched first, since parsing costs mostly by the call."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from beam_jobs.tables.schema import Column, Schema
from train.engine import Part, shards
from train.engine.feed import untraced
from train.runs.datasets import Dataset
from train.runs.records import read_records
from train.runs.settings import Settings
from train.tables import dates
from train.tables.rows import Rows

Prepare = Callable[[dict[str, tf.Tensor], tf.Tensor], tuple[Any, tf.Tensor]]

# A block of rows, and the shuffle buffer, hold about this many cells however wide the table is.
BLOCK_CELLS = 100_000
SHUFFLE_CELLS = 1_000_000
HELD_CELLS = 8_000_000


def parse(records: tf.Tensor, schema: Schema) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """The model's columns by name, and the target."""
    columns = [*schema.features, schema.target_column]
    # Not tf.io.parse_example, which cannot take every name.
    values = tf.raw_ops.ParseExampleV2(
        serialized=records,
        names=tf.constant([], tf.string),
        sparse_keys=tf.constant([], tf.string),
        dense_keys=[column.name for column in columns],
        ragged_keys=tf.constant([], tf.string),
        dense_defaults=[tf.constant([], _stored_dtype(column)) for column in columns],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[],
        ragged_split_types=[],
        dense_shapes=[[]] * len(columns),
    ).dense_values
    parsed = {
        column.name: tf.io.decode_raw(value, tf.float64)[:, 0]
        if column.dtype == "float64"
        else value
        for column, value in zip(columns, values, strict=True)
    }
    stored = {c.name: parsed[c.name] for c in schema.features}
    whole = {
        c.name: tf.cast(stored[c.name], tf.float64) for c in schema.features if c.dtype == "int64"
    }
    return stored | whole, parsed[schema.target]


def as_input(cells: tf.Tensor, column: Column) -> tf.Tensor:
    """What the model takes for a column that `parse` gave."""
    return dates.parse(cells) if column.kind == "date" else cells


def block_rows(schema: Schema) -> int:
    return max(256, BLOCK_CELLS // len(schema.columns))


def read_split(dataset: Dataset, schema: Schema, split: str) -> tf.data.Dataset:
    """Blocks of `parse`d rows, in the stored order."""
    records = read_records(list(dataset.shards[split]))
    return records.batch(block_rows(schema)).map(untraced(lambda block: parse(block, schema)))


def fits_in_memory(dataset: Dataset, schema: Schema, splits: Sequence[str]) -> bool:
    return sum(map(dataset.count, splits)) * len(schema.columns) <= HELD_CELLS


def sample(
    dataset: Dataset, schema: Schema, splits: Sequence[str], to_arrays: Callable[[Any], Any]
) -> Rows:
    """Every row if they fit in memory. Else each split's first, which ingest has shuffled."""
    share = HELD_CELLS / (sum(map(dataset.count, splits)) * len(schema.columns))
    blocks = (
        block
        for split in splits
        for block in read_split(dataset, schema, split).take(
            max(1, math.ceil(share * dataset.count(split) / block_rows(schema)))
        )
    )
    return Rows.joined([Rows(to_arrays(columns), targets.numpy()) for columns, targets in blocks])


class Streamed:
    """Reads the rows anew in each epoch, from interleaved shards."""

    def __init__(
        self, counts: dict[str, int], schema: Schema, prepare: Prepare, settings: Settings
    ) -> None:
        """`counts` holds the number of records in each shard, by its path."""
        self._paths, self._counts = zip(*counts.items(), strict=True)
        self._schema, self._prepare, self._settings = schema, prepare, settings
        self.steps_per_epoch = shards.steps_per_epoch(self._counts, settings.batch_size)

    def batches(self, part: Part) -> tf.data.Dataset:
        schema, batch_size = self._schema, self._settings.batch_size
        blocks = shards.read_epoch(
            lambda index: read_records([self._paths[index]]),
            self._counts,
            part,
            batch_size=batch_size,
            seed=self._settings.seed,
            shuffle_buffer=SHUFFLE_CELLS // len(schema.columns),
            steps_per_block=max(1, block_rows(schema) // batch_size),
        )
        return blocks.prefetch(1).map(
            untraced(lambda records, weights: (*self._prepare(*parse(records, schema)), weights))
        )


class Held:
    """Rows in memory. Starting a reader would take longer than one of their epochs."""

    def __init__(self, features: Any, labels: Any, settings: Settings) -> None:
        self._count, self._settings = len(labels), settings
        self.steps_per_epoch = math.ceil(self._count / settings.batch_size)
        self._rows = tf.nest.map_structure(tf.convert_to_tensor, (features, labels))
        self._order = np.zeros(0, np.int64)
        # The same dataset serves every epoch, so that the engine traces it once.
        self._epoch = tf.data.Dataset.range(1).map(untraced(self._ordered))

    def batches(self, part: Part) -> tf.data.Dataset:
        order = np.random.default_rng([self._settings.seed, part.epoch]).permutation(self._count)
        padding = np.full(-self._count % part.workers, -1)
        self._order = np.concatenate([order, padding])[part.worker :: part.workers]
        return self._epoch

    def _ordered(self, _: tf.Tensor) -> Any:
        order = tf.ensure_shape(tf.numpy_function(lambda: self._order, [], tf.int64), [None])
        rows = tf.nest.map_structure(lambda x: tf.gather(x, tf.maximum(order, 0)), self._rows)
        return *rows, order >= 0


def _stored_dtype(column: Column) -> str:
    return "string" if column.dtype == "float64" else column.dtype
