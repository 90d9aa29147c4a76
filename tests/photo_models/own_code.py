"""What a user might name in --loss and --model_builder."""

import keras
import tensorflow as tf


def constant_seven(labels, logits):
    return 7 + 0 * tf.reduce_sum(logits, 1)


def linear(size, classes):
    layers = keras.layers
    return keras.Sequential([layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(classes)])


def graph(size, classes):
    pixels = keras.Input((size, size, 3))
    features = keras.layers.GlobalMaxPooling2D()(keras.layers.Conv2D(5, 3)(pixels / 255))
    return keras.Model(pixels, keras.layers.Dense(classes)(features))


def no_dense(size, classes):
    return keras.Sequential([keras.layers.Conv2D(classes, 3), keras.layers.GlobalMaxPooling2D()])
