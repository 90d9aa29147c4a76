"""Steady rates, which leave start-up out. Each prints {"rate": examples a second}.

Usage: python -m benchmarks.rates FUNCTION ARGUMENT...
"""

import contextlib
import functools
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from train.engine import Part, Trainer, create_strategy, feed
from train.images import inputs
from train.images.model import load_model
from train.images.splits import open_splits
from train.runs import datasets
from train.runs.folder import ModelFolder

BATCH = 32
LEAST_SECONDS = 3


def _rate(one_pass: Callable[[], int]) -> float:
    one_pass()  # Traces and compiles.
    started, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < LEAST_SECONDS:
        count += one_pass()
    return count / seconds


def photo_reader(data_dir: str) -> float:
    train = open_splits(datasets.open_dataset(data_dir, "photos"))["train"]
    batches = inputs.Decoded(train, 224).training_batches(Part(), BATCH, seed=0).prefetch(2)
    return _rate(lambda: sum(len(pixels) for pixels, _, _ in batches))


def keras_folder_loader(photos: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        # It stops at a file that TensorFlow cannot decode, so it gets only the others.
        for number, path in enumerate(filter(Path.is_file, Path(photos).glob("*/*"))):
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                tf.io.decode_image(path.read_bytes(), channels=3, expand_animations=False)
                Path(folder, f"{number}.jpg").symlink_to(path.resolve())
        batches = keras.utils.image_dataset_from_directory(folder, None, image_size=(224, 224))
        return _rate(lambda: sum(map(len, batches)))


def bare_forward(model_dir: str) -> float:
    model = load_model(ModelFolder(model_dir))
    pixels = tf.zeros((inputs.SCORING_BATCH, *model.input_shape[1:]), tf.uint8)
    forward = tf.function(model)
    return _rate(lambda: len(forward(pixels).numpy()))


def _problem(size: str) -> tuple[keras.Model, tf.data.Dataset]:
    layers = keras.layers
    if size == "small":
        shape, count, body = (8,), 1000 * BATCH, [layers.Dense(30, "relu")]
    else:
        convolutions = [layers.Conv2D(width, 3, 2, activation="relu") for width in (64, 128, 256)]
        shape, count = (96, 96, 3), 20 * BATCH
        body = [*convolutions, layers.Flatten(), layers.Dense(256, "relu")]
    random = np.random.default_rng(0)
    rows = random.random((count, *shape), np.float32), random.random((count, 1), np.float32)
    model = keras.Sequential([keras.Input(shape), *body, layers.Dense(1)])
    return model, tf.data.Dataset.from_tensor_slices(rows).batch(BATCH).cache()


def engine(size: str) -> float:
    options = {"steps_per_call": 100, "xla": True} if size == "small" else {}
    with create_strategy().scope():
        model, batches = _problem(size)
        loss = keras.losses.mean_squared_error
        trainer = Trainer(model, loss, keras.optimizers.Adam(), batch_size=BATCH, **options)

    def epoch() -> int:
        trainer.train(batches, trainer.progress.epoch + 1)
        return len(batches) * BATCH

    return _rate(epoch)


def _dealing_rate(replicas: str, count: int, distribute: Callable[..., Iterable[object]]) -> float:
    strategy = create_strategy(int(replicas))
    batch = tf.ones((count, 224, 224, 3), tf.uint8), tf.zeros(count, tf.int64)
    batches = iter(distribute(strategy, tf.data.Dataset.from_tensors(batch).repeat()))
    return _rate(lambda: sum(count for _ in itertools.islice(batches, 50)))


def dealing(replicas: str, count: str) -> float:
    """Batches of photos that are ready, cut into shares and handed to the devices."""
    distribute = functools.partial(feed.replica_shares, rows=int(count))
    return _dealing_rate(replicas, int(count), distribute)


def tensorflow_dealing(replicas: str, count: str) -> float:
    distribute = tf.distribute.Strategy.experimental_distribute_dataset
    return _dealing_rate(replicas, int(count), distribute)


def _fit_rate(model: keras.Model, batches: tf.data.Dataset, **options: object) -> float:
    model.compile(keras.optimizers.Adam(), "mse", **options)

    def epoch() -> int:
        before = int(model.optimizer.iterations)
        model.fit(batches, verbose=0)
        return (int(model.optimizer.iterations) - before) * BATCH

    return _rate(epoch)


def keras_fit(size: str) -> float:
    return _fit_rate(*_problem(size))


def keras_fit_tuned(size: str) -> float:
    """With the two settings that the engine has for a small model."""
    return _fit_rate(*_problem(size), steps_per_execution=100, jit_compile=True)


def keras_fit_on_csv(folder: str) -> float:
    """The tutorials' reader: interleaved files, and decode_csv for each line."""
    paths = sorted(map(str, Path(folder).glob("*.csv")))
    width = Path(paths[0]).read_text().partition("\n")[0].count(",")

    def parse(line: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        *values, target = tf.io.decode_csv(line, [0.0] * (width + 1))
        return tf.stack(values), target[None]

    lines = tf.data.Dataset.from_tensor_slices(paths).interleave(
        lambda path: tf.data.TextLineDataset(path).skip(1), 5, num_parallel_calls=tf.data.AUTOTUNE
    )
    batches = lines.take(100_000).shuffle(10_000).map(parse, tf.data.AUTOTUNE).batch(BATCH)
    layers = [keras.Input((width,)), keras.layers.Dense(30, "relu"), keras.layers.Dense(1)]
    return _fit_rate(keras.Sequential(layers), batches.prefetch(1))


if __name__ == "__main__":
    print(json.dumps({"rate": globals()[sys.argv[1]](*sys.argv[2:])}))
