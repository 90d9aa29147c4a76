"""The frozen trunk's output for each photo, computed once and at hand for the whole run."""

import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError

import numpy as np
import tensorflow as tf

from beam_jobs.common.progress import meter
from train.engine import Part, shards
from train.engine.feed import untraced
from train.images.disk_array import DiskArray
from train.images.frozen import Frozen
from train.images.inputs import Decoded
from train.images.kept_outputs import KeptOutputs
from train.images.splits import Split

MAX_MEMORY_BYTES = 2**29
_READ_AT_ONCE = 64


class TrunkCache:
    """A split as the trunk's outputs. It has the methods of Decoded."""

    def __init__(
        self,
        split: Split,
        batch_size: int,
        frozen: Frozen,
        kept: KeptOutputs,
        cancelled: threading.Event,
    ) -> None:
        self._photos = Decoded(split, frozen.size, batch_size)
        self._split, self._frozen, self._kept, self._cancelled = split, frozen, kept, cancelled
        count, shape = len(split), frozen.shape
        # The stored shards are uneven once duplicates are left out, so the photos are cut anew.
        self._shards = np.array_split(np.arange(count), len(split.files))
        self.counts = list(map(len, self._shards))
        self._filled = np.zeros(count, bool)
        self._filling = threading.Lock()
        self._means = np.zeros((count, shape[-1]), np.float32)
        self._untuned = np.zeros((count, frozen.width), np.float32)
        is_small = count * math.prod(shape) * frozen.dtype.itemsize <= MAX_MEMORY_BYTES
        self._values: np.ndarray | DiskArray
        self._values = (np.zeros if is_small else DiskArray)((count, *shape), frozen.dtype)

    def fill(self, part: Part | None = None, shown: bool = False) -> None:
        """Runs the trunk on those of the worker's photos that no run has yet given it."""
        self._stop_if_cancelled()
        own = shards.own_shards(len(self._shards), part or Part())
        numbers = np.concatenate([self._shards[shard] for shard in own])
        with self._filling:
            if not (keys := self._read_kept(numbers[~self._filled[numbers]])):
                return
            batches = self._frozen.forward(self._photos.in_order(np.array(list(keys))))
            rows = (row for outputs, _, _ in batches for row in zip(*map(np.asarray, outputs)))  # noqa: B905
            rows = meter(
                self._frozen.description, len(keys), "photos", iterable=rows, disable=not shown
            )
            for (number, key), (values, untuned) in zip(keys.items(), rows, strict=True):
                self._stop_if_cancelled()
                content = untuned.tobytes() + values.astype(self._frozen.dtype).tobytes()
                self._kept.put(key, content)
                self._take(number, content)

    def _stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def _read_kept(self, numbers: np.ndarray) -> dict[int, str]:
        """Takes the outputs that earlier runs kept. Returns the keys of the other photos."""
        if not len(numbers):
            return {}
        blocks = self._split.encoded(numbers).batch(_READ_AT_ONCE).as_numpy_iterator()
        keys = (self._frozen.key(image) for images, _ in blocks for image in images)
        missing = {}
        for number, key in zip(numbers.tolist(), keys, strict=True):
            if content := self._kept.get(key):
                self._take(number, content)
            else:
                missing[number] = key
        return missing

    def _take(self, number: int, content: bytes) -> None:
        untuned = np.frombuffer(content, np.float32, self._frozen.width)
        values = np.frombuffer(content, self._frozen.dtype, offset=untuned.nbytes)
        self._values[np.array([number])] = values.reshape(1, *self._frozen.shape)
        self._means[number] = np.float32(values).reshape(-1, self._frozen.shape[-1]).mean(0)
        self._untuned[number], self._filled[number] = untuned, True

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
        self.fill()
        return self._means

    def untuned(self, numbers: np.ndarray) -> Iterator[list[np.ndarray]]:
        """For each batch of these photos, the trunk's output and the pretrained embedding."""
        self.fill()
        for some in np.array_split(numbers, -(-len(numbers) // _READ_AT_ONCE)):
            yield [self._values[some], self._untuned[some]]

    def _look_up(self, numbers: tf.Tensor) -> Sequence[tf.Tensor]:
        values, labels = tf.numpy_function(
            lambda some: (self._values[some], self._split.labels[some]),
            [numbers],
            [self._values.dtype, tf.int64],
            stateful=False,
        )
        shape = (None, *self._values.shape[1:])
        return tf.ensure_shape(values, shape), tf.ensure_shape(labels, [None])
