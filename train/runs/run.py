"""One training run, from a prepared dataset to a finished model folder."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from beam_jobs.common import files
from train.runs import examples
from train.runs import folder as names
from train.runs.datasets import Dataset, check_unchanged
from train.runs.flagfile import flagfile
from train.runs.folder import ModelFolder, Record
from train.runs.imports import explaining_failures, import_own, import_tensorflow
from train.runs.settings import RunOptions, Settings
from train.runs.task import Task, Trainable, Training

if TYPE_CHECKING:
    import tensorflow as tf

    from train.engine import Trainer


def run(
    task: Task,
    dataset: Dataset,
    settings: Settings,
    folder: ModelFolder,
    options: RunOptions,
    data_flags: Sequence[str] = (),
) -> None:
    """Trains, or goes on training, unless that is done. `data_flags` go into flags.cfg."""
    from train.scoring.summary import summarize

    # A run that is already done needs no TensorFlow.
    strategy = functools.cache(lambda: _create_strategy(options))
    present = folder.run_so_far()
    replicas = present.replicas if present else strategy().num_replicas_in_sync
    settings = settings.spread_over(replicas, dataset)
    record = Record(
        dataset.kind,
        dataset.name,
        dataset.data_dir,
        dataset.fingerprint,
        dataset.schema,
        dataclasses.asdict(settings),
        settings.outside_files(),
        replicas,
    )
    if folder.is_done(record):
        print(f"{folder.path} is already trained. Raise --epochs to train further.")
    elif not _train(task, dataset, settings, folder, record, strategy(), options, data_flags):
        return
    print(summarize(folder.scores()))
    print(f"Report: {folder.path / names.REPORT}")


def _create_strategy(options: RunOptions) -> tf.distribute.Strategy:
    import_tensorflow()
    from train.engine import create_strategy

    return create_strategy(options.replicas)


def _train(
    task: Task,
    dataset: Dataset,
    settings: Settings,
    folder: ModelFolder,
    record: Record,
    strategy: tf.distribute.Strategy,
    options: RunOptions,
    data_flags: Sequence[str],
) -> bool:
    """Returns whether this process is the chief, which alone writes."""
    import keras

    from train.engine import History, ProgressBar, devices, models

    chief = devices.worker_place(strategy)[0] == 0
    if settings.loss:
        import_own(settings.loss, "loss")  # Fails before the task does any slow work.
    keras.utils.set_random_seed(settings.seed)
    with contextlib.ExitStack() as stack, explaining_failures():
        if chief:
            stack.enter_context(folder.locked())
        folder.is_done(record)  # Again, as another run may have taken the folder before the lock.
        with strategy.scope():
            training = task.training(dataset, settings, options)
            trainer = _trainer(training, settings, options)
        print(
            f"Training on {devices.describe(strategy)}, in {models.precision(training.model)}"
            f"{' with XLA' * trainer.uses_xla}, in batches of {settings.batch_size:,}.",
            flush=True,
        )
        if chief:
            record = _begin(folder, record, data_flags)
            stack.enter_context(task.alongside(training))
        trainer.train(
            training.batches,
            settings.epochs,
            validation=training.validation,
            patience=settings.patience,
            hooks=[
                History(folder.path, training.metrics),
                ProgressBar(settings.epochs * training.steps_per_epoch),
            ],
            checkpoint_dir=folder.path / names.CHECKPOINTS,
            checkpoint_seconds=options.checkpoint_seconds,
        )
        kept = trainer.progress.best_epoch
        if chief and trainer.progress.epoch < settings.epochs:
            print(f"Stopped early, since validation has not improved after epoch {kept}.")
        with strategy.scope():
            last = task.refitting(training)
            last_trainer = last and _trainer(last, settings, options)
        if last and last_trainer:  # The same schedule, cut short where validation stopped it.
            last_trainer.train(
                last.batches,
                kept,
                hooks=[ProgressBar(kept * last.steps_per_epoch)],
                checkpoint_dir=folder.path / names.CHECKPOINTS / f"refit-{kept}-{settings.epochs}",
                checkpoint_seconds=options.checkpoint_seconds,
            )
        if chief:
            record = dataclasses.replace(record, kept_epoch=kept)
            _finish(task, training, dataset, folder, record)
        trainer.wait_for_workers()
    return chief


def _trainer(trained: Trainable, settings: Settings, options: RunOptions) -> Trainer:
    """Call it in the strategy's scope."""
    from train.engine import Trainer, optimizers

    total_steps = settings.epochs * trained.steps_per_epoch
    optimizer = optimizers.create_optimizer(
        settings.optimizer,
        optimizers.create_schedule(settings.schedule, settings.learning_rate, total_steps),
        trained.model.trainable_variables,
        weight_decay=settings.weight_decay,
        clip_norm=settings.clip_norm,
    )
    return Trainer(
        trained.model,
        trained.loss,
        optimizer,
        trained.metrics,
        batch_size=settings.batch_size,
        steps_per_call=trained.steps_per_call,
        accumulate=settings.accumulate,
        average_decay=settings.average_decay,
        logits=trained.gives_logits,
        xla=trained.xla if options.xla is None else options.xla,
        seed=settings.seed,
    )


def _begin(folder: ModelFolder, record: Record, data_flags: Sequence[str]) -> Record:
    """Writes the record and the flagfile. A flagfile that the user has edited stays."""
    earlier = folder.record()
    digests = (earlier.digests if earlier else {}) | folder.digests(*names.RESULTS)
    content = flagfile(record, folder, data_flags).encode(errors="backslashreplace")
    if is_ours := not earlier or folder.is_replaceable(names.FLAGS, earlier):
        digests[names.FLAGS] = hashlib.sha256(content).hexdigest()
    record = dataclasses.replace(record, digests=digests)
    _write_beside_model(folder, record, "kept_epoch")
    if is_ours:
        folder.write(names.FLAGS, content.decode())
    return record


def _write_beside_model(folder: ModelFolder, record: Record, *also: str) -> None:
    """An earlier model stays in use until this run replaces it, and so does what describes it."""
    earlier = folder.record()
    kept = ("schema", "findings", "held_out", *also) if folder.has(names.MODEL) else ()
    folder.write_record(dataclasses.replace(record, **{x: getattr(earlier, x) for x in kept}))


def _finish(
    task: Task, training: Training, dataset: Dataset, folder: ModelFolder, record: Record
) -> None:
    from train.runs.predictions import write_blocks

    check_unchanged(dataset)
    folder.check_results()
    _write_beside_model(folder, dataclasses.replace(record, finishing=True))
    scored = training.finish(folder)
    schema = scored.schema or record.schema
    record = dataclasses.replace(record, findings=scored.findings, schema=schema)
    folder.write_record(dataclasses.replace(record, finishing=True))
    with files.replacing(folder.path / names.PREDICTIONS) as file:
        write_blocks(file, scored.rows())
    outcomes = list(scored.outcomes.values())[-1]
    files.write_arrays(folder.path / names.OUTCOMES, **outcomes.to_arrays())
    trained_on = task.identify(dataset, examples.trained_splits(record))
    files.write_arrays(folder.path / names.TRAINED_ON, **trained_on)
    held_out = examples.keep_held_out(dataset, folder, record)
    check_unchanged(dataset)
    folder.write(names.METRICS, scored.scores)
    folder.write(names.REPORT, scored.report)
    copies = examples.held_out_names(held_out, held_out)
    digests = record.digests | folder.digests(*names.RESULTS, names.HISTORY, *copies)
    folder.write_record(
        dataclasses.replace(record, finished=True, held_out=held_out, digests=digests)
    )
