"""One training run, from a prepared dataset to a finished model folder."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from train.runs import folder as names
from train.runs.datasets import Dataset, check_unchanged
from train.runs.folder import ModelFolder, Record
from train.runs.imports import import_own, import_tensorflow
from train.runs.settings import RunOptions, Settings
from train.runs.task import Task


def run(
    task: Task,
    dataset: Dataset,
    settings: Settings,
    folder: ModelFolder,
    options: RunOptions | None = None,
    data_flags: Sequence[str] = (),
) -> None:
    """Trains, or goes on training, unless that is done. `data_flags` go into flags.cfg."""
    from train.scoring.summary import summarize

    settings = settings.suited_to(dataset)
    record = Record(
        dataset.kind,
        dataset.name,
        dataset.data_dir,
        dataset.fingerprint,
        dataset.schema,
        dataclasses.asdict(settings),
        settings.outside_files(),
    )
    if folder.is_done(record):
        print(f"{folder.path} is already trained. Raise --epochs to train further.")
    elif not _train(task, dataset, settings, folder, record, options or RunOptions(), data_flags):
        return
    print(summarize(json.loads(folder.read(names.METRICS))))
    print(f"Report: {folder.path / names.REPORT}")


def _train(
    task: Task,
    dataset: Dataset,
    settings: Settings,
    folder: ModelFolder,
    record: Record,
    options: RunOptions,
    data_flags: Sequence[str],
) -> bool:
    """Returns whether this process is the chief, which alone writes."""
    import_tensorflow()
    import keras
    import tensorflow as tf

    from train.engine import History, ProgressBar, Trainer, devices, optimizers

    strategy = devices.create_strategy(options.replicas)
    chief = devices.worker_place(strategy)[0] == 0
    if settings.loss:
        import_own(settings.loss, "loss")  # Fails before the task does any slow work.
    keras.utils.set_random_seed(settings.seed)
    with folder.locked() if chief else contextlib.nullcontext(), _explaining_failures(tf.errors):
        folder.is_done(record)  # Again, as another run may have taken the folder before the lock.
        with strategy.scope():
            training = task.training(dataset, settings)
            total_steps = settings.epochs * training.steps_per_epoch
            optimizer = optimizers.create_optimizer(
                settings.optimizer,
                optimizers.create_schedule(settings.schedule, settings.learning_rate, total_steps),
                training.model.trainable_variables,
                weight_decay=settings.weight_decay,
                clip_norm=settings.clip_norm,
            )
            trainer = Trainer(
                training.model,
                training.loss,
                optimizer,
                training.metrics,
                batch_size=settings.batch_size,
                steps_per_call=training.steps_per_call,
                accumulate=settings.accumulate,
                average_decay=settings.average_decay,
                logits=training.gives_logits,
                xla=training.xla,
                seed=settings.seed,
            )
        if chief:
            folder.write_record(record)
            folder.write(names.FLAGS, _flagfile(record, folder, data_flags))
        trainer.train(
            training.batches,
            settings.epochs,
            validation=training.validation,
            patience=settings.patience,
            hooks=[History(folder.path, training.metrics), ProgressBar(total_steps)],
            checkpoint_dir=folder.path / names.CHECKPOINTS,
            checkpoint_seconds=options.checkpoint_seconds,
        )
        if chief:
            check_unchanged(dataset)
            record = dataclasses.replace(record, kept_epoch=trainer.progress.best_epoch)
            folder.write_record(record)  # The report reads it.
            scored = training.finish(folder)
            check_unchanged(dataset)
            folder.write(names.METRICS, scored.scores)
            folder.write(names.REPORT, scored.report)
            finished = dataclasses.replace(record, finished=True, findings=scored.findings)
            folder.write_record(finished)
    return chief


@contextlib.contextmanager
def _explaining_failures(errors: Any) -> Iterator[None]:
    try:
        yield
    except errors.ResourceExhaustedError as error:
        raise UserError(
            "Memory or disk ran out. If memory, raise --accumulate or lower --batch_size."
        ) from error
    except errors.DataLossError as error:
        raise UserError("A shard of the dataset is damaged. Delete it and ingest again.") from error
    except errors.UnavailableError as error:
        raise UserError(
            "A worker or the storage was lost. Run the same command again, on every machine."
        ) from error


def _flagfile(record: Record, folder: ModelFolder, data_flags: Sequence[str]) -> str:
    places = {
        "model_dir": files.real_path(folder.path),
        "data_dir": record.data_dir,
        "dataset": record.dataset,
    }
    own = [f"--{name}={value}" for name, value in (places | record.settings).items()]
    return "".join(f"{flag}\n" for flag in [*own, *data_flags])
