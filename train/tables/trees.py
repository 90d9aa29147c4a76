"""Boosted trees, which LightGBM grows.

They catch what a network smooths over: steps, spikes and rules that hold for a few rows.
"""

import dataclasses
import threading
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

import numpy as np

from beam_jobs.common.errors import UserError
from beam_jobs.common.threads import cores
from train.tables.folds import Folds

if TYPE_CHECKING:
    import lightgbm

PARAMETERS = {
    "learning_rate": 0.1,
    "num_leaves": 96,
    "max_bin": 511,
    "max_depth": 8,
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
# The plain recipe suits a target with little noise. The others resist noise, in two ways.
RECIPES: list[dict[str, Any]] = [{}, {"max_depth": 6, "lambda_l2": 20}, {"extra_trees": True}]
# With more cells, noise averages out, so only the first recipe is worth its time.
COMPARED_CELLS = 2_000_000
# Growing stops once this many rounds have lowered the held-out loss by less than this share.
PATIENCE, MIN_GAIN = 30, 1e-3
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


@dataclasses.dataclass(frozen=True)
class Examples:
    numbers: np.ndarray  # float32 [rows, columns], NaN if missing.
    categories: np.ndarray  # [rows, columns] indices into one table for all the columns.
    targets: np.ndarray
    weights: np.ndarray
    category_count: int  # The size of that table.

    @property
    def cells(self) -> int:
        return self.numbers.size + self.categories.size

    def __getitem__(self, chosen: np.ndarray) -> Examples:
        arrays = self.numbers, self.categories, self.targets, self.weights
        numbers, categories, targets, weights = (values[chosen] for values in arrays)
        return Examples(numbers, categories, targets, weights, self.category_count)


@dataclasses.dataclass(frozen=True)
class Forest:
    booster: lightgbm.Booster
    rounds: int
    effects: np.ndarray  # [categories, effects]
    loss: float = np.nan  # On held-out rows.

    @property
    def has_splits(self) -> bool:
        return bool(self.booster.feature_importance(iteration=self.rounds).any())

    def __call__(self, examples: Examples) -> np.ndarray:
        """[rows, outputs], before the objective's link."""
        inputs = _inputs(examples, self.effects[examples.categories])
        threads = self.booster.params["num_threads"]
        outputs = self.booster.predict(inputs, 0, self.rounds, raw_score=True, num_threads=threads)
        return np.reshape(outputs, (len(inputs), -1))


def check_installed() -> None:
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        raise UserError(
            "LightGBM needs the OpenMP library. Install it (apt install libgomp1, or brew install "
            "libomp), or train without trees: --trees=0."
        ) from error


def recipes(train: Examples) -> list[dict[str, Any]]:
    return RECIPES if train.cells <= COMPARED_CELLS else RECIPES[:1]


def grow(
    train: Examples,
    folds: Folds,
    validation: Examples | None,
    parameters: dict[str, Any],
    rounds: int,
    cancelled: threading.Event | None = None,
) -> tuple[Forest, np.ndarray]:
    """The forest of all of `train`, and outputs for the rows that folds score, then for validation.

    Every fold grows a round at a time, until their held-out loss together stops falling.
    """
    import lightgbm

    # The networks train at the same time, and OpenMP's threads stall unless each has a core.
    threads = 1 if train.cells < THREADED_CELLS else max(1, cores() // 2)
    parameters = PARAMETERS | parameters | {"num_threads": threads}
    pairs = [
        (train[trains], train[scores])
        for trains, scores in zip(folds.trains.T, folds.scores.T, strict=True)
        if scores.any()
    ]
    forests, held = [], []
    for own, other in [*pairs, (train, validation)]:
        effects, crossed = _effects(own, parameters)
        inputs = _inputs(own, crossed)
        parameters["feature_fraction"] = np.clip(FEWEST_INPUTS / inputs.shape[1], 0.5, 1).item()
        data = lightgbm.Dataset(inputs, own.targets, weight=own.weights, params=parameters)
        forests.append(Forest(lightgbm.Booster(parameters, data), rounds, effects))
        if other is not None:
            inputs = _inputs(other, effects[other.categories])
            scored = data.create_valid(inputs, other.targets, other.weights, params=parameters)
            forests[-1].booster.add_valid(scored, "held out")
            held.append(other)

    losses: list[float] = []
    for _ in range(rounds):
        if cancelled and cancelled.is_set():
            raise CancelledError
        for forest in forests:
            forest.booster.update()
        pooled = zip(forests, held, strict=False)
        losses.append(sum(f.booster.eval_valid()[0][2] * len(h.targets) for f, h in pooled))
        if held and min(losses) >= (1 - MIN_GAIN) * min(losses[:-PATIENCE], default=np.inf):
            break
    if not held:
        return forests[-1], np.zeros(0)
    best = int(np.argmin(losses))
    forests = [dataclasses.replace(f, rounds=best + 1, loss=losses[best]) for f in forests]
    outputs = np.concatenate([forest(own) for forest, own in zip(forests, held, strict=True)])
    by_fold = np.argsort(folds.scores[folds.scored].argmax(1), stable=True)
    outputs[by_fold] = outputs[: len(by_fold)].copy()
    return forests[-1], outputs


def _inputs(examples: Examples, effects: np.ndarray) -> np.ndarray:
    flat = effects.reshape(len(effects), -1)
    return np.concatenate([examples.numbers, flat], axis=1, dtype=np.float32)


def _effects(examples: Examples, parameters: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each category's effects, and those that each of these rows may be trained with.

    The first effect is the category's own index, by which a tree can single it out.
    """
    targets, category_count = examples.targets[:, None], examples.category_count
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
        if own.any():
            crossed[own] = means(part != number)[examples.categories[own]]
    return effects, crossed
