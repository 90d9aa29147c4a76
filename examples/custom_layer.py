"""A layer and a loss of your own, trained on every visible device."""

import keras
import numpy as np
import tensorflow as tf

from train.engine import ProgressBar, Trainer, create_strategy


class Sine(keras.Layer):
    """A dense layer of sine waves."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units

    def build(self, shape: tuple[int, ...]) -> None:
        spread = keras.initializers.RandomNormal(0, 3)
        self.frequency = self.add_weight((shape[-1], self.units), spread)
        self.phase = self.add_weight((self.units,), keras.initializers.RandomUniform(-3, 3))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.sin(inputs @ self.frequency + self.phase)


def huber(targets: tf.Tensor, predictions: tf.Tensor) -> tf.Tensor:
    """One value an example. The trainer takes the mean, over all devices."""
    error = tf.abs(targets - predictions)
    return tf.where(error < 1, error**2 / 2, error - 0.5)


strategy = create_strategy()
keras.utils.set_random_seed(0)
x = np.random.uniform(-2, 2, (1000, 1)).astype("float32")
rows = tf.data.Dataset.from_tensor_slices((x, x * np.cos(3 * x)))
train, validation = rows.skip(200).shuffle(800).batch(32), rows.take(200).batch(200)

with strategy.scope():
    model = keras.Sequential([Sine(32), keras.layers.Dense(1)])
    metrics = {"mae": keras.losses.mean_absolute_error}
    trainer = Trainer(model, huber, keras.optimizers.Nadam(0.02), metrics)

trainer.train(train, epochs=6, validation=validation, hooks=[ProgressBar()])
scores = trainer.evaluate(validation)
print(scores)
