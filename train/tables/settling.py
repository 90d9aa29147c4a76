"""What held-out rows decide once the networks are trained: the blend, and how sure the model is."""

import dataclasses
from concurrent.futures import Future
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from train.runs import classifiers
from train.tables import encoding, trees
from train.tables.blend import MIN_SHARE, Blend
from train.tables.intervals import Intervals
from train.tables.learner import Learner
from train.tables.model import ROWS_AT_ONCE, answer_units, assemble
from train.tables.rows import Rows
from train.tables.trend import Trend


@dataclasses.dataclass(frozen=True)
class Settled:
    blended: tuple[trees.Forest, Blend] | None
    trend: Trend | None = None
    calibration: keras.Layer | None = None
    intervals: Intervals | None = None

    def findings(self) -> dict[str, Any]:
        """For run.json."""
        found: dict[str, Any] = {"tree_share": self.blended[1].tree_share if self.blended else 0.0}
        return found | ({"intervals": vars(self.intervals)} if self.intervals else {})


def held_out(learner: Learner, validation: Rows) -> tuple[Rows, Any, Any]:
    """The training rows that folds score, then `validation`, with their features and labels."""
    folds = learner.folds
    rows = Rows.joined([learner.rows[folds.scored], validation])
    of_saved = np.tile(folds.kept / folds.kept.sum(), (len(validation), 1))
    features, labels = learner.prepared(rows)
    shares = np.concatenate([folds.scores[folds.scored], of_saved])
    return rows, learner.with_shares(features, shares), labels


def settle(
    learner: Learner,
    validation: Rows,
    groups: np.ndarray | None,
    growing: Future[tuple[trees.Forest, np.ndarray]] | None,
) -> tuple[Settled, np.ndarray]:
    """Also gives the `held_out` rows' outputs as the whole model would: logits, or the target."""
    rows, features, labels = held_out(learner, validation)
    labels, target = np.array(labels), learner.target
    outputs, blended = _network_outputs(learner, features, len(rows)), None
    if growing:
        forest, of_trees = growing.result()
        blend = (Blend.for_numbers if target else Blend.for_classes)(outputs, of_trees, labels)
        if forest.has_splits and blend.tree_share >= MIN_SHARE:
            outputs, blended = np.array(blend(outputs, of_trees)), (forest, blend)
    if not target:
        calibration = classifiers.calibration(outputs, labels)
        return Settled(blended, calibration=calibration), np.array(calibration(outputs))

    trend, latest = None, np.s_[-len(validation) :]
    if learner.settings.is_default_model:
        trend = Trend.fit(learner.schema, target, learner.rows, validation, outputs[latest])
    if trend:
        outputs[latest] = trend(learner.schema, target, validation.arrays["dates"], outputs[latest])
    numbers = outputs[:, 0].astype(np.float64) * target.deviation + target.mean
    floor = 0.0 if learner.schema.target_column.quantiles[0] >= 0 else None
    intervals = Intervals.fit(numbers, rows.targets, floor, groups)
    return Settled(blended, trend, intervals=intervals), numbers


def whole_model(learner: Learner, settled: Settled) -> keras.Model:
    schema, target = learner.schema, learner.target
    arrays = encoding.placeholders(learner.look_up.output)
    outputs = learner.network_layers(arrays)
    if settled.blended:
        forest, blend = settled.blended
        outputs = blend(outputs, learner.tree_layers(arrays, forest))
    if target:
        if settled.trend:
            outputs = settled.trend(schema, target, arrays["dates"], outputs)
        unit, origin = answer_units(schema)
        outputs = (
            ops.squeeze(outputs, 1) * (target.deviation / unit) + (target.mean - origin) / unit
        )
    elif settled.calibration:
        outputs = settled.calibration(outputs)
    return assemble(schema, learner.look_up, keras.Model(arrays, outputs, name="core"))


def _network_outputs(learner: Learner, features: Any, count: int) -> np.ndarray:
    forward = tf.function(learner.model, reduce_retracing=True, autograph=False)
    starts = range(0, count, ROWS_AT_ONCE)
    blocks = ({k: v[at : at + ROWS_AT_ONCE] for k, v in features.items()} for at in starts)
    return np.concatenate([forward(block) for block in blocks], dtype=np.float32)
