"""What a user might name in --loss and --model_builder."""

import keras
import tensorflow as tf


def constant_seven(labels, logits):
    return 7 + 0 * tf.reduce_sum(logits, 1)


def linear(size, classes):
    layers = keras.layers
    return keras.Sequential([layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(classes)])
