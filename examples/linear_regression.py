"""Minibatch linear regression on a few rows in memory, with a plain tf.Module."""

import keras
import tensorflow as tf

from train.engine import Trainer


class Line(tf.Module):
    def __init__(self) -> None:
        self.slope = tf.Variable(0.0)
        self.intercept = tf.Variable(0.0)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self.slope * x + self.intercept


def squared_error(y: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    return (y - predicted) ** 2


x = [-2.0, -1.5, -0.5, 0.0, 0.5, 1.0, 2.0]
y = [-5.1, -3.4, -0.5, 1.1, 2.4, 4.0, 7.0]
batches = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(7, seed=0).batch(3)

line = Line()
Trainer(line, squared_error, keras.optimizers.SGD(0.05)).train(batches, epochs=20)
print(f"y = {line.slope.numpy():.2f} x + {line.intercept.numpy():.2f}")
