"""Writes history.csv and TensorBoard's logs."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from beam_jobs.common import files
from train.engine.hooks import Epoch, Hook, Steps
from train.engine.log_folder import LogFolder

FILE_NAME = "history.csv"
STEP_COLUMNS = ("epoch", "step", "loss", "learning_rate", "examples_per_second", "input_wait_share")
_ROW = re.compile(rb"^(?P<epoch>\d+),(?P<step>\d+),(?P<loss>[^,\n]*),.*\n", re.MULTILINE)


class History(Hook):
    """A row for each step, and after each epoch one with `train_loss` and `validation_*`."""

    def __init__(self, folder: files.PathLike, metrics: Iterable[str] = ()) -> None:
        self._folder = files.absolute(folder)
        self._scores = ["loss", *metrics]

    def on_start(self, step: int) -> None:
        header = [*STEP_COLUMNS, "train_loss", *(f"validation_{name}" for name in self._scores)]
        earlier = f"{self._folder}/{FILE_NAME}"
        content = files.read_bytes(earlier) if step and files.stat_file(earlier) else b""
        # Steps after the checkpoint will be taken again, and a kill may have cut the last line.
        kept = [row for row in _ROW.finditer(content) if int(row["step"]) <= step]
        # A checkpoint from just before an epoch's validation leaves that epoch's row in place.
        self._epochs_written = max(
            (int(row["epoch"]) for row in kept if not row["loss"]), default=0
        )
        self._logs = LogFolder(self._folder)
        self._path = self._logs.local / FILE_NAME
        with files.replacing(self._path) as file:
            file.writelines([",".join(header).encode(), b"\n", *(row[0] for row in kept)])
        self._board = tf.summary.create_file_writer(str(self._logs.local / "tensorboard"), 10_000)
        # A small model takes thousands of steps a second, too many for a Python loop.
        specs = [tf.TensorSpec([None], tf.int64), tf.TensorSpec([None])]
        self._plot_losses = tf.function(self._plot_each, specs, autograph=False)

    def after_steps(self, steps: Steps) -> None:
        speed = (f"{steps.examples_per_second:.1f}", f"{steps.input_wait_share:.4f}")
        blank = [""] * (1 + len(self._scores))
        values = zip(steps.numbers, steps.losses, steps.learning_rates, strict=True)
        self._append([[steps.epoch, *row, *speed, *blank] for row in values])
        self._plot_losses(np.array(steps.numbers, np.int64), steps.losses)
        self._plot(
            steps.numbers[-1],
            learning_rate=steps.learning_rates[-1],
            examples_per_second=steps.examples_per_second,
            input_wait_share=steps.input_wait_share,
        )
        self._logs.upload_if_due(self._board.flush)

    def after_epoch(self, epoch: Epoch) -> None:
        scores = [epoch.validation.get(name, "") for name in self._scores]
        blank = [""] * (len(STEP_COLUMNS) - 2)
        if epoch.number > self._epochs_written:
            self._append([[epoch.number, epoch.step, *blank, epoch.train_loss, *scores]])
        named = {f"validation/{name}": value for name, value in epoch.validation.items()}
        self._plot(epoch.step, train_loss=epoch.train_loss, **named)
        self._board.flush()
        self._logs.upload_if_due(self._board.flush)

    def on_end(self) -> None:
        self._board.close()
        self._logs.close()

    def _append(self, rows: Sequence[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        with self._path.open("a", newline="") as file:
            file.write(text.getvalue())

    def _plot(self, step: int, **scalars: float) -> None:
        with self._board.as_default(step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)

    def _plot_each(self, steps: tf.Tensor, losses: tf.Tensor) -> None:
        def plot(index: tf.Tensor) -> list[tf.Tensor]:
            with tf.name_scope(""):  # Else the loop's name would be part of the tag.
                tf.summary.scalar("loss", losses[index], steps[index])
            return [index + 1]

        with self._board.as_default():
            tf.while_loop(lambda index: index < tf.size(steps), plot, [0])
