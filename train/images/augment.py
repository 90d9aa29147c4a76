"""Random changes that keep a pose a pose. A layer, so it runs on the device, and under XLA."""

import math
from typing import Any

import keras
import tensorflow as tf

ZOOM = (0.85, 1.5)  # How much of the photo is in view. Above 1, its edges are drawn out.
STRETCH = 1.25
SHIFT = 0.08
TURN_DEGREES = 10
COLOUR = 0.25


class Augment(keras.Layer):
    """Zooms, shifts, turns a little, changes colours and, if `flip`, mirrors left and right."""

    def __init__(self, flip: bool, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.flip = flip
        self.seeds = keras.random.SeedGenerator(0)

    def call(self, pixels: tf.Tensor, training: bool = False) -> tf.Tensor:
        pixels = tf.cast(pixels, tf.float32)
        if not training:
            return pixels
        draws = keras.random.uniform((9, tf.shape(pixels)[0], 1, 1), -1, 1, seed=self.seeds)
        zoom, stretch, turn, across, down, side, *colour = tf.unstack(draws, 9)
        zoom = ZOOM[0] * (ZOOM[1] / ZOOM[0]) ** ((zoom + 1) / 2)
        stretch = STRETCH ** (stretch / 2)
        turn *= math.radians(TURN_DEGREES)
        size = pixels.shape[1]
        places = (tf.range(size, dtype=tf.float32) + 0.5) / size - 0.5
        x, y = places[None, :] * zoom * stretch, places[:, None] * zoom / stretch
        if self.flip:
            x *= tf.where(side < 0, -1.0, 1.0)
        pixels = _sample(
            pixels,
            x * tf.cos(turn) - y * tf.sin(turn) + across * SHIFT * zoom,
            x * tf.sin(turn) + y * tf.cos(turn) + down * SHIFT * zoom,
        )

        brightness, contrast, saturation = (1 + COLOUR * draw[..., None] for draw in colour)
        grey = tf.reduce_mean(pixels, -1, keepdims=True)
        mean = tf.reduce_mean(grey, (1, 2), keepdims=True)
        pixels = mean + (grey - mean + (pixels - grey) * saturation) * contrast
        return tf.clip_by_value(pixels * brightness, 0, 255)


def _sample(pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Bilinear, at places from -0.5 to 0.5. TensorFlow's own warp has no XLA kernel."""
    size = pixels.shape[1]
    x, y = (tf.clip_by_value((place + 0.5) * size - 0.5, 0, size - 1) for place in (x, y))
    left, top = (tf.minimum(tf.floor(place), size - 2) for place in (x, y))
    first_rows = size * tf.range(tf.shape(pixels)[0])[:, None, None]
    corner = (first_rows + tf.cast(top, tf.int32)) * size + tf.cast(left, tf.int32)
    flat = tf.reshape(pixels, (-1, 3))
    a, b, c, d = (tf.gather(flat, corner + offset) for offset in (0, 1, size, size + 1))
    across, down = (x - left)[..., None], (y - top)[..., None]
    upper = a + (b - a) * across
    return upper + (c + (d - c) * across - upper) * down
