"""The networks of all folds as one model, so that they train in the same steps."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from train.engine import models

# Among the features, with several folds: [rows, folds], how much each row counts for each network.
SHARES = "fold_shares"


class Ensemble(keras.Layer):
    """Members and folds train apart, so that they stay different, and are scored together."""

    def __init__(self, networks: Sequence[keras.Model]) -> None:
        super().__init__()
        self.networks, self.built = list(networks), True

    def call(self, features: Any, training: bool = False) -> Any:
        own = {name: values for name, values in features.items() if name != SHARES}
        each = [network(own, training=training) for network in self.networks]
        # [rows, folds, members, outputs]
        outputs = tf.stack([x if len(x.shape) == 3 else x[:, None] for x in each], axis=1)
        shares = features[SHARES][:, :, None, None] if SHARES in features else 1.0
        if not training:
            return tf.reduce_mean(tf.reduce_sum(outputs * shares, 1), 1)
        if SHARES in features:  # The outputs stay as they are, and their gradients are weighed.
            fixed = tf.stop_gradient(outputs)
            outputs = fixed + (outputs - fixed) * shares
        _, folds, members, size = outputs.shape
        return tf.reshape(outputs, [-1, folds * members, size])


def training_shares(trains: np.ndarray) -> np.ndarray:
    """The loss is a mean over all rows and folds. These give each fold the mean over its own."""
    return trains * trains.shape[1] / trains.mean(0)


def for_each_member(loss: models.PerExample, of_mean: models.PerExample) -> models.PerExample:
    """`loss` trains the members. `of_mean` scores their mean, which has no axis for them."""

    def each(labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        if outputs.shape.rank == 2:
            return models.per_example(of_mean, labels, outputs)
        _, members, size = outputs.shape
        values = models.per_example(
            loss, tf.repeat(labels, members, 0), tf.reshape(outputs, [-1, size])
        )
        return tf.reshape(values, [-1, members])

    return each
