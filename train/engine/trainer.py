"""The outer loop: epochs, validation, the best weights, checkpoints."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from etils import epath

from beam_jobs.common.errors import UserError
from train.engine import checkpoints, devices, feed, models, signals, workers
from train.engine.forward import Forward
from train.engine.hooks import Epoch, Hook, Steps
from train.engine.scores import Metrics, TemperedLoss, mean_scores
from train.engine.step import TrainStep, uses_xla

type Data = tf.data.Dataset | Callable[[feed.Part], tf.data.Dataset]
type Validation = tf.data.Dataset | Callable[[], tf.data.Dataset]

SECONDS_BETWEEN_REPORTS = 0.5
# Several machines must report and stop after the same step, so they count instead of timing.
CALLS_BETWEEN_REPORTS = 10


class NonFiniteLoss(UserError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"The {what} is not finite at step {step}. Any checkpoint is from before then. "
            "Lower the learning rate or clip the gradients."
        )
        self.step = step


class Trainer:
    """Trains any Keras model or tf.Module. Create all three in a strategy's scope to distribute.

    Args:
        model: Called as `model(inputs, training=...)`.
        loss: `loss(labels, outputs)` gives one value an example. Keras Loss objects work too.
        optimizer: A Keras optimizer. Its clipping sees the gradient of the whole global batch.
        metrics: By name: functions like `loss`, or Keras Metric objects.
        batch_size: The global batch. If given, the data is cut anew into steps of this size.
        steps_per_call: Steps in one tf.function call, for small models. Needs `batch_size`.
        accumulate: Each replica works through its share of a batch in this many pieces.
        average_decay: If not 0, the moving average of the weights is validated and kept.
        logits: Whether the outputs are a classifier's logits. Epochs are then compared by their
            validation loss at its best temperature, which overconfidence cannot spoil.
        xla: Whether to compile the forward and backward pass. By default, on GPUs only. With
            False, XLA does not compile the update either.
        seed: Decides what Dropout and Keras's other random layers draw.
    """

    def __init__(
        self,
        model: models.Model,
        loss: models.PerExample,
        optimizer: keras.Optimizer,
        metrics: Metrics | None = None,
        *,
        batch_size: int | None = None,
        steps_per_call: int = 1,
        accumulate: int = 1,
        average_decay: float = 0.0,
        logits: bool = False,
        xla: bool | None = None,
        seed: int = 0,
    ) -> None:
        self.strategy = tf.distribute.get_strategy()
        self._worker, self._workers = devices.worker_place(self.strategy)
        if batch_size is None and (steps_per_call > 1 or self._workers > 1):
            raise ValueError("steps_per_call, and several machines, need a batch_size.")
        if batch_size and batch_size % self._workers:
            raise UserError(f"{self._workers} workers cannot share a batch of {batch_size} evenly.")
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            optimizer = optimizer.inner_optimizer  # It would miss overflows past replica 0.
        self.model, self.optimizer = model, optimizer
        self.progress = checkpoints.Progress()
        self._loss, self._metrics = loss, dict(metrics or {})
        self._batch_size, self._steps_per_call = batch_size, steps_per_call
        self._accumulate, self._average_decay, self._seed = accumulate, average_decay, seed
        self._logits, self._xla = logits, xla
        self._largest = workers.largest_of_replicas(self.strategy) if self._workers > 1 else None
        self._step: TrainStep | None = None
        self._best_weights: list[np.ndarray] = []
        # Data that is the same object in every epoch is then traced only once.
        self._replica_shares = functools.lru_cache(1)(feed.replica_shares)
        self.forward = Forward(model, self.strategy)

    @property
    def uses_xla(self) -> bool:
        """On several replicas, synchronized BatchNorm rules it out."""
        return uses_xla(self.model, self.strategy.num_replicas_in_sync, self._xla)

    def train_step(self, inputs: Any, labels: Any, weights: Any = None) -> tf.Tensor:
        """One step on one global batch. Returns its mean loss."""
        inputs, labels = keras.tree.map_structure(np.asarray, (inputs, labels))
        batch = feed.with_weights(inputs, labels, weights)
        if not len(batch[2]):
            return tf.constant(0.0)
        self._prepare(lambda: batch[0])
        loss = self._take_one_step(batch, tf.constant(self.progress.step))
        self.progress.step += 1
        return loss

    def train(
        self,
        data: Data,
        epochs: int,
        *,
        validation: Validation | None = None,
        patience: int = 0,
        hooks: Sequence[Hook] = (),
        checkpoint_dir: epath.PathLike | None = None,
        checkpoint_seconds: float = 120.0,
    ) -> None:
        """Trains until `epochs` epochs are done, going on from the last checkpoint if there is one.

        The model is left with the weights of the epoch with the lowest validation loss.

        Args:
            data: Batches of (inputs, labels) or (inputs, labels, weights), or a function that
                gives them for a Part. To resume exactly, the order must depend on the Part alone.
            epochs: The total, counting those already done.
            validation: Batches like `data`'s, or a function that gives them. Scored each epoch.
            patience: If not 0, stops after this many epochs without a lower validation loss.
            hooks: Observers, such as History and ProgressBar.
            checkpoint_dir: Where to save: after each epoch, on Ctrl-C and SIGTERM, and by time.
            checkpoint_seconds: The longest stretch of training between checkpoints.
        """
        step = self._prepare(lambda: next(iter(self._own_batches(data)))[0])
        self._folder = epath.Path(checkpoint_dir) if checkpoint_dir else None
        if self._folder and (saved := checkpoints.load_latest(self._folder)):
            if [value.shape for value in saved.state] != [tuple(v.shape) for v in step.state]:
                raise UserError(f"The checkpoints in {self._folder} are of another model.")
            models.write(step.state, saved.state)
            models.refresh_statistics(self.model)
            self.forward = Forward(self.model, self.strategy)  # A trace has the old statistics.
            self.progress, self._best_weights = saved.progress, saved.best_weights
        progress = self.progress
        if self._agree_on(progress.step) != -self._agree_on(-progress.step):
            raise UserError("The workers see different checkpoints. Give them a shared folder.")
        hooks = hooks if self._worker == 0 else ()
        self._saved_at = time.monotonic()

        with contextlib.ExitStack() as stack:
            received = stack.enter_context(signals.deferred(self._folder is not None))
            for hook in hooks:
                hook.on_start(progress.step)
                stack.callback(hook.on_end)
            while progress.epoch < epochs:
                if patience and self._best_weights and self._stale_epochs() >= patience:
                    break
                for steps in self._run_epoch(data):
                    for hook in hooks:
                        hook.after_steps(steps)
                    if number := self._agree_on(max(received, default=0)):
                        self._save()
                        raise signals.stop(int(number))
                    if time.monotonic() - self._saved_at >= checkpoint_seconds:
                        self._save()
                epoch = self._finish_epoch(validation)
                for hook in hooks:
                    hook.after_epoch(epoch)
                self._save()
                if number := self._agree_on(max(received, default=0)):
                    raise signals.stop(int(number))

        if self._best_weights:
            models.write(models.weights(self.model), self._best_weights)
        elif step.averages:
            models.write(self.model.trainable_variables, models.read(step.averages))

    def evaluate(self, data: tf.data.Dataset) -> dict[str, float]:
        """The loss and the metrics, over each example exactly once."""
        return self._mean_scores(self.forward(data))

    def wait_for_workers(self) -> None:
        """Returns once every machine has called it. One that left early would fail the others."""
        self._agree_on(0)

    def _mean_scores(self, results: Iterable[feed.Batch]) -> dict[str, float]:
        return mean_scores(results, {"loss": self._loss, **self._metrics})

    def _prepare(self, sample_inputs: Callable[[], Any]) -> TrainStep:
        if self._step is None:
            with self.strategy.scope():
                if not getattr(self.model, "built", False):
                    inputs = tf.nest.map_structure(tf.convert_to_tensor, sample_inputs())
                    models.call(self.model, inputs, training=False)
                self._step = TrainStep(
                    self.model,
                    self._loss,
                    self.optimizer,
                    seed=self._seed,
                    average_decay=self._average_decay,
                    xla=self._xla,
                )
        return self._step

    @tf.function(reduce_retracing=True, autograph=False)
    def _take_one_step(self, batch: feed.Batch, step: tf.Tensor) -> tf.Tensor:
        assert self._step is not None
        replicas = self.strategy.num_replicas_in_sync
        dealt = feed.deal(batch, replicas, pieces=self._accumulate)
        shares = self.strategy.experimental_distribute_values_from_function(
            lambda at: tf.nest.map_structure(lambda x: x[at.replica_id_in_sync_group, None], dealt)
        )
        return self._step(shares, step, tf.constant(1))[0, 0]

    @tf.function(reduce_retracing=True, autograph=False)
    def _take_steps(self, shares: feed.Batch, first_step: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        assert self._step is not None
        return self._step(shares, first_step, steps)

    def _own_batches(self, data: Data) -> tf.data.Dataset:
        if not isinstance(data, tf.data.Dataset):
            return data(feed.Part(self.progress.epoch, self._worker, self._workers))
        if self._workers == 1:
            return data
        assert self._batch_size is not None
        return feed.worker_rows(data, self._batch_size, self._worker, self._workers)

    def _run_epoch(self, data: Data) -> Iterator[Steps]:
        """Trains to the end of the epoch, pausing now and then to report."""
        started = asked = time.monotonic()
        waited, step, pending = 0.0, self.progress.step, []
        for shares, ticks in self._replica_shares(
            self.strategy,
            self._own_batches(data),
            rows=self._batch_size and self._batch_size // self._workers,
            steps_per_call=self._steps_per_call,
            pieces=self._accumulate,
            skip_steps=self.progress.epoch_steps,
        ):
            waited += time.monotonic() - asked
            steps = self.strategy.experimental_local_results(ticks)[0].shape[1]
            pending.append(self._take_steps(shares, tf.constant(step), tf.constant(steps)))
            step += steps
            if (
                len(pending) >= CALLS_BETWEEN_REPORTS
                if self._workers > 1
                else time.monotonic() - started >= SECONDS_BETWEEN_REPORTS
            ):
                report = self._account(pending, started, waited)
                started, waited, pending = time.monotonic(), 0.0, []
                yield report
            asked = time.monotonic()
        if pending:
            yield self._account(pending, started, waited)

    def _account(self, results: list[tf.Tensor], started: float, waited: float) -> Steps:
        losses, counts, learning_rates = np.concatenate(results).T  # Waits for the devices.
        seconds = time.monotonic() - started
        progress = self.progress
        numbers = range(progress.step + 1, progress.step + 1 + len(losses))
        if not np.isfinite(losses).all():
            raise NonFiniteLoss("loss", numbers[np.argmin(np.isfinite(losses))])
        progress.step += len(losses)
        progress.epoch_steps += len(losses)
        progress.epoch_loss_sum += float(np.float64(losses) @ counts)
        progress.epoch_examples += float(counts.sum())
        rate = float(counts.sum() / seconds)
        return Steps(progress.epoch + 1, numbers, losses, learning_rates, rate, waited / seconds)

    def _finish_epoch(self, validation: Validation | None) -> Epoch:
        progress = self.progress
        if not progress.epoch_examples:
            raise UserError("There are no examples to train on.")
        train_loss = progress.epoch_loss_sum / progress.epoch_examples
        progress.epoch += 1
        progress.epoch_steps, progress.epoch_loss_sum, progress.epoch_examples = 0, 0.0, 0.0
        scores = {}
        if validation is not None:
            with self._averaged_weights():
                results = self.forward(validation() if callable(validation) else validation)
                tempered = TemperedLoss(self._loss)
                scores = self._mean_scores(tempered.watch(results) if self._logits else results)
                loss = self._agree_on(scores["loss"])
                if not np.isfinite(loss):
                    raise NonFiniteLoss("validation loss", progress.step)
                if self._logits:
                    loss = self._agree_on(tempered.result())
                if loss < progress.best_loss:
                    progress.best_epoch, progress.best_loss = progress.epoch, loss
                    self._best_weights = models.read(models.weights(self.model))
        return Epoch(progress.epoch, progress.step, train_loss, scores)

    def _stale_epochs(self) -> int:
        return self.progress.epoch - self.progress.best_epoch

    @contextlib.contextmanager
    def _averaged_weights(self) -> Iterator[None]:
        averages = self._step.averages if self._step else []
        variables = self.model.trainable_variables if averages else []
        current = models.read(variables)
        models.write(variables, models.read(averages))
        yield
        models.write(variables, current)

    def _agree_on(self, value: float) -> float:
        """The largest of the workers' values, so that they all decide alike."""
        return self._largest(value) if self._largest else value

    def _save(self) -> None:
        if self._folder and self._step and self._worker == 0:
            state = models.read(self._step.state)
            # A finite loss can still have had an infinite gradient.
            if not all(np.isfinite(value).all() for value in state):
                raise NonFiniteLoss("update", self.progress.step)
            checkpoint = checkpoints.Checkpoint(self.progress, state, self._best_weights)
            checkpoints.save(self._folder, checkpoint)
        self._saved_at = time.monotonic()
