"""Transformer blocks in eight-bit integers, in ONNX Runtime, which a CPU multiplies fastest."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper
from scipy import fft

from beam_jobs.common.threads import cores, ordered_map
from train.engine import devices
from train.images import transformer
from train.images.transformer import Block
from train.runs.onnx_runtime import open_session

# Without VNNI, an x86 CPU adds pairs of products in 16 bits, which larger weights would overflow.
_LARGEST_WEIGHT = 63
_FUSED = "com.microsoft"
_WRITE_TOKENS = ("mix", "down")  # The other kernels read them.


def gains(part: keras.Model) -> bool:
    """Whether this part of a model runs faster in int8, here."""
    has_blocks = any(isinstance(layer, Block) for layer in part.layers)
    return has_blocks and not devices.has_gpu()


def quantized(layers: Sequence[keras.Layer]) -> list[keras.Layer]:
    """The layers, with a copy in int8 for each run of blocks. They cannot train or be saved."""
    result: list[keras.Layer] = []
    for are_blocks, run in itertools.groupby(layers, lambda layer: isinstance(layer, Block)):
        own = list(run)
        result += [Int8Blocks(own)] if are_blocks else own
    return result


def quantized_model(model: keras.Model) -> keras.Model | None:
    """A stored model with its blocks in int8, or None if that gains nothing."""
    parts = [part for part in model.layers if part.name in ("trunk", "tuned") and gains(part)]

    def replace(layer: keras.Layer) -> keras.Layer:
        return keras.Sequential(quantized(layer.layers)) if layer in parts else layer

    return keras.models.clone_model(model, clone_function=replace) if parts else None


class Int8Blocks(keras.Layer):
    def __init__(self, blocks: Sequence[Block]) -> None:
        super().__init__(dtype="float32")
        self._is_last = blocks[-1].last
        self._session = open_session(_convert(blocks), threads=1)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        outputs = tf.numpy_function(self._run, [tokens], tf.float32, stateful=False)
        return tf.ensure_shape(outputs, self.compute_output_shape(tokens.shape))

    def _run(self, tokens: np.ndarray) -> np.ndarray:
        """A photo at a time. Its tokens then fit a core's cache, and no other sets their scale."""

        def one(photo: np.ndarray) -> np.ndarray:
            return self._session.run(None, {"tokens": photo[None]})[0]

        return np.concatenate(list(ordered_map(one, tokens, cores())))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], 2, shape[2]) if self._is_last else shape


def _convert(blocks: Sequence[Block]) -> bytes:
    width = blocks[0].own["query"].shape[0]
    graph, turn = _Graph(), _rotation(width)
    tokens = graph.apply("MatMul", "tokens", turn)
    for block in blocks:
        weights = transformer.folded({name: value.numpy() for name, value in block.own.items()})
        ops = _Onnx(graph, _rotated(weights, turn), block.heads)
        tokens = transformer.run_block(ops, tokens, block.last)
    return graph.serialized(graph.apply("MatMul", tokens, turn.T), [1, "count", width])


def _rotation(width: int) -> np.ndarray:
    """Spreads the few large features over all, so that rounding costs the small ones less.

    It keeps each token's mean and length, so normalization is the same before and after.
    """
    signs = np.r_[1, np.random.default_rng(0).choice([-1, 1], width - 1)]
    return fft.idct(signs * fft.dct(np.eye(width), norm="ortho"), norm="ortho").astype("float32")


def _rotated(weights: Mapping[str, np.ndarray], turn: np.ndarray) -> dict[str, np.ndarray]:
    """Weights that do to rotated tokens what these do to plain ones."""
    return {
        name: value @ turn
        if name.startswith(_WRITE_TOKENS)
        else turn.T @ value
        if value.ndim == 2
        else value
        for name, value in weights.items()
    }


class _Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def apply(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        self._nodes.append(helper.make_node(kind, names, [f"n{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def _constant(self, value: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(value, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def serialized(self, output: str, input_shape: list[Any]) -> bytes:
        inputs = [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, input_shape)]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "blocks", inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()


class _Onnx:
    """The operations of a block with folded weights. Tokens are the names of nodes' outputs."""

    def __init__(self, graph: _Graph, weights: Mapping[str, np.ndarray], heads: int) -> None:
        self._apply, self._weights, self._heads = graph.apply, weights, heads

    def normalize(self, name: str, values: str) -> str:
        gain = np.ones(len(self._weights["query"]), "float32")
        return self._apply("LayerNormalization", values, gain, epsilon=transformer.EPSILON)

    def dense(self, name: str, values: str) -> str:
        kernel, bias = self._weights[name], self._weights.get(f"{name}_bias", "")
        if name != "down":
            return self._product(values, kernel, bias)
        # In DINOv2-base a few tokens are huge here, and one scale would round the others to zero.
        largest = self._apply("ReduceMax", values, np.array([-1]))
        scales = self._apply("Max", largest, np.array(1, "float32"))
        scaled = self._apply("Mul", values, self._apply("Reciprocal", scales))
        return self._apply("Add", self._apply("Mul", self._product(scaled, kernel), scales), bias)

    def _product(self, values: str, kernel: np.ndarray, bias: np.ndarray | str = "") -> str:
        steps = np.abs(kernel).max(0) / _LARGEST_WEIGHT + 1e-20
        whole = np.rint(kernel / steps).astype("int8")
        return self._apply("DynamicQuantizeMatMul", values, whole, steps, "", bias, domain=_FUSED)

    def attend(self, query: str, key: str, value: str) -> str:
        inputs = query, key, value
        return self._apply("MultiHeadAttention", *inputs, num_heads=self._heads, domain=_FUSED)

    def gelu(self, values: str) -> str:
        return self._apply("Gelu", values, domain=_FUSED)

    def add(self, first: str, second: str) -> str:
        return self._apply("Add", first, second)

    def summarize(self, tokens: str) -> str:
        start, second, end = np.array([[0], [1], [2**31]])
        along_tokens = np.array([1])
        first = self._apply("Slice", tokens, start, second, along_tokens)
        others = self._apply("Slice", tokens, second, end, along_tokens)
        return self._apply("Concat", first, self._apply("ReduceMean", others, along_tokens), axis=1)
