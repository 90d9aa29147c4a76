"""One way to treat Keras models and plain tf.Modules."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

type Model = keras.Layer | tf.Module
PerExample = Callable[[Any, Any], tf.Tensor]


def call(model: Model, inputs: Any, training: bool) -> Any:
    if isinstance(model, keras.Layer) or "training" in inspect.signature(model).parameters:
        outputs = model(inputs, training=training)
    else:
        outputs = model(inputs)
    # Losses and metrics need more digits than half precision has.
    return tf.nest.map_structure(
        lambda value: tf.cast(value, tf.float32) if value.dtype.size == 2 else value, outputs
    )


def per_example(function: PerExample, labels: Any, outputs: Any) -> tf.Tensor:
    """One value an example."""
    if isinstance(function, keras.losses.Loss):
        function = function.call  # The object itself would average, and divide by the replicas.
    rows = tf.nest.flatten(outputs)[0]
    if tf.is_tensor(labels) and rows.shape[1:] == [1] and labels.shape.rank == 1:
        labels = labels[:, None]  # Else [n] against [n, 1] would broadcast to [n, n].
    values = tf.cast(function(labels, outputs), tf.float32)
    if values.shape.rank == 0:
        raise ValueError(f"{function!r} must give one value an example, not one for the batch.")
    return tf.reduce_mean(values, range(1, values.shape.rank))


def layers(model: Model) -> list[keras.Layer]:
    """Every layer at any depth, the model included, found through their attributes."""
    found: dict[int, Model] = {}
    pending: list[Any] = [model]
    while pending:
        item = pending.pop()
        if (item is model or isinstance(item, keras.Layer)) and id(item) not in found:
            found[id(item)] = item
            pending += reversed(vars(item).values())
        elif isinstance(item, list | tuple | dict):
            pending += reversed(list(item.values() if isinstance(item, dict) else item))
    return [item for item in found.values() if isinstance(item, keras.Layer)]


def precision(model: Model) -> str:
    """The narrowest dtype policy of any layer."""
    names = {layer.dtype_policy.name for layer in layers(model)}
    return min(names - {"float32", "float64"}, default="float32")


def refresh_statistics(model: Model) -> None:
    """A Normalization layer computes with copies of its variables, which assigning leaves stale."""
    for layer in layers(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def seed_states(model: Model) -> list[Any]:
    """The variables from which Dropout and Keras's other random layers draw."""
    return [variable for variable in model.variables if variable.name == "seed_generator_state"]


def weights(model: Model) -> list[Any]:
    return list(model.weights if isinstance(model, keras.Layer) else model.variables)


def read(variables: Sequence[Any]) -> list[np.ndarray]:
    return [np.array(variable.numpy()) for variable in variables]


def write(variables: Sequence[Any], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
