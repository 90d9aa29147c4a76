"""What the engine trains for a table, and the model that is saved afterwards."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.tables.schema import Schema
from train.engine import devices, models
from train.runs import classifiers
from train.runs.datasets import Dataset
from train.runs.folder import ModelFolder
from train.runs.imports import import_own
from train.runs.task import Scored
from train.tables import encoding, evaluation, inputs, networks
from train.tables.model import Predictor, assemble, target_scale
from train.tables.settings import TableSettings


class TableTraining:
    xla: bool | None = True  # These steps are many small operations, which it fuses on a CPU too.

    def __init__(self, dataset: Dataset[Schema], settings: TableSettings) -> None:
        self._dataset, self._settings = dataset, settings
        self._schema = schema = dataset.schema
        self._look_up = encoding.look_up(schema)
        is_linear = settings.model == "linear" and not settings.model_builder
        self._scale = encoding.scale(schema, self._look_up.output, linear=is_linear)
        # On a CPU, matrices this small gain nothing from half precision.
        auto = devices.fastest_policy() if devices.has_gpu() else "float32"
        self._network = self._build(auto if settings.precision == "auto" else settings.precision)
        self.model, self.gives_logits = Ensemble(self._network), bool(schema.class_names)

        loss, self.metrics = _objective(schema, settings)
        self.loss = _for_each_member(loss)
        reader = inputs.open_reader(dataset, schema, self._prepared, settings)
        self.batches, self.validation = reader.batches, reader.validation
        self.steps_per_epoch = reader.steps_per_epoch
        steps = max(1, inputs.block_rows(schema) // settings.batch_size)
        self.steps_per_call = min(steps, self.steps_per_epoch)

    def finish(self, folder: ModelFolder) -> Scored:
        schema = self._schema
        network = self._build("float32")  # Also free of the devices that it trained on.
        network.set_weights(self._network.get_weights())
        calibration = None
        if schema.task == "classification":
            forward = tf.function(Ensemble(network), reduce_retracing=True, autograph=False)
            pairs = [(forward(features), labels) for features, labels in self.validation]
            calibration = classifiers.calibration(*map(np.concatenate, zip(*pairs, strict=True)))
        model = assemble(schema, self._look_up, self._scale, network, calibration)
        folder.save_model(model)
        return evaluation.score_splits(
            folder, Predictor(model, schema), self._dataset, ["validation", "test"]
        )

    def _build(self, policy: str) -> keras.Model:
        return networks.build(self._scale.output, self._schema, self._settings, policy)

    def _prepared(self, columns: dict[str, tf.Tensor], target: tf.Tensor) -> tuple[Any, tf.Tensor]:
        if self._schema.task == "regression":
            mean, deviation = target_scale(self._schema)
            target = tf.cast((tf.cast(target, tf.float64) - mean) / deviation, tf.float32)
        return self._scale(self._look_up(list(columns.values()))), target


class Ensemble(keras.Layer):
    """Members train apart, so that they stay different, and are scored together."""

    def __init__(self, network: keras.Model) -> None:
        super().__init__()
        self.network, self.built = network, True

    def call(self, features: Any, training: bool = False) -> Any:
        outputs = self.network(features, training=training)
        return outputs if training or len(outputs.shape) == 2 else tf.reduce_mean(outputs, 1)


def _objective(schema: Schema, settings: TableSettings) -> tuple[Any, Mapping[str, Any]]:
    if schema.task == "classification":
        target = schema.target_column
        seen = dict(zip(target.vocabulary, target.counts, strict=True))
        counts = [seen.get(name, 0) for name in schema.class_names]
        loss = classifiers.create_loss(settings, schema.class_names, counts)
        return loss, {"accuracy": classifiers.accuracy}

    def mae(labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        return tf.abs(outputs - labels) * target_scale(schema)[1]

    own = settings.loss and import_own(settings.loss, "loss")
    return own or (lambda labels, outputs: tf.square(outputs - labels)), {"mae": mae}


def _for_each_member(loss: models.PerExample) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    def each(labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        if outputs.shape.rank == 2:
            return models.per_example(loss, labels, outputs)
        _, members, size = outputs.shape
        values = models.per_example(
            loss, tf.repeat(labels, members, 0), tf.reshape(outputs, [-1, size])
        )
        return tf.reshape(values, [-1, members])

    return each
