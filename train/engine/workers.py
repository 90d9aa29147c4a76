"""Lets several machines decide alike, and wait for each other."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf


def largest_of_replicas(strategy: tf.distribute.Strategy) -> Callable[[float], float]:
    """A function that waits until each worker has called it, and gives the largest value."""
    # NCCL would keep a GPU busy for as long as it waits.
    ring = tf.distribute.experimental.CommunicationOptions(
        implementation=tf.distribute.experimental.CommunicationImplementation.RING
    )

    def on_replica(value: tf.Tensor) -> tf.Tensor:
        context = tf.distribute.get_replica_context()
        own = tf.range(context.num_replicas_in_sync) == context.replica_id_in_sync_group
        return context.all_reduce("SUM", tf.where(own, value, 0.0), ring)

    # Outside a tf.function, a collective over several devices is traced anew in each call.
    @tf.function(input_signature=[tf.TensorSpec([])], autograph=False)
    def everyones(value: tf.Tensor) -> tf.Tensor:
        return strategy.experimental_local_results(strategy.run(on_replica, (value,)))[0]

    return lambda value: float(np.max(everyones(np.float32(value))))
