"""Turns batches of any size into equal, masked shares for the replicas."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from train.engine.devices import has_gpu, local_replicas

Batch = tuple[Any, Any, tf.Tensor]  # Inputs, labels and weights. A row of weight 0 is padding.


@dataclasses.dataclass(frozen=True)
class Part:
    """The part of the training data that one process reads in one epoch."""

    epoch: int = 0
    worker: int = 0
    workers: int = 1


def _row_count(values: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(values)[0])[0]


def with_weights(inputs: Any, labels: Any, weights: Any = None) -> Batch:
    if weights is None:
        return inputs, labels, tf.ones([_row_count(inputs)])
    return inputs, labels, tf.cast(weights, tf.float32)


def deal(
    batch: Batch, replicas: int, steps: int = 1, rows: int | None = None, pieces: int = 1
) -> Batch:
    """Cuts `steps` steps of `rows` rows into tensors of shape [replicas * steps, n, pieces, ...].

    A replica gets rows that follow each other, so a batch of photos is not copied. Missing rows
    repeat real ones with weight 0: an empty share would crash convolutions, and rows of zeros
    would skew BatchNorm.
    """
    count = _row_count(batch)
    step_rows = rows or count
    piece_rows = (step_rows + replicas * pieces - 1) // (replicas * pieces)
    place = tf.reshape(tf.range(replicas * piece_rows * pieces), [replicas, 1, -1])
    first = step_rows * tf.range(steps)[:, None]
    present = tf.clip_by_value(count - first, 0, step_rows)
    index = tf.reshape(tf.minimum(first + place % tf.maximum(present, 1), count - 1), [-1])

    def gathered() -> Batch:
        inputs, labels, weights = tf.nest.map_structure(lambda x: tf.gather(x, index), batch)
        return inputs, labels, tf.where(tf.reshape(place < present, [-1]), weights, 0.0)

    def shaped(value: tf.Tensor) -> tf.Tensor:
        own = [replicas * steps, piece_rows, pieces]
        return tf.reshape(value, tf.concat([own, tf.shape(value)[1:]], 0))

    # Several steps in a call are for small rows, which cost little to copy.
    flat = tf.cond(tf.size(index) == count, lambda: batch, gathered) if steps == 1 else gathered()
    return tf.nest.map_structure(shaped, flat)


def replica_shares(
    strategy: tf.distribute.Strategy,
    batches: tf.data.Dataset,
    *,
    rows: int | None = None,
    steps_per_call: int = 1,
    pieces: int = 1,
    skip_steps: int = 0,
) -> tf.data.Dataset | tf.distribute.DistributedDataset:
    """This worker's batches on its devices, with a tensor that has a column for each step in them.

    The shape of a tensor is known to the host without waiting for a device.
    """
    replicas = local_replicas(strategy)

    def cut(*batch: Any) -> tuple[Batch, tf.Tensor]:
        batch = with_weights(*batch)
        steps = (_row_count(batch) + rows - 1) // rows if rows else 1
        dealt = deal(batch, replicas, steps_per_call, rows, pieces)
        return dealt, tf.zeros([replicas * steps_per_call, steps])

    if rows is None:
        batches = batches.filter(untraced(lambda *batch: _row_count(batch) > 0)).skip(skip_steps)
    else:
        if skip_steps:
            batches = batches.rebatch(rows).skip(skip_steps)
        batches = batches.rebatch(rows * steps_per_call)
    # `rebatch` gives views of a tensor, where `unbatch` would copy it.
    shares = batches.map(untraced(cut)).rebatch(steps_per_call, drop_remainder=True)
    shares = shares.prefetch(2 * replicas)
    # At times an iterator cannot close until its tuner's ever longer sleep ends, which doubles
    # the epoch. Without the tuner, AUTOTUNE means a thread for each core.
    options = tf.data.Options()
    options.autotune.enabled = False
    shares = shares.with_options(options)
    if strategy.num_replicas_in_sync == 1 and not has_gpu():
        return shares  # A distributed iterator takes as long to start as a small epoch to train.
    # Every replica always has a share, so nothing need ask the devices whether data is left.
    strategy.extended.experimental_enable_get_next_as_optional = False
    return strategy.distribute_datasets_from_function(lambda _: shares)


def worker_rows(
    batches: tf.data.Dataset, batch_size: int, worker: int, workers: int
) -> tf.data.Dataset:
    """One worker's rows of each global batch, for data that every worker reads whole."""

    def own(*batch: Any) -> Batch:
        dealt = deal(with_weights(*batch), workers, rows=batch_size)
        return tf.nest.map_structure(lambda value: value[worker, :, 0], dealt)

    return batches.rebatch(batch_size).map(untraced(own))


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Spares a function with no Python control flow on tensors AutoGraph's slow rewriting."""
    return tf.autograph.experimental.do_not_convert(function)
