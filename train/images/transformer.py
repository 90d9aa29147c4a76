"""DINOv2 and ViT in few, large operations, which oneDNN and XLA fuse."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

PACKAGE = "yoga_pose"
EPSILON = 1e-6


def normalize(tokens: tf.Tensor) -> tf.Tensor:
    """Layer normalization without its gain and bias."""
    # Squares overflow float16. bfloat16 has the range, and widening would cost time.
    wide = tf.cast(tokens, tf.float32) if tokens.dtype == tf.float16 else tokens
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    spread = tf.reduce_mean(centred * centred, -1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(spread + EPSILON), tokens.dtype)


def _gelu(values: tf.Tensor) -> tf.Tensor:
    """Spelled as oneDNN recognizes it. tf.nn.gelu uses erfc, which ONNX lacks."""
    return 0.5 * values * (1.0 + tf.math.erf(values / tf.cast(2**0.5, values.dtype)))


class _Ported(keras.Layer):
    """A layer whose weights are given by name and shape, so that its config says it all."""

    def __init__(self, shapes: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.own = {
            name: self.add_weight(shape, "zeros", name=name) for name, shape in shapes.items()
        }

    @classmethod
    def holding(cls, values: dict[str, np.ndarray], **config: Any) -> Any:
        layer = cls(shapes={name: value.shape for name, value in values.items()}, **config)
        for name, value in values.items():
            layer.own[name].assign(value)
        return layer

    def _weight(self, name: str) -> tf.Tensor:
        return tf.convert_to_tensor(self.own[name].value)


@keras.saving.register_keras_serializable(PACKAGE)
class Patches(_Ported):
    """Normalized pixels to tokens: the class token, any registers, then a token for each patch."""

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        kernel, positions = self._weight("kernel"), self._weight("positions")
        patch, grid = kernel.shape[0], pixels.shape[1] // kernel.shape[0]
        rows = tf.reshape(pixels, (-1, grid, patch, grid, patch * 3))
        patches = tf.reshape(tf.transpose(rows, (0, 1, 3, 2, 4)), (-1, patch * patch * 3))
        tokens = patches @ tf.reshape(kernel, (patch * patch * 3, -1))
        tokens = tf.reshape(tokens, (-1, *positions.shape)) + positions
        first = tf.tile(self._weight("first")[None], (tf.shape(tokens)[0], 1, 1))
        return tf.concat([first, tokens], 1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        count, width = self.own["positions"].shape
        return shape[0], self.own["first"].shape[0] + count, width


@keras.saving.register_keras_serializable(PACKAGE)
class Block(_Ported):
    """Attention, then a two-layer perceptron. A frozen block has its gains folded into kernels.

    The `last` block works out only two tokens, which saves four fifths of its cost: the class
    token, and one that starts as the mean of the others.
    """

    def __init__(self, shapes: dict[str, Any], heads: int, last: bool, **kwargs: Any) -> None:
        super().__init__(shapes, **kwargs)
        self.heads, self.last = heads, last

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        width = tokens.shape[-1]

        def norm(name: str, values: tf.Tensor) -> tf.Tensor:
            if f"{name}_gain" not in self.own:
                return normalize(values)
            return normalize(values) * self._weight(f"{name}_gain") + self._weight(f"{name}_shift")

        def heads(name: str, values: tf.Tensor) -> tf.Tensor:
            shape = (-1, values.shape[1], self.heads, width // self.heads)
            return tf.transpose(tf.reshape(self._dense(name, values), shape), (0, 2, 1, 3))

        context = asking = norm("attention", tokens)
        if self.last:
            tokens = tf.stack([tokens[:, 0], tf.reduce_mean(tokens[:, 1:], 1)], 1)
            asking = norm("attention", tokens)
        scores = tf.matmul(heads("query", asking), heads("key", context), transpose_b=True)
        attended = tf.nn.softmax(scores * (width // self.heads) ** -0.5) @ heads("value", context)
        flat = tf.reshape(tokens, (-1, width))
        flat += self._dense("mix", tf.transpose(attended, (0, 2, 1, 3)))
        flat += self._dense("down", _gelu(self._dense("up", norm("mlp", flat))))
        return tf.reshape(flat, (-1, tokens.shape[1], width))

    def _dense(self, name: str, values: tf.Tensor) -> tf.Tensor:
        """Gives a row for each token, whatever the shape of `values`."""
        kernel = self._weight(name)
        values = tf.reshape(values, (-1, kernel.shape[0])) @ kernel
        if f"{name}_bias" in self.own:
            values = tf.nn.bias_add(values, self._weight(f"{name}_bias"))
        return values * self._weight(f"{name}_scale") if f"{name}_scale" in self.own else values

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], 2, shape[2]) if self.last else shape


@keras.saving.register_keras_serializable(PACKAGE)
class Pool(_Ported):
    """The last block's two tokens side by side, after the backbone's last normalization."""

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        pooled = normalize(tokens) * self._weight("gain") + self._weight("shift")
        return tf.reshape(pooled, (-1, 2 * tokens.shape[-1]))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], 2 * shape[-1]


@keras.saving.register_keras_serializable(PACKAGE)
class TokenDropout(keras.Layer):
    """In training, keeps the class token and a random `share` of the others, which saves time."""

    def __init__(self, share: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.share = share
        self.seeds = keras.random.SeedGenerator(0)

    def call(self, tokens: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or self.share == 1:
            return tokens
        others = tokens.shape[1] - 1
        luck = keras.random.uniform((tf.shape(tokens)[0], others), seed=self.seeds)
        kept = 1 + tf.math.top_k(luck, max(1, round(self.share * others))).indices
        return tf.gather(tokens, tf.pad(kept, [(0, 0), (1, 0)]), batch_dims=1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape
