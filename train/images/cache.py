"""The frozen trunk's output for each photo, computed once. It lasts one run, so is never stale."""

import math
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.common.progress import meter
from train.engine import Part, shards
from train.engine.feed import untraced
from train.engine.forward import Forward
from train.images.disk_array import DiskArray
from train.images.inputs import Decoded
from train.images.splits import Split

MAX_MEMORY_BYTES = 2**29


class TrunkCache:
    """A split as the trunk's outputs. It has the methods of Decoded."""

    def __init__(self, photos: Decoded, trunk: keras.Model, forward: Forward) -> None:
        self._photos, self._split, self._forward = photos, photos.split, forward
        count, shape = len(photos.split), trunk.output_shape[1:]
        # The stored shards are uneven once duplicates are left out, so the photos are cut anew.
        self._shards = np.array_split(np.arange(count), len(photos.split.files))
        self.counts = list(map(len, self._shards))
        self._filled = np.zeros(count, bool)
        self._filling = threading.Lock()
        self._means = np.zeros((count, shape[-1]), np.float32)
        # Forward widens half-precision values, so storing them in half precision loses nothing.
        dtype = np.dtype(tf.as_dtype(trunk.layers[-1].compute_dtype).as_numpy_dtype)
        is_small = count * math.prod(shape) * dtype.itemsize <= MAX_MEMORY_BYTES
        self._values: np.ndarray | DiskArray
        self._values = (np.zeros if is_small else DiskArray)((count, *shape), dtype)

    def fill(self, part: Part | None = None, shown: bool = False) -> None:
        """Runs the trunk on those of the worker's photos that it has not yet seen."""
        own = shards.own_shards(len(self._shards), part or Part())
        numbers = np.concatenate([self._shards[shard] for shard in own])
        with self._filling:
            if not len(missing := numbers[~self._filled[numbers]]):
                return
            with meter("Frozen trunk", len(missing), "photos", disable=not shown) as bar:
                for outputs, _, _ in self._forward(self._photos.in_order(missing)):
                    rows, missing = np.split(missing, [len(outputs)])
                    values = np.asarray(outputs)
                    self._values[rows] = values
                    self._means[rows] = values.reshape(len(rows), -1, values.shape[-1]).mean(1)
                    self._filled[rows] = True
                    bar.update(len(rows))

    def training_batches(self, part: Part, batch_size: int, seed: int) -> tf.data.Dataset:
        def open_shard(shard: int) -> tf.data.Dataset:
            return tf.data.Dataset.from_tensor_slices(self._shards[shard])

        counts = self.counts
        blocks = shards.read_epoch(
            open_shard, counts, part, batch_size=batch_size, seed=seed, shuffle_buffer=sum(counts)
        )
        return blocks.map(untraced(lambda numbers, real: (*self._look_up(numbers), real)))

    def in_order(self, numbers: np.ndarray | None = None) -> tf.data.Dataset:
        self.fill()
        chosen = np.arange(len(self._split)) if numbers is None else numbers
        batches = tf.data.Dataset.from_tensor_slices(chosen).batch(self._photos.scoring_batch)
        return batches.map(untraced(self._look_up))

    def embeddings(self) -> np.ndarray:
        """For each photo, the mean of the trunk's output over its patches."""
        self.fill(shown=True)
        return self._means

    def _look_up(self, numbers: tf.Tensor) -> Sequence[tf.Tensor]:
        values, labels = tf.numpy_function(
            lambda some: (self._values[some], self._split.labels[some]),
            [numbers],
            [self._values.dtype, tf.int64],
            stateful=False,
        )
        shape = (None, *self._values.shape[1:])
        return tf.ensure_shape(values, shape), tf.ensure_shape(labels, [None])


def cache_splits(
    splits: Mapping[str, Split],
    trunk: keras.Model,
    strategy: tf.distribute.Strategy,
    batch_size: int,
    worker: Part,
) -> dict[str, TrunkCache]:
    """Returns once the training photos are cached. The others are cached in the background."""
    forward = Forward(trunk, strategy)
    caches = {
        name: TrunkCache(Decoded(split, trunk.input_shape[1], batch_size), trunk, forward)
        for name, split in splits.items()
    }
    caches["train"].fill(worker, shown=True)
    # An error in the background is dropped, since the next call of `fill` raises it again.
    background = ThreadPoolExecutor(1)
    for name in ("validation", "test") if worker.worker == 0 else ("validation",):
        background.submit(caches[name].fill)
    background.shutdown(wait=False)
    return caches
