"""Scores that give each class the same weight, however rare it is."""

import numpy as np
from scipy import special

from train.scoring.outcomes import Outcomes, Scores
from train.scoring.ranking import Ranking


def balanced_accuracy(labels: np.ndarray, is_right: np.ndarray) -> float:
    """The mean recall of the classes that occur."""
    counts = np.bincount(labels)
    return float(np.mean(np.bincount(labels, is_right)[counts > 0] / counts[counts > 0]))


def macro_f1(labels: np.ndarray, guesses: np.ndarray) -> float:
    """Over the classes that occur or are guessed."""
    both = np.bincount(np.concatenate([labels, guesses]))
    right = np.bincount(labels, labels == guesses, len(both))
    return float(np.mean(2 * right[both > 0] / both[both > 0]))


def positive_class(outcomes: Outcomes) -> int:
    """Of two classes, the one to find: the rarer in training."""
    return 1 - int(np.argmax(outcomes.constant))


def log_odds(outcomes: Outcomes) -> np.ndarray:
    """Of the second of two classes."""
    return outcomes.outputs[:, 1].astype(np.float64) - outcomes.outputs[:, 0]


def positive_ranking(outcomes: Outcomes) -> Ranking:
    """For two classes. Its thresholds are log-odds."""
    positive = positive_class(outcomes)
    return Ranking.of(outcomes.targets == positive, log_odds(outcomes) * (1 if positive else -1))


def class_scores(outcomes: Outcomes) -> Scores:
    """ROC AUC and average precision are left out if only one class occurs."""
    labels, guesses = outcomes.targets, outcomes.outputs.argmax(1)
    scores = {
        "balanced_accuracy": balanced_accuracy(labels, guesses == labels),
        "macro_f1": macro_f1(labels, guesses),
    }
    if len(present := np.unique(labels)) < 2:
        return scores
    rankings = iter([positive_ranking(outcomes)] if outcomes.outputs.shape[1] == 2 else [])
    if outcomes.outputs.shape[1] > 2:  # Each class against the rest.
        logs = special.log_softmax(outcomes.outputs.astype(np.float64), axis=1)
        rankings = (Ranking.of(labels == own, logs[:, own]) for own in present)
    auc, precision = np.mean([(r.roc_auc(), r.average_precision()) for r in rankings], axis=0)
    return scores | {"roc_auc": float(auc), "average_precision": float(precision)}
