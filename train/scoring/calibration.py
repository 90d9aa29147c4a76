"""Whether a classifier's confidence matches its accuracy, and making it so."""

import numpy as np
from scipy import optimize, special

BINS = 15


def fit_scale(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor on logits that gives these held-out examples the lowest loss."""
    # As in Platt's method, n right answers earn a confidence of (n + 1) / (n + 2), and never 1.
    doubt = 1 / (len(labels) + 2)

    def loss(log_scale: float) -> float:
        logs = special.log_softmax(logits * np.exp(log_scale), axis=1)
        return -(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean()

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 3)).x)) if len(labels) else 1.0


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, right - confidence)).sum() / len(bins))
