"""What ingest does to a photo file, in TensorFlow's own operations, for a SavedModel."""

import tensorflow as tf

from beam_jobs.images.decode import DEPTHS, QUALITY
from train.images import inputs

_EXIF_SEARCH_BYTES = 8192
# The directory entry of one short number with the orientation's tag, in either byte order.
_ENTRIES = [[1, 18, 0, 3, 0, 0, 0, 1], [18, 1, 3, 0, 1, 0, 0, 0]]


def prepare(encoded: tf.Tensor, max_side: int, size: int, bits: int = 8) -> tf.Tensor:
    """A JPEG, PNG or WebP file's bytes to the model's pixels."""
    photo = tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.cast(inputs.decode(encoded), tf.float32),
        lambda: _on_white(tf.cast(_with_alpha(encoded, bits), tf.float32)),
    )
    photo = _upright(photo, _orientation(encoded))
    sides = tf.cast(tf.shape(photo)[:2], tf.float32)
    shrunk = tf.maximum(tf.round(sides * tf.minimum(1.0, max_side / tf.reduce_max(sides))), 1)
    photo = tf.image.resize(photo, tf.cast(shrunk, tf.int32), antialias=True)
    # The model has only ever seen photos that were stored this way.
    stored = tf.io.encode_jpeg(tf.saturate_cast(photo + 0.5, tf.uint8), quality=QUALITY)
    return inputs.fit(inputs.decode(stored), size)


def _is_webp(encoded: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(encoded, 0, 4) == b"RIFF"


def _with_alpha(encoded: tf.Tensor, bits: int) -> tf.Tensor:
    def webp() -> tf.Tensor:
        # This decoder cannot add an alpha channel itself.
        photo = tf.io.decode_webp(encoded)[0]
        return tf.pad(photo, [(0, 0), (0, 0), (0, 4 - tf.shape(photo)[2])], constant_values=255)

    def png() -> tf.Tensor:
        kind = tf.strings.substr(encoded, 24, 2)  # The bit depth and the colour type.
        is_deep = tf.reduce_any(kind == [b"\x10\x00", b"\x10\x02"])
        return tf.cond(
            is_deep, lambda: _scaled(encoded, bits), lambda: tf.io.decode_png(encoded, 4)
        )

    return tf.cond(_is_webp(encoded), webp, png)


def _scaled(png: tf.Tensor, bits: int) -> tf.Tensor:
    """A 16-bit grey or RGB file, which uses `bits` of them, or more if its values need more."""
    values = tf.cast(tf.io.decode_png(png, 4, tf.uint16), tf.int32)
    ranges = tf.constant([1 << depth for depth in DEPTHS if depth >= bits])
    full = tf.reduce_min(ranges[ranges > tf.reduce_max(values[..., :3])])
    return tf.cast(values * 256 // tf.stack([full, full, full, 1 << 16]), tf.uint8)


def _on_white(photo: tf.Tensor) -> tf.Tensor:
    return 255 + (photo[..., :3] - 255) * photo[..., 3:] / 255


def _orientation(encoded: tf.Tensor) -> tf.Tensor:
    """The EXIF orientation, or 0. TensorFlow's decoders ignore it, and phones rely on it."""
    # A WebP has it after the pixels, in a chunk of its own, and the other formats before them.
    chunk = tf.strings.split(encoded, b"EXIF", maxsplit=1)[-1]
    exif = tf.where(_is_webp(encoded), chunk, encoded)
    head = tf.io.decode_raw(exif, tf.uint8, fixed_length=_EXIF_SEARCH_BYTES)
    windows = tf.signal.frame(tf.cast(head, tf.int32), 10, 1)
    found = tf.reduce_any(tf.reduce_all(windows[:, None, :8] == _ENTRIES, -1), -1)
    values = tf.reduce_sum(tf.boolean_mask(windows, found)[:1, 8:])
    return tf.where(values <= 8, values, 0)


def _upright(photo: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    photo = tf.cond(orientation >= 5, lambda: tf.transpose(photo, (1, 0, 2)), lambda: photo)
    flipped = [orientation == values for values in ([3, 4, 7, 8], [2, 3, 6, 7])]
    axes = tf.where(tf.reduce_any(flipped, 1))[:, 0]
    return tf.ensure_shape(tf.reverse(photo, axes), (None, None, 3))
