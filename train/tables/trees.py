"""Boosted trees. LightGBM grows them, and Keras's own layers hold and run them.

They catch what a network smooths over: steps, spikes and rules that hold for a few rows.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from beam_jobs.common.errors import UserError
from train.tables.folds import Folds

if TYPE_CHECKING:
    import lightgbm

MAX_DEPTH = 8
PARAMETERS = {
    "learning_rate": 0.05,
    "num_leaves": 96,
    "max_bin": 511,
    "max_depth": MAX_DEPTH,
    "min_data_in_leaf": 8,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 4,
    "poisson_max_delta_step": 0.2,
    "max_delta_step": 4,  # Else a leaf of a rare class can take a huge step.
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
PATIENCE = 50
# Each tree sees half the inputs, so that the trees differ, but never fewer than this.
FEWEST_INPUTS = 4
# On fewer cells, threads spend longer waiting for each other than they save.
THREADED_CELLS = 500_000
# A category's effect is its mean target, as if it had this many more rows of the overall mean.
PRIOR_ROWS = 10
# With fewer rows, a category's effect would give their targets away, so other rows decide it.
COMMON_ROWS = 100
MAX_EFFECTS = 8
# Effects are whole numbers of this many to a deviation, since quantizing leaves integers exact.
EFFECT_STEPS = 1000
_LARGEST = 1e38


@dataclasses.dataclass(frozen=True)
class Examples:
    numbers: np.ndarray  # float32 [rows, columns], NaN if missing.
    categories: np.ndarray  # [rows, columns] indices into one table for all the columns.
    targets: np.ndarray
    weights: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Examples":
        return Examples(*(values[chosen] for values in vars(self).values()))


@dataclasses.dataclass(frozen=True)
class Forest:
    booster: "lightgbm.Booster"
    rounds: int
    effects: np.ndarray  # [categories, effects]

    @property
    def has_splits(self) -> bool:
        return bool(self.booster.feature_importance(iteration=self.rounds).any())

    def __call__(self, examples: Examples) -> np.ndarray:
        """[rows, outputs], before the objective's link."""
        inputs = _inputs(examples, self.effects[examples.categories])
        threads = self.booster.params["num_threads"]
        outputs = self.booster.predict(inputs, 0, self.rounds, raw_score=True, num_threads=threads)
        return np.reshape(outputs, (len(inputs), -1))

    def as_layers(self, numbers: Any | None, categories: Any | None) -> Any:
        """The same, from Keras tensors. All trees descend together, a level at a time."""
        parts = [] if numbers is None else [numbers]
        if categories is not None:
            effects = keras.layers.Flatten(dtype="int64")(_table(self.effects)(categories))
            parts.append(ops.cast(effects, "float32"))
        inputs = ops.concatenate(parts, axis=1)
        nodes = _Nodes.of(self.booster.model_to_string(self.rounds))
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
        by_output = ops.reshape(leaves, (-1, *self._shape(nodes)))
        return ops.sum(ops.cast(by_output, "float32"), axis=1) * unit

    def _shape(self, nodes: "_Nodes") -> tuple[int, int]:
        outputs = self.booster.num_model_per_iteration()
        return len(nodes.roots) // outputs, outputs


def check_installed() -> None:
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        raise UserError(
            "LightGBM needs the OpenMP library. Install it (apt install libgomp1, or brew install "
            "libomp), or train without trees: --trees=0."
        ) from error


def grow(
    train: Examples,
    folds: Folds,
    validation: Examples | None,
    parameters: dict[str, Any],
    *,
    rounds: int,
    category_count: int,
) -> tuple[Forest, np.ndarray]:
    """The forest of all of `train`, and outputs for the rows that folds score, then for validation.

    Every fold grows a round at a time, until their held-out loss together stops falling.
    """
    import lightgbm

    cells = train.numbers.size + train.categories.size
    parameters = PARAMETERS | parameters | {"num_threads": 1 if cells < THREADED_CELLS else 0}
    pairs = [
        (train[trains], train[scores])
        for trains, scores in zip(folds.trains.T, folds.scores.T, strict=True)
        if scores.any()
    ]
    forests, held = [], []
    for own, other in [*pairs, (train, validation)]:
        effects, crossed = _effects(own, category_count, parameters)
        inputs = _inputs(own, crossed)
        parameters["feature_fraction"] = np.clip(FEWEST_INPUTS / inputs.shape[1], 0.5, 1).item()
        data = lightgbm.Dataset(inputs, own.targets, weight=own.weights, params=parameters)
        forests.append(Forest(lightgbm.Booster(parameters, data), rounds, effects))
        if other is not None:
            inputs = _inputs(other, effects[other.categories])
            scored = data.create_valid(inputs, other.targets, other.weights)
            forests[-1].booster.add_valid(scored, "held out")
            held.append(other)

    losses: list[float] = []
    for done in range(rounds):
        for forest in forests:
            forest.booster.update()
        pooled = zip(forests, held, strict=False)
        losses.append(sum(f.booster.eval_valid()[0][2] * len(h.targets) for f, h in pooled))
        if held and done - np.argmin(losses) >= PATIENCE:
            break
    if not held:
        return forests[-1], forests[-1](train[np.arange(1)])[:0]
    forests = [dataclasses.replace(f, rounds=int(np.argmin(losses)) + 1) for f in forests]
    outputs = np.concatenate([forest(own) for forest, own in zip(forests, held, strict=True)])
    by_fold = np.argsort(folds.scores[folds.scored].argmax(1), stable=True)
    outputs[by_fold] = outputs[: len(by_fold)].copy()
    return forests[-1], outputs


def _inputs(examples: Examples, effects: np.ndarray) -> np.ndarray:
    flat = effects.reshape(len(effects), -1)
    return np.concatenate([examples.numbers, flat], axis=1, dtype=np.float32)


def _effects(
    examples: Examples, category_count: int, parameters: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Each category's effects, and those that each of these rows may be trained with.

    The first effect is the category's own index, by which a tree can single it out.
    """
    targets = examples.targets[:, None]
    if "num_class" in parameters:
        targets = targets == np.argsort(-np.bincount(examples.targets), stable=True)[:MAX_EFFECTS]
    scores = (targets - targets.mean(0)) / np.maximum(targets.std(0), 1e-30) * EFFECT_STEPS

    def means(rows: np.ndarray) -> np.ndarray:
        cells, columns = examples.categories[rows].ravel(), examples.categories.shape[1]
        counts = np.bincount(cells, minlength=category_count) + PRIOR_ROWS
        sums = [np.bincount(cells, s.repeat(columns), category_count) for s in scores[rows].T]
        return np.column_stack([np.arange(category_count), *np.round(sums / counts)])

    part = np.arange(len(targets)) % 5
    effects = means(part >= 0).astype(np.float32)
    crossed = effects[examples.categories]
    is_rare = np.bincount(examples.categories.ravel(), minlength=category_count) < COMMON_ROWS
    for number in range(5):
        own = is_rare[examples.categories] & (part == number)[:, None]
        crossed[own] = means(part != number)[examples.categories[own]]
    return effects, crossed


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
    def of(cls, model: str) -> "_Nodes":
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
