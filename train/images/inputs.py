"""Encoded photos to uint8 batches. Training, scoring, prediction and export all use `fit`."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from beam_jobs.common.progress import meter
from train.engine import Part, shards
from train.engine.feed import Batch, untraced
from train.engine.forward import Forward
from train.images.splits import Split

SHUFFLE_BUFFER = 8192
SCORING_BATCH = 16


def fit(photo: tf.Tensor, size: int) -> tf.Tensor:
    """Stretches a photo to a square, so that none of it is lost and no pixel is padding."""
    # Smoothing costs more than the decoding, and only a large reduction needs it.
    pixels = tf.cond(
        tf.reduce_max(tf.shape(photo)[:2]) > 2 * size,
        lambda: tf.image.resize(photo, (size, size), antialias=True),
        lambda: tf.image.resize(photo, (size, size)),
    )
    return tf.cast(pixels + 0.5, tf.uint8)


def decode(encoded: tf.Tensor) -> tf.Tensor:
    # This op decodes PNG, GIF and BMP as well. Its accurate method gives Pillow's pixels.
    return tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")


def pixel_batches(examples: tf.data.Dataset, size: int, batch_size: int) -> tf.data.Dataset:
    """Decodes the first part of each example, on every core."""
    pixels = untraced(lambda encoded, *rest: (fit(decode(encoded), size), *rest))
    return examples.map(pixels, tf.data.AUTOTUNE).batch(batch_size)


@dataclasses.dataclass(frozen=True)
class Decoded:
    """A split as pixels, decoded anew on each pass. TrunkCache has the same methods."""

    split: Split
    size: int
    scoring_batch: int = SCORING_BATCH
    embed: Forward | None = None
    pretrained: Forward | None = None

    @property
    def counts(self) -> list[int]:
        return self.split.counts

    def training_batches(self, part: Part, batch_size: int, seed: int) -> tf.data.Dataset:
        blocks = shards.read_epoch(
            self.split.shards.__getitem__,
            self.counts,
            part,
            batch_size=batch_size,
            seed=seed,
            shuffle_buffer=SHUFFLE_BUFFER,
            readers=tf.data.AUTOTUNE,
        )
        parsed = blocks.map(untraced(lambda records, real: (*self.split.parse(records), real)))
        return pixel_batches(parsed.unbatch(), self.size, batch_size // part.workers)

    def in_order(self, numbers: np.ndarray | None = None) -> tf.data.Dataset:
        """Every photo, or those with these rising numbers."""
        return pixel_batches(self.split.encoded(numbers), self.size, self.scoring_batch)

    def embeddings(self) -> np.ndarray:
        assert self.embed is not None
        return self.outputs(self.embed, "Embedding")

    def untuned(self, numbers: np.ndarray) -> Iterator[list[np.ndarray]]:
        assert self.pretrained is not None
        return (tf.nest.flatten(own) for own, _, _ in self.pretrained(self.in_order(numbers)))

    def outputs(self, forward: Forward, description: str) -> Any:
        """A model's outputs for every photo, with a progress bar."""
        batches = -(-len(self.split) // self.scoring_batch)
        return joined(meter(description, batches, "batches", iterable=forward(self.in_order())))


def joined(batches: Iterable[Batch]) -> Any:
    """What a Forward yields, as one array for each of the model's outputs."""
    outputs = (outputs for outputs, _, _ in batches)
    return tf.nest.map_structure(lambda *blocks: np.concatenate(blocks), *outputs)
