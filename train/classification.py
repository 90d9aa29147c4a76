"""The loss, the scores and the calibration of any classifier."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf
from scipy import optimize, special

from beam_jobs.common.errors import UserError, did_you_mean
from train.settings import Settings
from train.task import Scores, import_own

CALIBRATION_BINS = 15
Z_95 = 1.959964


def create_loss(
    settings: Settings, names: Sequence[str], counts: Sequence[int] | np.ndarray
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """--loss, or cross-entropy on logits. `counts` are the training examples of each class."""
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
    # As in Platt's method, n right answers earn a confidence of (n + 1) / (n + 2), and never 1.
    doubt = 1 / (len(labels) + 2)

    def loss(log_scale: float) -> float:
        logs = special.log_softmax(logits * np.exp(log_scale), axis=1)
        return -(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean()

    scale = np.exp(optimize.minimize_scalar(loss, bounds=(-3, 3)).x) if len(labels) else 1
    return keras.layers.Rescaling(float(scale), name="calibration", dtype="float32")


def score(logits: np.ndarray, labels: np.ndarray) -> Scores:
    logs = special.log_softmax(logits.astype(np.float64), axis=1)
    own = logs[np.arange(len(labels)), labels]
    right = logs.argmax(1) == labels
    confidence = np.exp(logs.max(1))
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return {
        "count": len(labels),
        "loss": float(-own.mean()),
        "accuracy": float(right.mean()),
        "accuracy_interval": wilson_interval(float(right.mean()), len(labels)),
        "top5_accuracy": float((labels == np.argsort(-logs, stable=True)[:, :5].T).any(0).mean()),
        "calibration_error": float(np.abs(np.bincount(bins, right - confidence)).sum() / len(bins)),
    }


def wilson_interval(share: float, count: int) -> list[float]:
    spread = Z_95**2 / count
    half = (spread * share * (1 - share) + spread**2 / 4) ** 0.5
    return [min(1, max(0, (share + spread / 2 + side) / (1 + spread))) for side in (-half, half)]
