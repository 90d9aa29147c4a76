"""Small learning problems for the engine's tests."""

import keras
import numpy as np
import tensorflow as tf

from train.engine import Hook, Trainer, create_strategy

layers = keras.layers


def rows(count, shape=(5,), seed=0):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, *shape)).astype("float32")
    return inputs, inputs.reshape(count, -1)[:, :3].argmax(1)


def batches(count, size, shape=(5,), seed=0):
    return tf.data.Dataset.from_tensor_slices(rows(count, shape, seed)).batch(size)


def shuffled(part):
    return tf.data.Dataset.from_tensor_slices(rows(50)).shuffle(50, part.epoch + 1, False).batch(8)


def cross_entropy(labels, logits):
    return keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)


def dense_net(*middle):
    hidden = layers.Dense(8, "tanh", kernel_regularizer=keras.regularizers.L2(0.01))
    return keras.Sequential([keras.Input((5,)), hidden, *middle, layers.Dense(3)])


def conv_net():
    norm = layers.BatchNormalization(synchronized=True)
    body = [layers.Conv2D(4, 3, use_bias=False), norm, layers.Flatten(), layers.Dense(3)]
    return keras.Sequential([keras.Input((4, 4, 1)), *body])


def trainer(replicas=1, build=dense_net, optimizer=None, loss=cross_entropy, **options):
    tf.keras.utils.set_random_seed(0)
    with create_strategy(replicas).scope():
        chosen = optimizer() if optimizer else keras.optimizers.Adam(0.01)
        return Trainer(build(), loss, chosen, **options)


def assert_same_weights(first, second, tolerance=1e-5):
    for one, other in zip(first.model.get_weights(), second.model.get_weights(), strict=True):
        np.testing.assert_allclose(one, other, atol=tolerance, rtol=0)


class Recorder(Hook):
    def __init__(self):
        self.losses, self.epochs = [], []

    def after_steps(self, steps):
        self.losses.extend(steps.losses)

    def after_epoch(self, epoch):
        self.epochs.append(epoch)
