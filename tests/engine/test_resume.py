import csv
import os
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf
from etils import epath

from beam_jobs.common.errors import UserError
from tests.engine.problems import (
    Recorder,
    assert_same_weights,
    batches,
    dense_net,
    layers,
    shuffled,
    trainer,
)
from train.engine import History, Hook, Trainer
from train.engine import trainer as trainer_module


class After(Hook):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def after_steps(self, steps):
        if self.step in steps.numbers:
            self.action()


def crash():
    raise MemoryError


def run(folder, epochs=3, *hooks, seconds=0.0):
    noisy = lambda: dense_net(layers.Dropout(0.3), layers.BatchNormalization())  # noqa: E731
    made = trainer(build=noisy, batch_size=8, average_decay=0.9)
    made.train(
        shuffled,
        epochs,
        validation=batches(20, 8, seed=1),
        hooks=[History(folder), *hooks],
        checkpoint_dir=folder / "checkpoints",
        checkpoint_seconds=seconds,
    )
    return made


def history(folder):
    with (folder / "history.csv").open() as file:
        names = ("epoch", "step", "loss", "train_loss", "validation_loss")
        return [[row[name] for name in names] for row in csv.DictReader(file)]


@pytest.fixture(autouse=True)
def report_every_step(monkeypatch):
    monkeypatch.setattr(trainer_module, "SECONDS_BETWEEN_REPORTS", 0)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return run(folder), folder


def test_crashes_and_signals_change_neither_weights_nor_history(unbroken, tmp_path):
    def send(number):
        return lambda: os.kill(os.getpid(), number)

    def latest():
        return int(max((tmp_path / "checkpoints").iterdir()).stem.removeprefix("step-"))

    with pytest.raises(MemoryError):
        run(tmp_path, 3, After(4, crash))
    assert latest() == 3
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, 2, After(9, send(signal.SIGINT)), seconds=1e9)
    assert latest() == 9
    with pytest.raises(SystemExit, match="143"):
        run(tmp_path, 3, After(14, send(signal.SIGTERM)), seconds=1e9)
    assert latest() == 14
    assert_same_weights(run(tmp_path), unbroken[0], tolerance=0)
    assert history(tmp_path) == history(unbroken[1])
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2


def test_a_crash_just_after_an_epochs_row_does_not_repeat_it(unbroken, tmp_path):
    class CrashAfterEpoch(Hook):
        def after_epoch(self, epoch):
            crash()

    with pytest.raises(MemoryError):
        run(tmp_path, 3, CrashAfterEpoch())
    run(tmp_path)
    assert history(tmp_path) == history(unbroken[1])


def test_resumes_on_another_number_of_devices(tmp_path):
    tmp_path = tmp_path / "run [1]"
    whole, first, second = trainer(), trainer(2), trainer(4, batch_size=8, steps_per_call=3)
    whole.train(shuffled, 2)
    with pytest.raises(MemoryError):
        hooks = [After(10, crash)]
        first.train(shuffled, 2, hooks=hooks, checkpoint_dir=tmp_path, checkpoint_seconds=0)
    recorder = Recorder()
    second.train(shuffled, 2, hooks=[recorder], checkpoint_dir=tmp_path)
    assert len(recorder.losses) == 14 - 9
    assert_same_weights(second, whole)


def test_stops_early_and_keeps_the_best_weights():
    wrong = batches(50, 8).map(lambda inputs, labels: (inputs, (labels + 1) % 3))
    made, recorder = trainer(), Recorder()
    made.train(shuffled, 50, validation=wrong, patience=2, hooks=[recorder])
    losses = [epoch.validation["loss"] for epoch in recorder.epochs]
    assert len(losses) == np.argmin(losses) + 3
    assert made.evaluate(wrong)["loss"] == min(losses)


def test_the_kept_weights_are_the_moving_average():
    plain, averaged = trainer(), trainer(average_decay=0.3)
    expected = plain.model.get_weights()[0]
    for step, batch in enumerate(batches(50, 8)):
        plain.train_step(*batch)
        decay = min(0.3, (1 + step) / (10 + step))
        expected = decay * expected + (1 - decay) * plain.model.get_weights()[0]
    averaged.train(batches(50, 8), 1)
    np.testing.assert_allclose(averaged.model.get_weights()[0], expected, atol=1e-6)


def test_tensorboard_gets_every_loss_and_the_rest(unbroken):
    (log,) = (unbroken[1] / "tensorboard").iterdir()
    tags = [
        value.tag
        for event in tf.compat.v1.train.summary_iterator(str(log))
        for value in event.summary.value
    ]
    assert (tags.count("loss"), tags.count("validation/loss")) == (21, 3)
    assert {"learning_rate", "examples_per_second", "input_wait_share"} <= set(tags)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(unbroken, tmp_path, capsys):
    run(tmp_path, 2, seconds=1000)
    older, newer = sorted(tmp_path.glob("checkpoints/*"))
    newer.write_bytes(newer.read_bytes()[:-100])
    assert_same_weights(run(tmp_path), unbroken[0])
    assert f"{newer} is damaged" in capsys.readouterr().out
    assert history(tmp_path) == history(unbroken[1]) and not older.exists()
    for path in tmp_path.glob("checkpoints/*"):
        path.write_bytes(b"")
    with pytest.raises(UserError, match="Every checkpoint"):
        run(tmp_path)


def test_a_normalization_layer_gets_its_statistics_back(tmp_path):
    x = np.random.default_rng(0).normal(500, 100, (32, 1)).astype("float32")
    rows = tf.data.Dataset.from_tensor_slices((x, (x[:, 0] - 500) / 100)).batch(8)

    def loss(adapted):
        model = keras.Sequential([keras.Input([1]), layers.Normalization(), layers.Dense(1)])
        if adapted:
            model.layers[0].adapt(x)
        made = Trainer(model, keras.losses.mean_squared_error, keras.optimizers.SGD(0.2))
        made.evaluate(rows)
        made.train(rows, 3, checkpoint_dir=tmp_path)
        return made.evaluate(rows)["loss"]

    assert loss(adapted=True) == loss(adapted=False) < 0.01


def test_a_run_in_a_bucket_resumes_within_the_write_rate(unbroken, bucket, tmp_path):
    folder = epath.Path(bucket.url, "run")
    with pytest.raises(MemoryError):
        run(folder, 3, After(7, crash), seconds=1000)
    bucket.write_times.clear()
    assert_same_weights(run(folder, seconds=1000), unbroken[0])
    (tmp_path / "history.csv").write_bytes(bucket.objects["run/history.csv"])
    assert history(tmp_path) == history(unbroken[1])
    assert sum("tensorboard/events" in name for name in bucket.objects) == 2
    assert bucket.written_too_often() == []
