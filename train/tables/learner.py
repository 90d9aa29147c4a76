"""The parts of a table model, for one set of training rows: encoding, networks and trees."""

import dataclasses
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.tables.infer.times import Clock
from beam_jobs.tables.schema import Schema
from train.engine import devices
from train.runs import classifiers
from train.runs.datasets import Dataset
from train.runs.imports import import_own
from train.tables import encoding, ensemble, identity, inputs, networks, tree_layers, trees
from train.tables.codes import Codes, find_codes
from train.tables.folds import Folds
from train.tables.model import array_maker
from train.tables.rows import Rows
from train.tables.settings import TableSettings
from train.tables.target import Target

# Trees rule out a class that they never saw, and one row of it would then swamp the loss.
LOWEST_LOGIT = -15.0


class Learner:
    """Create it in the strategy's scope. The engine trains `model` on `batches`."""

    xla: bool | None = True  # These steps are many small operations, which it fuses on a CPU too.

    def __init__(
        self, dataset: Dataset, schema: Schema, splits: Sequence[str], settings: TableSettings
    ) -> None:
        self.schema, self.settings = schema, settings
        self.gives_logits = bool(schema.class_names)
        self.look_up = encoding.look_up(schema)
        self.to_arrays = array_maker(self.look_up, schema)
        self.rows = inputs.sample(dataset, schema, splits, self.to_arrays)
        self.folds = self._folds(dataset, splits)
        self.target = self._target()

        is_linear = settings.model == "linear" and not settings.model_builder
        self._codes = (
            find_codes(schema, self.rows) if settings.is_default_model else Codes(schema, {})
        )
        coded, arrays = self._codes.schema, self._codes(self.rows.arrays)
        self._scale = encoding.scale(coded, arrays, linear=is_linear)
        self._unscaled = encoding.unscaled(coded, arrays) if settings.trees else None
        features, labels = self.prepared(self.rows)
        # On a CPU, matrices this small gain nothing from half precision.
        auto = devices.fastest_policy() if devices.has_gpu() else "float32"
        policy = auto if settings.precision == "auto" else settings.precision
        sample = {name: np.array(values) for name, values in features.items()}
        self._plan = networks.Plan(coded, settings, sample, self.target, policy)
        self.model = ensemble.Ensemble([networks.build(self._plan) for _ in self.folds.kept])
        loss, self.metrics = self._objective()
        of_mean = self.target.validation_loss if self.target and settings.is_default_model else loss
        self.loss = ensemble.for_each_member(loss, of_mean)

        reader: inputs.Held | inputs.Streamed
        if inputs.fits_in_memory(dataset, schema, splits):
            shares = ensemble.training_shares(self.folds.trains)
            reader = inputs.Held(self.with_shares(features, shares), labels, settings)
        else:
            counts = {path: n for split in splits for path, n in dataset.shards[split].items()}
            reader = inputs.Streamed(counts, schema, self.prepared_columns, settings)
        self.batches, self.steps_per_epoch = reader.batches, reader.steps_per_epoch
        steps = max(1, inputs.block_rows(schema) // settings.batch_size)
        self.steps_per_call = min(steps, self.steps_per_epoch)

    def prepared(self, rows: Rows) -> tuple[Any, Any]:
        """The networks' features and labels."""
        return self._features(rows.arrays), self.labels(rows.targets)

    def prepared_columns(
        self, columns: dict[str, tf.Tensor], targets: tf.Tensor
    ) -> tuple[Any, Any]:
        cells = [inputs.as_input(columns[column.name], column) for column in self.schema.features]
        return self._features(self.look_up(cells)), self.labels(targets)

    def labels(self, targets: Any) -> Any:
        return self.target.standard(targets) if self.target else targets

    def with_shares(self, features: Any, shares: np.ndarray) -> Any:
        return features | {ensemble.SHARES: np.float32(shares)} if len(self.folds) > 1 else features

    def grow_trees(
        self, validation: Rows, cancelled: threading.Event | None = None
    ) -> tuple[trees.Forest, np.ndarray]:
        """Those of the best recipe, with their outputs for the rows of `settling.held_out`."""
        parameters = self._tree_objective() | {"seed": self.settings.seed}
        train, held = self._examples(self.rows), self._examples(validation)
        grown = (
            trees.grow(train, self.folds, held, parameters | recipe, self.settings.trees, cancelled)
            for recipe in trees.recipes(train)
        )
        forest, outputs = min(grown, key=lambda pair: pair[0].loss)
        return forest, np.array(self._like_networks(np.float32(outputs)))

    def trees_like(self, forest: trees.Forest) -> trees.Forest:
        """As many, by the same recipe, grown on all of these rows."""
        train, folds = self._examples(self.rows), Folds.single(len(self.rows))
        # The objective may differ, as more rows can show a target to be skewed.
        parameters = forest.booster.params | self._tree_objective()
        return trees.grow(train, folds, None, parameters, forest.rounds)[0]

    def network_layers(self, arrays: encoding.Tensors) -> Any:
        """The mean of the kept folds, in float32 and free of the devices that they trained on."""
        features, each = encoding.placeholders(self._plan.sample), []
        for fold in np.flatnonzero(self.folds.kept):
            plan = dataclasses.replace(self._plan, policy="float32")
            network = networks.build(plan, f"fold_{fold}")
            network.set_weights(self.model.networks[fold].get_weights())
            outputs = network(features)
            each.append(ops.mean(outputs, axis=1) if outputs.ndim == 3 else outputs)
        mean = keras.layers.Average()(each) if len(each) > 1 else each[0]
        return keras.Model(features, mean, name="network")(self._features(arrays))

    def tree_layers(self, arrays: encoding.Tensors, forest: trees.Forest) -> Any:
        assert self._unscaled is not None
        unscaled = self._unscaled(self._codes(arrays))
        outputs = tree_layers.as_layers(forest, unscaled.get("numbers"), unscaled.get("categories"))
        return self._like_networks(outputs)

    def _features(self, arrays: encoding.Tensors) -> Any:
        return self._scale(self._codes(arrays))

    def _tree_objective(self) -> dict[str, Any]:
        if self.target:
            return {"objective": "poisson" if self.target.skewed else "l2", "metric": "l2"}
        if (classes := len(self.schema.class_names)) == 2:
            return {"objective": "binary"}
        return {"objective": "multiclass", "num_class": classes}

    def _like_networks(self, outputs: Any) -> Any:
        """The trees' outputs as standard scores, or as a logit for each class."""
        if self.target:
            return self.target.link(outputs)
        if len(self.schema.class_names) == 2:
            return ops.multiply(outputs, np.array([-0.5, 0.5], "float32"))
        return ops.maximum(outputs, LOWEST_LOGIT)

    def _examples(self, rows: Rows) -> trees.Examples:
        assert self._unscaled is not None
        unscaled = self._unscaled(self._codes(rows.arrays))
        numbers, categories = (
            np.array(unscaled.get(name, np.zeros((len(rows), 0), np.int32)))
            for name in ("numbers", "categories")
        )
        labels, weights = np.array(self.labels(rows.targets)), np.ones(len(rows))
        if not self.target:
            counts, text = encoding.class_counts(self.schema), self.settings.class_weights
            weights = classifiers.class_weights(text, self.schema.class_names, counts)[labels]
        elif self.target.skewed:
            # In units of the mean, as `Target.link` expects. LightGBM refuses a sum of 0.
            labels = np.maximum(1 - labels / self.target.zero, 1e-9)
        category_count = int(encoding.category_sizes(self._codes.schema).sum())
        return trees.Examples(numbers, categories, labels, weights, category_count)

    def _folds(self, dataset: Dataset, splits: Sequence[str]) -> Folds:
        rule, rows = self.schema.split, self.rows
        if not self.settings.cross_validate:
            return Folds.single(len(rows))
        if not inputs.fits_in_memory(dataset, self.schema, SPLITS):
            raise UserError(f"{dataset.name} is too large for --cross_validate. Leave that out.")

        blocks = list(identity.stored_blocks(dataset, splits))
        if rule.by == "time":
            clock = Clock(rule.column, blocks[0][rule.column].dtype == object, tuple(rule.finer))
            cells = ({name: identity.as_arrow(x) for name, x in own.items()} for own in blocks)
            return Folds.by_time(np.concatenate([clock.times(own) for own in cells]))
        groups = np.concatenate([identity.groups(dataset.schema, block) for block in blocks])
        groups = groups if len(groups) else np.arange(len(rows))
        return Folds.by_group(groups, rows.targets, self.settings.seed)

    def _target(self) -> Target | None:
        if self.schema.class_names:
            return None
        if self.settings.is_default_model:
            return Target.fitted(self.schema.target_column, self.rows.targets)
        return Target.plain(self.schema.target_column)

    def _objective(self) -> tuple[Any, Mapping[str, Any]]:
        settings, target = self.settings, self.target
        if not target:
            counts = encoding.class_counts(self.schema)
            loss = classifiers.create_loss(settings, self.schema.class_names, counts)
            return loss, {"accuracy": classifiers.accuracy}

        def mae(labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
            return tf.abs(outputs - labels) * target.deviation

        return import_own(settings.loss, "loss") if settings.loss else target.loss, {"mae": mae}
