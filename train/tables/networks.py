"""The networks. Keras's own layers only, so that plain Keras loads them.

Each takes `encoding.scale`'s features. It gives [rows, outputs], or for an ensemble
[rows, members, outputs]: logits, or the target's standard score.
"""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from beam_jobs.common.errors import UserError
from beam_jobs.tables.schema import Schema
from train.runs.imports import import_own
from train.tables import encoding
from train.tables.encoding import Tensors
from train.tables.settings import TableSettings
from train.tables.target import Target

MAX_SHRINKAGE = 50
CATEGORY_START = 0.1


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a network is built from."""

    schema: Schema
    settings: TableSettings
    sample: Tensors  # The features of training rows.
    target: Target | None  # None for classes.
    policy: str = "float32"  # For the hidden layers, which do nearly all the arithmetic.


def output_size(schema: Schema) -> int:
    return len(schema.class_names) or 1


def build(plan: Plan, name: str = "network") -> keras.Model:
    features = encoding.placeholders(plan.sample)
    if plan.settings.model_builder:
        outputs = _own(features, plan.schema, plan.settings.model_builder)
    else:
        outputs = BY_NAME[plan.settings.model](features, plan)
    return keras.Model(features, outputs, name=name)


def linear(features: Tensors, plan: Plan) -> Any:
    size = output_size(plan.schema)
    terms = []
    if plain := _plain(features):
        terms.append(layers.Dense(size, kernel_initializer="zeros")(_joined(plain)))
    if "categories" in features:
        effects = _embed_categories(features, plan.schema, size, is_last_layer=True)
        terms.append(ops.sum(effects, axis=1))
    return sum(terms[1:], terms[0])


def mlp(features: Tensors, plan: Plan) -> Any:
    parts = _plain(features)
    if "categories" in features:
        parts.append(_embed_categories(features, plan.schema, plan.settings.embedding_size))
    return layers.Dense(output_size(plan.schema))(_hidden(_joined(parts), plan))


def tabm(features: Tensors, plan: Plan) -> Any:
    """TabM-mini (Gorishniy et al., arXiv 2410.24210).

    The members share one MLP. Each has only its own scales for the inputs, and its own head.
    """
    schema, members = plan.schema, plan.settings.members
    parts = [
        _embed_numbers(features[name], plan.sample[name], plan.settings)
        for name in ("numbers", "dates")
        if name in features
    ]
    if "missing" in features:
        parts.append(features["missing"])
    if "categories" in features:
        parts.append(_embed_categories(features, schema, plan.settings.embedding_size))
    row = _joined(parts)
    widths = [int(np.prod(part.shape[2:])) for part in parts for _ in range(part.shape[1])]

    adapter = layers.EinsumDense("bi,mi->bmi", (members, row.shape[1]), dtype=plan.policy)
    views = adapter(row)
    # One draw for all of a column's embedding, so that each member weighs the columns differently.
    draws = keras.random.normal((members, len(widths)))
    adapter.kernel.assign(np.repeat(draws, widths, axis=1))
    head = layers.EinsumDense(
        "bmi,mio->bmo", (members, output_size(schema)), bias_axes="o", kernel_initializer="zeros"
    )
    outputs = head(_hidden(views, plan))
    if plan.target:
        return plan.target.link(outputs)
    # Starting from the classes' shares, the first steps are not spent on learning how rare each is.
    logs = np.log(encoding.class_counts(schema) + 1.0)
    head.bias.assign(np.reshape(logs - logs.mean(), head.bias.shape))
    return outputs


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
    return [features[name] for name in ("numbers", "dates", "missing") if name in features]


def _joined(parts: list[Any]) -> Any:
    flat = [layers.Flatten()(part) if part.ndim > 2 else part for part in parts]
    return ops.concatenate(flat, axis=1) if len(flat) > 1 else flat[0]


def _hidden(values: Any, plan: Plan) -> Any:
    for width in plan.settings.widths:
        values = layers.Dense(width, "relu", dtype=plan.policy)(values)
        if plan.settings.dropout:
            values = layers.Dropout(plan.settings.dropout, dtype=plan.policy)(values)
    return values


def _embed_categories(
    features: Tensors, schema: Schema, size: int, is_last_layer: bool = False
) -> Any:
    """One table for all the columns."""
    sizes = encoding.category_sizes(schema)
    rows = max(1, *(sum(column.counts) for column in encoding.by_array(schema)["categories"]))
    # A large vocabulary would memorize rows. Under this penalty, a value earns its effect by count.
    shrinkage = 0 if is_last_layer else min(MAX_SHRINKAGE, sizes.sum() / 20) / rows
    table = layers.Embedding(
        int(sizes.sum()),
        size,
        embeddings_initializer="zeros",
        embeddings_regularizer=keras.regularizers.L2(float(shrinkage)),
    )
    embedded = table(encoding.in_one_table(features["categories"], schema))
    if not is_last_layer:
        # From all zeros, no gradient would pass a ReLU. Unseen values may never train, so get 0.
        start = np.array(keras.random.normal(table.embeddings.shape, stddev=CATEGORY_START))
        start[np.cumsum(sizes) - sizes] = 0
        table.embeddings.assign(start)
    return embedded


def _bends(values: np.ndarray, pieces: int) -> np.ndarray:
    """Quantiles in which no one value counts for more than a fifth of the rows.

    Plain quantiles of a column that is nearly all zero would leave few pieces for the rest.
    """
    distinct, counts = np.unique(values, return_counts=True)
    shares = np.cumsum(np.minimum(counts, len(values) / 5))
    return distinct[np.searchsorted(shares, np.linspace(0, shares[-1], pieces + 1))]


def _embed_numbers(numbers: Any, sample: np.ndarray, settings: TableSettings) -> Any:
    """A piecewise-linear curve for each column."""
    columns = numbers.shape[1]
    edges = np.array([_bends(values, settings.bins) for values in sample.T])
    gaps = np.diff(edges)
    # Tied quantiles make no piece. Not quite 0, since LiteRT fails on a product with all zeros.
    slopes = np.float32(np.where(gaps > 1e-6, 1 / np.maximum(gaps, 1e-6), 1e-20))

    numbers = ops.expand_dims(numbers, 2)
    pieces = ops.clip(ops.multiply(ops.subtract(numbers, edges[:, :-1]), slopes), 0.0, 1.0)
    # The number itself goes on past the training range, where the pieces are level.
    inputs = ops.concatenate([numbers, pieces - 0.5], axis=2)
    size = settings.embedding_size
    curves = layers.EinsumDense("bcp,cpe->bce", (columns, size), kernel_initializer="zeros")
    embedded = curves(inputs)
    # Each curve starts as a straight line.
    curves.kernel.assign(
        np.pad(
            keras.random.normal((columns, 1, size), stddev=size**-0.5),
            [(0, 0), (0, settings.bins), (0, 0)],
        )
    )
    return embedded
