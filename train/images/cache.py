"""The frozen trunk's output for each photo, computed once. It lasts one run, so is never stale."""

import math
import tempfile
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.dataset.progress import meter
from train.engine import Part, shards
from train.engine.feed import untraced
from train.engine.forward import Forward
from train.images.inputs import pixel_batches
from train.images.splits import Split

MAX_MEMORY_BYTES = 2**30


class TrunkCache:
    def __init__(self, split: Split, trunk: keras.Model, forward: Forward, batch_size: int) -> None:
        self._split, self._forward, self._batch_size = split, forward, batch_size
        self._size = trunk.input_shape[1]
        self._filled: set[int] = set()
        shape = (len(split), *trunk.output_shape[1:])
        # Half-precision values come out widened, and lose nothing by being narrowed again.
        dtype = np.dtype(tf.as_dtype(trunk.layers[-1].compute_dtype).as_numpy_dtype)
        self._values: np.ndarray
        if math.prod(shape) * dtype.itemsize <= MAX_MEMORY_BYTES:
            self._values = np.zeros(shape, dtype)
        else:
            # The file has no name, so even a kill leaves nothing behind.
            with tempfile.TemporaryFile() as file:
                self._values = np.memmap(file, dtype, "w+", shape=shape)

    def fill(self, description: str, part: Part | None = None) -> None:
        """Runs the trunk on those shards of the worker's that it has not yet seen."""
        own = shards.own_shards(len(self._split.files), part or Part())
        missing = [shard for shard in own if shard not in self._filled]
        numbers = [number for shard in missing for number in self._split.numbers(shard)]
        if numbers:
            batches = pixel_batches(self._split.encoded(missing), self._size, self._batch_size)
            with meter(description, len(numbers), "photos") as bar:
                done = 0
                for outputs, _, _ in self._forward(batches):
                    self._values[numbers[done : done + len(outputs)]] = outputs.numpy()
                    done += len(outputs)
                    bar.update(len(outputs))
        self._filled.update(missing)

    def in_order(self) -> tf.data.Dataset:
        numbers = tf.data.Dataset.range(len(self._split)).batch(self._batch_size)
        return numbers.map(untraced(self._look_up))

    def training_batches(self, part: Part, *, batch_size: int, seed: int) -> tf.data.Dataset:
        def open_shard(shard: int) -> tf.data.Dataset:
            numbers = self._split.numbers(shard)
            return tf.data.Dataset.range(numbers.start, numbers.stop)

        counts = self._split.counts
        blocks = shards.read_epoch(
            open_shard, counts, part, batch_size=batch_size, seed=seed, shuffle_buffer=sum(counts)
        )
        return blocks.map(untraced(lambda numbers, real: (*self._look_up(numbers), real)))

    def _look_up(self, numbers: tf.Tensor) -> Sequence[tf.Tensor]:
        values, labels = tf.numpy_function(
            lambda some: (self._values[some], self._split.labels[some]),
            [numbers],
            [self._values.dtype, tf.int64],
            stateful=False,
        )
        shape = (None, *self._values.shape[1:])
        return tf.ensure_shape(values, shape), tf.ensure_shape(labels, [None])
