"""Tells an unknown photo from its embedding, inside the model.

Only Keras's own layers are used, so a stored model needs nothing more registered.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from scipy import optimize, special

from train.images.centres import Centres, times

KNOWN_SHARE = 0.95  # Of new photos from the same source as the training photos.
UNKNOWN_CONFIDENCE = 0.5
UNKNOWN_CONFIDENCE_OF_TWO = 0.6  # The better of two classes always has at least half.

_LAYER = "familiarity"
_RIDGE = 0.1
_SHRINKAGE = 0.3
# With n validation photos, each one's score is blurred by this over the root of n. It keeps
# KNOWN_SHARE true down to a handful of photos, which have no 5% quantile of their own.
_BLUR = 0.8
# How fast the limit on confidence lifts past the threshold. A step would let rounding decide
# between a low and a high confidence.
_LIFT = 50.0


class Answer(NamedTuple):
    """For one photo, or for a batch."""

    logits: Any
    familiarity: Any  # From 0 up, the photo is known. NaN if the model is of format version 1.


@dataclasses.dataclass(frozen=True)
class Familiarity:
    """Layers that follow the head. They take arrays as well as Keras's symbolic tensors."""

    likeness: keras.Model
    threshold: float

    def __call__(self, embeddings: Any, logits: Any) -> Answer:
        less_threshold = keras.layers.Rescaling(1.0, -self.threshold, name=_LAYER)
        familiarity = less_threshold(self.likeness([embeddings, logits]))
        return Answer(_limit_confidence(logits, familiarity), familiarity)


def fit(
    centres: Centres, validation_embeddings: np.ndarray, validation_logits: np.ndarray
) -> Familiarity:
    """Learns what each class's training photos look like, and how far unseen ones lie from that."""
    likeness = _likeness(centres)
    scores = np.asarray(likeness([validation_embeddings, validation_logits]), np.float64)
    blur = _BLUR / math.sqrt(len(scores))
    threshold = optimize.brentq(
        lambda at: special.ndtr((scores - at) / blur).mean() - KNOWN_SHARE,
        scores.min() - 5 * blur,
        scores.max(),
    )
    return Familiarity(likeness, threshold)


def has_familiarity(model: keras.Model) -> bool:
    return any(layer.name == _LAYER for layer in model.layers)


def answering(model: keras.Model) -> keras.Model:
    """A stored model, which gives logits, as one that gives the two parts of an Answer."""
    logits = model.outputs[0]
    own = model.get_layer(_LAYER).output if has_familiarity(model) else logits[:, 0] * math.nan
    return keras.Model(model.inputs[0], [logits, own])


def _likeness(fitted: Centres) -> keras.Model:
    """How much a photo is like the training photos of its predicted class.

    It adds three measures, which fail on different photos. A ridge regression's vote for the
    class and the cosine to the class's centre are low for a class that was never taught. The
    Mahalanobis distance to that centre is high for a scene unlike any in training.
    """
    photos, (classes, width) = fitted.photos, fitted.centres.shape
    embedding, logits = keras.Input((width,)), keras.Input((classes,))
    direction = fitted.direction(embedding)
    gram = photos.T @ photos + _RIDGE * np.eye(width)
    ridge = np.linalg.solve(gram, photos.T @ (fitted.members - 1 / classes))
    centres, whitening = fitted.centres, fitted.whitening(_SHRINKAGE)

    # Keras's argmax uses operations that LiteRT and ONNX lack.
    is_best = ops.cast(logits >= ops.max(logits, axis=1, keepdims=True), "float32")
    predicted = is_best / ops.sum(is_best, axis=1, keepdims=True)
    whitened, centre = times(direction, whitening), times(predicted, centres @ whitening)
    vote = ops.sum(times(direction, ridge) * predicted, axis=1)
    unit = keras.layers.UnitNormalization()
    cosine = ops.sum(unit(whitened) * unit(centre), axis=1)
    squared_distance = ops.sum(ops.square(whitened - centre), axis=1)
    score = vote + cosine - ops.log(squared_distance + 1.0) / 2
    return keras.Model([embedding, logits], score, name="likeness")


def _limit_confidence(logits: Any, familiarity: Any) -> Any:
    """Scales down the logits of an unfamiliar photo, which keeps the order of its classes.

    If the best logit leads the mean of the k others by L, Jensen's inequality says that its
    probability is at most 1 / (1 + k exp(-L)). So a limit on the lead is one on the confidence.
    """
    others = logits.shape[1] - 1
    most = UNKNOWN_CONFIDENCE if others > 1 else UNKNOWN_CONFIDENCE_OF_TWO
    at_threshold = math.log(others * most / (1 - most))
    # The floor keeps the classes of the strangest photo apart in float32.
    below = at_threshold * ops.exp(ops.clip(familiarity, -2.0, 0.0))
    allowed = below + _LIFT * ops.relu(familiarity)
    lead = (ops.max(logits, axis=1) - ops.mean(logits, axis=1)) * ((others + 1) / others)
    return logits * ops.expand_dims(allowed / ops.maximum(lead, allowed), 1)
