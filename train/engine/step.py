"""The inner step: gradients on each replica, one sum over replicas, one update."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from train.engine import devices, models
from train.engine.feed import Batch

INITIAL_LOSS_SCALE = 2.0**15
STEPS_BEFORE_DOUBLING = 1000
# Room between seeds, so that no two layers, replicas or steps draw alike. Primes, as Keras wraps.
STREAMS = 1_000_003
DRAWS_PER_STEP = 1009


def uses_xla(model: models.Model, replicas: int, asked: bool | None) -> bool:
    """Whether XLA compiles the forward and backward pass. By default it does on GPUs."""
    return (devices.has_gpu() if asked is None else asked) and not _replicas_talk(model, replicas)


def _replicas_talk(model: models.Model, replicas: int) -> bool:
    return replicas > 1 and any(norm.synchronized for norm in _batch_norms(model))


def _batch_norms(model: models.Model) -> list[keras.layers.BatchNormalization]:
    return [
        layer
        for layer in models.layers(model)
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
    ]


class TrainStep:
    """Create it in the strategy's scope, on a built model."""

    def __init__(
        self,
        model: models.Model,
        loss: models.PerExample,
        optimizer: keras.Optimizer,
        *,
        seed: int,
        average_decay: float,
        xla: bool | None,
    ) -> None:
        self._strategy = tf.distribute.get_strategy()
        self._model, self._loss, self._optimizer = model, loss, optimizer
        self._seed, self._average_decay = seed, average_decay
        self._trainable = list(model.trainable_variables)
        optimizer.build(self._trainable)
        # Keras clips each replica's gradients and then sums them, and has no public way to take
        # the sum instead. This is the one private name of Keras that the project uses.
        optimizer._all_reduce_sum_gradients = lambda pairs: pairs

        norms = _batch_norms(model)
        self._statistics = [v for norm in norms for v in (norm.moving_mean, norm.moving_variance)]
        self.averages = [
            tf.Variable(value, trainable=False)
            for value in models.read(self._trainable if average_decay else [])
        ]
        self._scales_loss = any(layer.compute_dtype == "float16" for layer in models.layers(model))
        self.loss_scale = tf.Variable(INITIAL_LOSS_SCALE if self._scales_loss else 1.0, False)
        self._finite_steps = tf.Variable(0.0, False)

        replicas = self._strategy.num_replicas_in_sync
        alone, compiled = replicas == 1, uses_xla(model, replicas, xla)
        self._needlessly_synchronized = [norm for norm in norms if norm.synchronized and alone]
        # Replicas cannot talk inside a nested function, and synchronized BatchNorm has to.
        if not _replicas_talk(model, replicas):
            self._gradients = tf.function(self._gradients, jit_compile=compiled)  # type: ignore[method-assign]
        # Fused, the update passes over the weights once instead of a dozen times.
        fused = alone and xla is not False
        self._update = tf.function(self._update, jit_compile=fused, autograph=False)  # type: ignore[method-assign]
        self._loop = tf.function(self._loop, jit_compile=compiled and alone, autograph=False)  # type: ignore[method-assign]

    @property
    def state(self) -> list[Any]:
        """All that a checkpoint needs. Random draws depend only on the seed and the step."""
        own = [*self.averages, self.loss_scale, self._finite_steps]
        return [*models.weights(self._model), *self._optimizer.variables, *own]

    def __call__(self, shares: Batch, first_step: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        """Takes `steps` steps on shares of shape [room for steps, rows, pieces, ...].

        Returns a row a step: the mean loss, the number of real examples, the learning rate.
        """
        return self._loop(shares, first_step, steps)[:steps]

    def _loop(self, shares: Batch, first_step: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        room = self._local(shares[2]).shape[0]
        if room == 1:
            return self._step(shares, first_step, 0)[None]

        def body(index: tf.Tensor, results: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            result = self._step(shares, first_step + index, index)
            return index + 1, tf.tensor_scatter_nd_update(results, [[index]], [result])

        start = (0, tf.zeros([room, 3]))
        return tf.while_loop(lambda index, _: index < steps, body, start, parallel_iterations=1)[1]

    def _step(self, shares: Batch, step: tf.Tensor, index: tf.Tensor | int) -> tf.Tensor:
        summed = self._strategy.run(self._summed_gradients, (shares, step, index))
        gradients, factor, result = summed
        if not self._scales_loss:
            self._update(gradients, factor, step)
            return self._local(result)
        # These are sums over the replicas, so an overflow on any of them shows here.
        finite = tf.math.is_finite(tf.linalg.global_norm(self._local(gradients)))
        tf.cond(finite, lambda: self._update(gradients, factor, step), lambda: tf.constant(False))
        self._strategy.run(self._adjust_loss_scale, (finite,))
        return self._local(result)

    @tf.autograph.experimental.do_not_convert
    def _summed_gradients(
        self, share: Batch, step: tf.Tensor, index: tf.Tensor | int
    ) -> tuple[list[tf.Tensor], tf.Tensor, tf.Tensor]:
        """The sums over the replicas, the factor that makes means of them, and the step's row."""
        context = tf.distribute.get_replica_context()
        replicas = context.num_replicas_in_sync
        # Mirrored seeds would give every replica the same dropout mask.
        for number, state in enumerate(models.seed_states(self._model)):
            stream = tf.cast(number * replicas + context.replica_id_in_sync_group, tf.int64)
            seeds = [self._seed * STREAMS + stream, tf.cast(step, tf.int64) * DRAWS_PER_STEP]
            state.assign(tf.stack(seeds))

        sums: list[tf.Tensor] = []
        for piece in range(share[2].shape[2]):
            # One piece after the other, or accumulation would save no memory.
            with tf.control_dependencies(sums):
                batch = tf.nest.map_structure(lambda value, p=piece: value[index, :, p], share)
                values = self._gradients(batch, tf.convert_to_tensor(self.loss_scale))
            sums = [a + b for a, b in zip(sums, values, strict=True)] if sums else values

        if replicas > 1:
            # A collective needs its input on a named device, which a bare read is not.
            statistics = [tf.identity(tf.convert_to_tensor(v)) for v in self._statistics]
            reduced = context.all_reduce("SUM", sums + statistics)
            for variable, total in zip(self._statistics, reduced[len(sums) :], strict=True):
                variable.assign(total / replicas)
            sums = reduced[: len(sums)]

        *gradients, loss, count = sums
        rows = tf.cast(tf.shape(share[2])[1], tf.float32)
        factor = rows / (self.loss_scale * tf.maximum(count, 1.0))
        learning_rate = tf.convert_to_tensor(self._optimizer.learning_rate)
        result = tf.stack([loss / tf.maximum(count, 1.0), count, learning_rate])
        return gradients, factor, result

    def _gradients(self, batch: Batch, scale: tf.Tensor) -> list[tf.Tensor]:
        """The scaled gradients of one piece, then its summed loss and its real examples."""
        inputs, labels, weights = batch
        count = tf.reduce_sum(tf.cast(weights != 0, tf.float32))
        with tf.GradientTape() as tape, self._without_collectives():
            outputs = models.call(self._model, inputs, training=True)
            loss = tf.reduce_sum(models.per_example(self._loss, labels, outputs) * weights)
            for penalty in getattr(self._model, "losses", []):
                loss += count * tf.cast(penalty, tf.float32)
            scaled = loss * scale / tf.cast(tf.size(weights), tf.float32)
        gradients = tape.gradient(scaled, self._trainable)
        dense = [
            tf.zeros(variable.shape, variable.dtype)
            if value is None
            else tf.convert_to_tensor(value)
            for value, variable in zip(gradients, self._trainable, strict=True)
        ]
        return [*dense, loss, count]

    @contextlib.contextmanager
    def _without_collectives(self) -> Iterator[None]:
        """Synchronized BatchNorm would put collectives in the graph even for one replica."""
        for norm in self._needlessly_synchronized:
            norm.synchronized = False
        try:
            yield
        finally:
            for norm in self._needlessly_synchronized:
                norm.synchronized = True

    def _update(self, gradients: list[tf.Tensor], factor: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        self._strategy.run(self._apply, (gradients, factor, step))
        return tf.constant(True)

    @tf.autograph.experimental.do_not_convert
    def _apply(self, gradients: list[tf.Tensor], factor: tf.Tensor, step: tf.Tensor) -> None:
        means = [gradient * tf.cast(factor, gradient.dtype) for gradient in gradients]
        self._optimizer.apply(means, self._trainable)
        if self.averages:
            # The decay starts low, so that the first weights are soon forgotten.
            age = tf.cast(step, tf.float32)
            decay = tf.minimum(self._average_decay, (1 + age) / (10 + age))
            for average, variable in zip(self.averages, self._trainable, strict=True):
                average.assign(decay * average + (1 - decay) * tf.convert_to_tensor(variable))

    @tf.autograph.experimental.do_not_convert
    def _adjust_loss_scale(self, finite: tf.Tensor) -> None:
        streak = tf.where(finite, self._finite_steps + 1, 0.0)
        grow = streak >= STEPS_BEFORE_DOUBLING
        self.loss_scale.assign(self.loss_scale * tf.where(grow, 2.0, tf.where(finite, 1.0, 0.5)))
        self._finite_steps.assign(tf.where(grow, 0.0, streak))

    def _local(self, value: Any) -> Any:
        return self._strategy.experimental_local_results(value)[0]
