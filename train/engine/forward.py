"""Runs a model over a dataset on this machine's devices, each example exactly once."""

import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from beam_jobs.common.threads import ordered_map
from train.engine import feed, models


class Forward:
    def __init__(self, model: models.Model, strategy: tf.distribute.Strategy) -> None:
        self._model, self._strategy = model, strategy
        self._run = tf.function(self._all_replicas, autograph=False)
        self._replica_shares = functools.lru_cache(1)(feed.replica_shares)  # For every epoch.

    def __call__(self, batches: tf.data.Dataset) -> Iterator[feed.Batch]:
        """Yields (outputs, labels, weights) for the real examples, in the dataset's order."""
        shares = self._replica_shares(self._strategy, batches)
        run = self._run.get_concrete_function(shares.element_spec[0])
        # A second batch fills the cores that the first leaves idle between operations.
        return ordered_map(lambda element: run(element[0]), shares, threads=2, lasting=True)

    def _all_replicas(self, shares: feed.Batch) -> feed.Batch:
        results = self._strategy.run(self._one_replica, (shares,))

        each = self._strategy.experimental_local_results(results)
        batch = tf.nest.map_structure(lambda *values: tf.concat(values, 0), *each)
        real = tf.where(batch[2] != 0)[:, 0]
        return tf.nest.map_structure(lambda value: tf.gather(value, real), batch)

    def _one_replica(self, share: feed.Batch) -> tuple[Any, Any, tf.Tensor]:
        inputs, labels, weights = tf.nest.map_structure(lambda value: value[0, :, 0], share)
        return models.call(self._model, inputs, training=False), labels, weights
