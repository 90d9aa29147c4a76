"""A model's layers as they were pretrained, whose outputs therefore never change."""

import copy
import hashlib
import json
import re
from collections.abc import Iterable, Sequence

import keras
import numpy as np
import tensorflow as tf

from train.engine import models
from train.engine.forward import Forward
from train.images import int8
from train.images.inputs import joined
from train.images.transformer import TokenDropout, odd_patches

# Raise it when the same weights and photo come to give other outputs.
_VERSION = 2
_LEAST_COSINE = 0.93


class Frozen:
    """From pixels to the trunk's output, and the embedding that the later blocks make of that."""

    def __init__(self, trunk: keras.Model, untuned: keras.Model) -> None:
        self._parts = trunk, untuned
        self.size, self.shape = trunk.input_shape[1], trunk.output_shape[1:]
        self.description = "Frozen blocks"
        self.width = untuned.output_shape[-1]
        # Forward widens half-precision values, so storing them in half precision loses nothing.
        self.dtype = np.dtype(tf.as_dtype(trunk.layers[-1].compute_dtype).as_numpy_dtype)
        self.forward = self._through(part.layers for part in self._parts)
        self._digest = _digest(self._parts)

    def in_int8(self, photos: tf.data.Dataset) -> Frozen | None:
        """A quicker copy, unless its outputs for these photos are off.

        A backbone's few huge activations can leave int8 no digits for all the others.
        """
        quick = copy.copy(self)
        quick.description += ", in int8"
        quick.dtype = np.dtype(tf.bfloat16.as_numpy_dtype)
        quick.forward = self._through(int8.quantized(part.layers) for part in self._parts)
        quick._digest = hashlib.sha256(self._digest + b"int8").digest()
        outputs = (joined(own.forward(photos)) for own in (self, quick))
        return quick if all(map(_agree, *outputs, strict=True)) else None

    def key(self, encoded: bytes) -> str:
        """Equal only where the outputs are."""
        return hashlib.sha256(self._digest + encoded).hexdigest()

    def _through(self, stages: Iterable[Sequence[keras.Layer]]) -> Forward:
        outputs = [keras.Input((self.size, self.size, 3))]
        for layers in stages:
            outputs.append(outputs[-1])
            for layer in layers:
                outputs[-1] = layer(outputs[-1])
        return Forward(keras.Model(outputs[0], outputs[1:]), tf.distribute.get_strategy())


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return bool(np.mean((first * second).sum(-1) / (lengths + 1e-12)) > _LEAST_COSINE)


def untuned_copy(tuned: keras.Model) -> keras.Model:
    """Call it before training. It gives the embedding by which labels are judged."""

    def clone(layer: keras.Layer) -> keras.Layer:
        is_dropout = isinstance(layer, TokenDropout)
        return (
            _Subject(dtype=layer.dtype_policy.name)
            if is_dropout
            else layer.from_config(layer.get_config())
        )

    untuned = keras.models.clone_model(tuned, clone_function=clone)
    untuned.set_weights(tuned.get_weights())
    return untuned


class _Subject(keras.Layer):
    """A quarter of the patches judges labels as well as all do, if it leaves out the backdrop."""

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        return odd_patches(tokens, 0.25)


def _digest(parts: Iterable[keras.Model]) -> bytes:
    digest = hashlib.sha256(f"{_VERSION} {tf.__version__}".encode())
    for part in parts:
        config = json.dumps(keras.saving.serialize_keras_object(part), default=repr)
        # Keras numbers its layers' names through a process.
        digest.update(re.sub(r'_\d+"', '"', config).encode())
        digest.update(repr([layer.dtype_policy.name for layer in models.layers(part)]).encode())
        for weight in part.get_weights():
            digest.update(np.ascontiguousarray(weight).data)
    return digest.digest()
