"""Encoded photos to uint8 batches. Training, scoring, prediction and export all use `fit`."""

import tensorflow as tf

from train.engine import Part, shards
from train.engine.feed import untraced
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


def training_batches(
    split: Split, part: Part, *, size: int, batch_size: int, seed: int
) -> tf.data.Dataset:
    blocks = shards.read_epoch(
        split.shards.__getitem__,
        split.counts,
        part,
        batch_size=batch_size,
        seed=seed,
        shuffle_buffer=SHUFFLE_BUFFER,
        readers=tf.data.AUTOTUNE,
    )
    examples = blocks.map(untraced(lambda records, real: (*split.parse(records), real))).unbatch()
    return pixel_batches(examples, size, batch_size // part.workers)
