"""What the classifiers of both tasks share: the loss, and the calibrating layer."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.common.errors import UserError, did_you_mean
from train.runs.imports import import_own
from train.runs.settings import Settings
from train.scoring.calibration import fit_scale


def create_loss(
    settings: Settings, names: Sequence[str], counts: Sequence[int] | np.ndarray
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """--loss, or cross-entropy on logits. `counts` are the training examples of each class."""
    if np.count_nonzero(counts) < 2:
        raise UserError(
            f"Every training example is of the class {names[int(np.argmax(counts))]!r}, so there "
            "is nothing to tell apart. Add examples of another class."
        )
    if settings.loss and settings.class_weights:
        raise UserError("--class_weights is part of the built-in loss. Weigh classes in --loss.")
    if settings.loss:
        return import_own(settings.loss, "loss")
    weights = class_weights(settings.class_weights, names, np.asarray(counts))
    smoothing = settings.label_smoothing

    def loss(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        targets = tf.one_hot(labels, len(names)) * (1 - smoothing) + smoothing / len(names)
        return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1) * tf.gather(weights, labels)

    return loss


def class_weights(text: str, names: Sequence[str], counts: np.ndarray) -> np.ndarray:
    if text == "balanced":
        return (counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).astype("float32")
    weights = np.ones(len(names), "float32")
    for item in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or not value.replace(".", "", 1).isdecimal():
            raise UserError(f"--class_weights takes 'balanced' or NAME=NUMBER,..., not {item!r}.")
        if name not in names:
            raise UserError(f"--class_weights: no class is {name!r}.{did_you_mean(name, names)}")
        weights[names.index(name)] = float(value)
    return weights


def accuracy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.argmax(logits, -1) == tf.cast(labels, tf.int64)


def calibration(logits: np.ndarray, labels: np.ndarray) -> keras.Layer:
    """A layer that scales logits so that confidence matches accuracy on these held-out ones."""
    scale = fit_scale(logits, labels)
    return keras.layers.Rescaling(scale, name="calibration", dtype="float32")
