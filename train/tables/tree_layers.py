"""Grown trees in Keras's own layers, so that prediction and the exports need no LightGBM."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops

from train.tables.trees import Forest

_LARGEST = 1e38


def as_layers(forest: Forest, numbers: Any | None, categories: Any | None) -> Any:
    """What calling `forest` gives. All trees descend together, a level at a time."""
    parts = [] if numbers is None else [numbers]
    if categories is not None:
        effects = keras.layers.Flatten(dtype="int64")(_table(forest.effects)(categories))
        parts.append(ops.cast(effects, "float32"))
    inputs = ops.concatenate(parts, axis=1)
    nodes = _Nodes.of(forest.booster.model_to_string(forest.rounds))
    tests, test_of = np.unique(nodes.tests, axis=0, return_inverse=True)
    columns, signs, limits = tests.T
    values = ops.multiply(ops.take(inputs, np.int32(columns), axis=1), np.float32(signs))
    passed = ops.cast(ops.greater(values, np.float32(limits)), "int32")

    first_child, test = _table(nodes.first_child[:, None]), _table(test_of.reshape(-1, 1))
    at_roots = ops.take(passed, np.int32(test_of.ravel()[nodes.roots]), axis=1)
    # Keras would turn an addition into BiasAdd, which LiteRT lacks for integers.
    node = ops.subtract(at_roots, -np.int32(nodes.first_child[nodes.roots]))
    for _ in range(nodes.depth - 1):
        step = ops.take_along_axis(passed, ops.squeeze(test(node), 2), axis=1)
        node = ops.cast(ops.squeeze(first_child(node), 2), "int32") + step
    # As whole numbers, which a quantized export leaves exact.
    unit = float(np.abs(nodes.values).max() or 1) / 2**23
    leaves = _table(np.round(nodes.values[:, None] / unit))(node)
    outputs = forest.booster.num_model_per_iteration()
    by_output = ops.reshape(leaves, (-1, len(nodes.roots) // outputs, outputs))
    return ops.sum(ops.cast(by_output, "float32"), axis=1) * unit


def _table(whole_numbers: np.ndarray) -> keras.Layer:
    # Not int32, whose variables TensorFlow keeps off the GPU.
    table = keras.layers.Embedding(
        *whole_numbers.shape, embeddings_initializer="zeros", dtype="int64", trainable=False
    )
    table.build()
    table.set_weights([whole_numbers.astype(np.int64)])
    return table


@dataclasses.dataclass(frozen=True)
class _Nodes:
    """Every tree in flat arrays. A row goes to `first_child`, or the next if it passes the test.

    A test (column, sign, limit) is `sign * value > limit`, which a missing value fails.
    A leaf is its own first child, and nothing passes its test.
    """

    roots: np.ndarray
    first_child: np.ndarray
    tests: np.ndarray
    values: np.ndarray
    depth: int

    @classmethod
    def of(cls, model: str) -> _Nodes:
        """From LightGBM's text format."""
        blocks = model.partition("end of trees")[0].split("\nTree=")[1:]
        trees = [_tree(dict(line.split("=") for line in b.split("\n")[1:] if line)) for b in blocks]
        sizes = np.array([len(children) for children, _, _ in trees])
        roots = np.cumsum(sizes) - sizes
        children, tests, values = map(np.concatenate, zip(*trees, strict=True))
        children += roots.repeat(sizes)
        depth, level = 0, roots
        while len(level := children[level[children[level] != level]]):
            depth, level = depth + 1, np.concatenate([level, level + 1])
        return cls(roots, children, tests, values, depth)


def _tree(fields: dict[str, str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The root is node 0, and the children of LightGBM's split i are nodes 2i + 1 and 2i + 2."""

    def field(name: str, dtype: type = int) -> np.ndarray:
        return np.array(fields[name].split(), dtype)

    leaf_values, left, right = field("leaf_value", float), field("left_child"), field("right_child")
    if not len(left):
        return np.array([0]), np.array([[0, 0.0, 0.0]]), leaf_values
    # LightGBM numbers leaves from -1 down, so they index these arrays from the end.
    counts = np.concatenate([field("internal_count"), field("leaf_count")[::-1]])
    kinds = field("decision_type")
    # Where training had no missing value, one goes the way that most rows went.
    missing_left = np.where(kinds >> 2, kinds & 2 > 0, counts[left] >= counts[right])

    exact = field("threshold", float).clip(-_LARGEST, _LARGEST)
    limit = exact.astype(np.float32)
    limit = np.where(limit > exact, np.nextafter(limit, -np.inf), limit)
    signs = np.where(missing_left, 1, -1)
    limits = np.where(missing_left, limit, -np.nextafter(limit, np.inf))
    splits = np.column_stack([field("split_feature"), signs, limits])

    pairs = np.where(missing_left, [left, right], [right, left])
    own = np.concatenate([[0], pairs.T.ravel()])
    is_leaf = own < 0
    return (
        np.where(is_leaf, np.arange(len(own)), 2 * own + 1),
        np.where(is_leaf[:, None], 0.0, splits[np.maximum(own, 0)]),
        np.where(is_leaf, leaf_values[np.maximum(~own, 0)], 0.0),
    )
