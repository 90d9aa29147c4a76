"""The networks. Keras's own layers only, so that plain Keras loads them.

Each takes `encoding.scale`'s features. It gives [rows, outputs], or for an ensemble
[rows, members, outputs]: logits, or the target's standard score.
"""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from beam_jobs.common.errors import UserError
from beam_jobs.tables.schema import Column, Schema
from train.runs.imports import import_own
from train.tables import encoding
from train.tables.encoding import Tensors
from train.tables.settings import TableSettings

MAX_SHRINKAGE = 50


def output_size(schema: Schema) -> int:
    return len(schema.class_names) or 1


def build(like: Tensors, schema: Schema, settings: TableSettings, policy: str) -> keras.Model:
    """`policy` is for the hidden layers, which do nearly all the arithmetic."""
    features = encoding.placeholders(like)
    if settings.model_builder:
        outputs = _own(features, schema, settings.model_builder)
    else:
        outputs = BY_NAME[settings.model](features, schema, settings, policy)
    return keras.Model(features, outputs, name="network")


def linear(features: Tensors, schema: Schema, settings: TableSettings, policy: str) -> Any:
    size = output_size(schema)
    terms = []
    if plain := _plain(features):
        terms.append(layers.Dense(size, kernel_initializer="zeros")(_joined(plain)))
    if "categories" in features:
        terms.append(ops.sum(_embed_categories(features, schema, size, shrink=False), axis=1))
    return sum(terms[1:], terms[0])


def mlp(features: Tensors, schema: Schema, settings: TableSettings, policy: str) -> Any:
    parts = _plain(features)
    if "categories" in features:
        parts.append(_embed_categories(features, schema, settings.embedding_size))
    return layers.Dense(output_size(schema))(_hidden(_joined(parts), settings, policy))


def tabm(features: Tensors, schema: Schema, settings: TableSettings, policy: str) -> Any:
    """TabM-mini (Gorishniy et al., arXiv 2410.24210).

    The members share one MLP. Each has only its own scales for the inputs, and its own head.
    """
    size, members = settings.embedding_size, settings.members
    parts = []
    if "numbers" in features:
        parts.append(
            _embed_numbers(features["numbers"], encoding.by_array(schema)["numbers"], settings)
        )
    if "missing" in features:
        parts.append(features["missing"])
    if "categories" in features:
        parts.append(_embed_categories(features, schema, size))
    row = _joined(parts)
    widths = [int(np.prod(part.shape[2:])) for part in parts for _ in range(part.shape[1])]

    adapter = layers.EinsumDense("bi,mi->bmi", (members, row.shape[1]), dtype=policy)
    views = adapter(row)
    # One draw for all of a column's embedding, so that each member weighs the columns differently.
    draws = keras.random.normal((members, len(widths)))
    adapter.kernel.assign(np.repeat(draws, widths, axis=1))
    head = layers.EinsumDense(
        "bmi,mio->bmo", (members, output_size(schema)), bias_axes="o", kernel_initializer="zeros"
    )
    return head(_hidden(views, settings, policy))


BY_NAME = {"tabm": tabm, "mlp": mlp, "linear": linear}


def _own(features: Tensors, schema: Schema, path: str) -> Any:
    model = import_own(path, "model_builder")(schema)
    try:
        # Given more inputs than it has, a functional model would take the wrong ones.
        wanted = model.input if isinstance(getattr(model, "input", None), dict) else features
        outputs = model({name: features[name] for name in wanted})
    except (TypeError, ValueError, KeyError) as error:
        shapes = {name: value.shape for name, value in features.items()}
        raise UserError(f"The model from {path} must take the dict {shapes}.\n{error}") from error
    if getattr(outputs, "ndim", 0) not in (2, 3) or outputs.shape[-1] != output_size(schema):
        raise UserError(f"The model from {path} must give the shape [rows, {output_size(schema)}].")
    try:  # Better to learn it now than after training.
        keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(model))
    except (TypeError, ValueError, NotImplementedError) as error:
        raise UserError(
            f"The model from {path} could not be loaded once saved. Replace any Lambda layer, and "
            "mark your own layers with @keras.saving.register_keras_serializable()."
        ) from error
    return outputs


def _plain(features: Tensors) -> list[Any]:
    return [features[name] for name in ("numbers", "missing") if name in features]


def _joined(parts: list[Any]) -> Any:
    flat = [layers.Flatten()(part) if part.ndim > 2 else part for part in parts]
    return ops.concatenate(flat, axis=1) if len(flat) > 1 else flat[0]


def _hidden(values: Any, settings: TableSettings, policy: str) -> Any:
    for width in settings.widths:
        values = layers.Dense(width, "relu", dtype=policy)(values)
        if settings.dropout:
            values = layers.Dropout(settings.dropout, dtype=policy)(values)
    return values


def _embed_categories(features: Tensors, schema: Schema, size: int, shrink: bool = True) -> Any:
    """One table for all the columns. It starts at 0, where an index that never trains stays."""
    columns = encoding.by_array(schema)["categories"]
    sizes = [1 + len(encoding.known_values(column)) for column in columns]
    # A large vocabulary would memorize rows. Under this penalty, a value earns its effect by count.
    rows = max(1, *(sum(column.counts) for column in columns))
    penalty = keras.regularizers.L2(shrink * min(MAX_SHRINKAGE, sum(sizes) / 20) / rows)
    starts = np.int32(np.cumsum(sizes) - sizes)
    table = layers.Embedding(
        sum(sizes), size, embeddings_initializer="zeros", embeddings_regularizer=penalty
    )
    # Keras would turn an addition into BiasAdd, which LiteRT lacks for integers.
    return table(ops.subtract(features["categories"], -starts))


def _embed_numbers(numbers: Any, columns: list[Column], settings: TableSettings) -> Any:
    """A piecewise-linear curve for each column, with a bend at each of its quantiles."""
    shares = np.linspace(0, 1, settings.bins + 1)
    raw = [np.quantile(c.quantiles or [0], shares) - encoding.origin(c) for c in columns]
    edges = np.array(encoding.scaled(np.array(raw, np.float32).T, columns)).T
    gaps = np.diff(edges)
    slopes = np.float32((gaps > 1e-6) / np.maximum(gaps, 1e-6))  # Tied quantiles make no piece.

    numbers = ops.expand_dims(numbers, 2)
    pieces = ops.clip(ops.multiply(ops.subtract(numbers, edges[:, :-1]), slopes), 0.0, 1.0)
    # The number itself goes on past the training range, where the pieces are level.
    inputs = ops.concatenate([numbers, pieces - 0.5], axis=2)
    size = settings.embedding_size
    curves = layers.EinsumDense("bcp,cpe->bce", (len(columns), size), kernel_initializer="zeros")
    embedded = curves(inputs)
    # Each curve starts as a straight line.
    curves.kernel.assign(
        np.pad(
            keras.random.normal((len(columns), 1, size), stddev=size**-0.5),
            [(0, 0), (0, settings.bins), (0, 0)],
        )
    )
    return embedded
