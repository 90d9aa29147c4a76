"""DINOv2 and ViT in few, large operations, which oneDNN and XLA fuse."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

PACKAGE = "yoga_pose"
EPSILON = 1e-6
FAVOUR = 0.7  # The oddest patch's lead in a draw from 0 to 1.


def normalize(tokens: tf.Tensor) -> tf.Tensor:
    """Layer normalization without its gain and bias."""
    # Squares overflow float16. bfloat16 has the range, and widening would cost time.
    wide = tf.cast(tokens, tf.float32) if tokens.dtype == tf.float16 else tokens
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    spread = tf.reduce_mean(centred * centred, -1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(spread + EPSILON), tokens.dtype)


class Operations[Tokens](Protocol):
    """What a block is made of. TensorFlow has them below, and ONNX Runtime in int8.py."""

    def normalize(self, name: str, values: Tokens) -> Tokens: ...
    def dense(self, name: str, values: Tokens) -> Tokens: ...
    def attend(self, query: Tokens, key: Tokens, value: Tokens) -> Tokens: ...
    def gelu(self, values: Tokens) -> Tokens: ...
    def add(self, first: Tokens, second: Tokens) -> Tokens: ...
    def summarize(self, tokens: Tokens) -> Tokens:
        """Two tokens: the class token, and the mean of the others."""


def run_block[Tokens](ops: Operations[Tokens], tokens: Tokens, last: bool) -> Tokens:
    context = asking = ops.normalize("attention", tokens)
    if last:
        tokens = ops.summarize(tokens)
        asking = ops.normalize("attention", tokens)
    query = ops.dense("query", asking)
    attended = ops.attend(query, ops.dense("key", context), ops.dense("value", context))
    tokens = ops.add(tokens, ops.dense("mix", attended))
    hidden = ops.gelu(ops.dense("up", ops.normalize("mlp", tokens)))
    return ops.add(tokens, ops.dense("down", hidden))


def folded(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A block's weights, with its gains, shifts and scales multiplied into the kernels."""
    own = dict(weights)
    for norm, names in (("attention", ("query", "key", "value")), ("mlp", ("up",))):
        if f"{norm}_gain" in own:
            gain, shift = own.pop(f"{norm}_gain"), own.pop(f"{norm}_shift")
            for name in names:
                if f"{name}_bias" in own:
                    own[f"{name}_bias"] = own[f"{name}_bias"] + shift @ own[name]
                own[name] = own[name] * gain[:, None]
    for name in ("mix", "down"):
        if (scale := own.pop(f"{name}_scale", None)) is not None:
            own[name], own[f"{name}_bias"] = own[name] * scale, own[f"{name}_bias"] * scale
    return own


@dataclasses.dataclass(frozen=True)
class _TensorFlow:
    """Tokens are the rows of one matrix, so that oneDNN fuses each product with what follows."""

    weight: Callable[[str], tf.Tensor]
    names: frozenset[str]
    heads: int
    count: int  # Of the tokens of a photo.
    asking: int  # Of those that are worked out.

    def normalize(self, name: str, values: tf.Tensor) -> tf.Tensor:
        if f"{name}_gain" not in self.names:
            return normalize(values)
        return normalize(values) * self.weight(f"{name}_gain") + self.weight(f"{name}_shift")

    def dense(self, name: str, values: tf.Tensor) -> tf.Tensor:
        values @= self.weight(name)
        if f"{name}_bias" in self.names:
            values = tf.nn.bias_add(values, self.weight(f"{name}_bias"))
        return values * self.weight(f"{name}_scale") if f"{name}_scale" in self.names else values

    def attend(self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
        width = query.shape[-1]

        def by_head(values: tf.Tensor, count: int) -> tf.Tensor:
            shape = (-1, count, self.heads, width // self.heads)
            return tf.transpose(tf.reshape(values, shape), (0, 2, 1, 3))

        scores = tf.matmul(by_head(query, self.asking), by_head(key, self.count), transpose_b=True)
        shares = tf.nn.softmax(scores * (width // self.heads) ** -0.5)
        attended = tf.transpose(shares @ by_head(value, self.count), (0, 2, 1, 3))
        return tf.reshape(attended, (-1, width))

    def gelu(self, values: tf.Tensor) -> tf.Tensor:
        """Spelled as oneDNN recognizes it. tf.nn.gelu uses erfc, which ONNX lacks."""
        return 0.5 * values * (1.0 + tf.math.erf(values / tf.cast(2**0.5, values.dtype)))

    def add(self, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        return first + second

    def summarize(self, tokens: tf.Tensor) -> tf.Tensor:
        width = tokens.shape[-1]
        tokens = tf.reshape(tokens, (-1, self.count, width))
        both = tf.stack([tokens[:, 0], tf.reduce_mean(tokens[:, 1:], 1)], 1)
        return tf.reshape(both, (-1, width))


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
        _, count, width = tokens.shape
        asking = 2 if self.last else count
        ops = _TensorFlow(self._weight, frozenset(self.own), self.heads, count, asking)
        rows = run_block(ops, tf.reshape(tokens, (-1, width)), self.last)
        return tf.reshape(rows, (-1, asking, width))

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
    """In training, keeps the class token and a random `share` of the others, which saves time.

    A patch that is unlike the photo's average is likelier to be kept, since it is rarely backdrop.
    """

    def __init__(self, share: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.share = share
        self.seeds = keras.random.SeedGenerator(0)

    def call(self, tokens: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or self.share == 1:
            return tokens
        luck = keras.random.uniform((tf.shape(tokens)[0], tokens.shape[1] - 1), seed=self.seeds)
        return odd_patches(tokens, self.share, luck / FAVOUR)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


def odd_patches(tokens: tf.Tensor, share: float, luck: tf.Tensor | float = 0.0) -> tf.Tensor:
    """The class token, and the `share` of the others whose oddness plus `luck` is highest."""
    count = max(1, round(share * (tokens.shape[1] - 1)))
    kept = 1 + tf.math.top_k(_oddness(tokens[:, 1:]) + luck, count).indices
    return tf.gather(tokens, tf.pad(kept, [(0, 0), (1, 0)]), batch_dims=1)


def _oddness(patches: tf.Tensor) -> tf.Tensor:
    """Each patch's rank, from 0 to 1, by its angle to the mean of its photo's patches."""
    patches = tf.stop_gradient(tf.cast(patches, tf.float32))
    shrink = tf.math.rsqrt(tf.reduce_sum(patches * patches, -1) + EPSILON)
    usual = tf.linalg.matvec(patches, (shrink[:, None] @ patches)[:, 0]) * shrink
    return tf.reduce_mean(tf.cast(usual[:, :, None] < usual[:, None, :], tf.float32), -1)
