"""Classifies a photo by the nearest class centre, which has a closed form.

The head trains on a share of the patches, while the blocks below it still move. The centres come
from whole photos and the final blocks, and hold up better on photos from another source. Only
Keras's own layers are used, so a stored model needs nothing more registered.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from scipy import special

from train.scoring.calibration import fit_scale
from train.scoring.outcomes import turns

MAX_PHOTOS = 10_000  # More training photos than this add nothing to a mean and a covariance.
_SHRINKAGE = 0.1
_SHARES = (0.75, 0.5, 0.25, 0.0)  # Of the logits. The first that validation allows is taken.
_SHARPNESS = 10.0  # Makes cosines about as large as logits.


def sample(labels: np.ndarray) -> np.ndarray:
    """The rising numbers of the training photos to learn from: the first few of each class."""
    return np.sort(np.lexsort((labels, turns(labels)))[:MAX_PHOTOS])


class Centres:
    """Where each class's training photos lie. Its methods take arrays or symbolic tensors."""

    def __init__(self, embeddings: np.ndarray, labels: np.ndarray, classes: int) -> None:
        mean, variance = embeddings.mean(0), embeddings.var(0)
        variance += 0.01 * variance.mean() + 1e-12  # A feature may be constant in training only.
        self._standardize = (variance**-0.5).tolist(), (-mean * variance**-0.5).tolist()
        self.photos = np.asarray(self.direction(embeddings), np.float64)
        self.members = labels[:, None] == np.arange(classes)
        self.centres = self.members.T @ self.photos / np.maximum(self.members.sum(0), 1)[:, None]
        offsets = self.photos - self.centres[labels]
        self._spreads, self._axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))

    def direction(self, embeddings: Any) -> Any:
        standard = keras.layers.Rescaling(*self._standardize)(embeddings)
        return keras.layers.UnitNormalization()(standard)

    def whitening(self, shrinkage: float) -> np.ndarray:
        """The matrix after which a class's photos spread about equally in every direction."""
        return self._axes / np.sqrt(self._spreads.clip(0) + shrinkage * self._spreads.mean() + 1e-8)

    def votes(self, embeddings: Any, scale: float = 1.0) -> Any:
        """For each class, a multiple of the whitened photo's cosine to its whitened centre."""
        whitening = self.whitening(_SHRINKAGE)
        centres = self.centres @ whitening
        centres *= scale * _SHARPNESS / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)
        whitened = keras.layers.UnitNormalization()(times(self.direction(embeddings), whitening))
        return times(whitened, centres.T)


@dataclasses.dataclass(frozen=True)
class Blend:
    """Calibrated logits: the head's, and the centres' votes."""

    head: Callable[[Any], Any]
    centres: Centres
    of_head: float
    of_centres: float

    def __call__(self, embeddings: Any) -> Any:
        logits = keras.layers.Rescaling(self.of_head, name="calibration")(self.head(embeddings))
        if not self.of_centres:
            return logits
        return logits + self.centres.votes(embeddings, self.of_centres)


def blend(
    head: Callable[[Any], Any],
    centres: Centres,
    embeddings: np.ndarray,
    labels: np.ndarray,
    head_alone: bool,
) -> Blend:
    """Gives the centres the largest share that these validation photos do not speak against.

    Centres know nothing of how common a class is, and suit no class that has several looks.
    """
    logits = np.asarray(head(embeddings), np.float64)
    votes = np.asarray(centres.votes(embeddings), np.float64)
    scales = np.array([fit_scale(logits, labels), fit_scale(votes, labels)])
    factors, losses = [], []
    for share in [0.0] if head_alone else _SHARES:
        own = scales * [1 - share, share]
        mixed = own[0] * logits + own[1] * votes
        factors.append(own * (scale := fit_scale(mixed, labels)))
        losses.append(-special.log_softmax(mixed * scale, 1)[np.arange(len(labels)), labels])
    gaps = losses - min(losses, key=np.mean)
    is_allowed = gaps.mean(1) <= gaps.std(1) / math.sqrt(len(labels))
    return Blend(head, centres, *factors[is_allowed.argmax()].tolist())


def times(rows: Any, matrix: np.ndarray) -> Any:
    layer = keras.layers.Dense(matrix.shape[1], use_bias=False, trainable=False)
    layer.build(rows.shape)
    layer.set_weights([matrix])
    return layer(rows)
