"""One split's entry in metrics.json."""

import numpy as np
from scipy import special

from train.scoring import classes, intervals, measures
from train.scoring.calibration import calibration_error
from train.scoring.outcomes import Outcomes, Scores

# A score is nearly perfect if this share of the constant guess's mistakes, or of its RMSE, is left.
MISTAKES_LEFT = 0.05
RMSE_LEFT = 0.15
TOP = 5


def score(outcomes: Outcomes, sentence: str = "") -> Scores:
    """`sentence` says what the split measures."""
    headline, guess = measures.headline(outcomes), outcomes.constant_guess()
    scores: Scores = {
        "count": len(outcomes.targets),
        "independent_count": intervals.count_groups(outcomes),
        "headline": headline.key,
    }
    for measure in dict.fromkeys([headline, measures.usual(outcomes)]):
        scores[measure.key] = measure(outcomes)
        scores[f"{measure.key}_interval"] = intervals.interval(measure, outcomes)
        scores[f"constant_guess_{measure.key}"] = measure(guess)
    gap, margin = intervals.difference(headline, outcomes, guess)
    gain = gap if headline.is_share else -gap
    scores["beats_constant_guess"] = "no" if gain <= 0 else "yes" if gain > margin else "unclear"
    scores |= _of_classes(outcomes) if outcomes.has_classes else _of_numbers(outcomes)
    return scores | ({"split": sentence} if sentence else {})


def is_near_perfect(scores: Scores) -> bool:
    measure = measures.MEASURES[scores["headline"]]
    own, guess = scores[measure.key], scores[f"constant_guess_{measure.key}"]
    return 1 - own < MISTAKES_LEFT * (1 - guess) if measure.is_share else own < RMSE_LEFT * guess


def _of_classes(outcomes: Outcomes) -> Scores:
    labels = outcomes.targets
    logs = special.log_softmax(outcomes.outputs.astype(np.float64), axis=1)
    scores = {
        "loss": float(-logs[np.arange(len(labels)), labels].mean()),
        "calibration_error": calibration_error(np.exp(logs.max(1)), measures.is_right(outcomes)),
    }
    if logs.shape[1] > TOP:
        likeliest = np.argsort(-logs, stable=True)[:, :TOP]
        scores["top5_accuracy"] = float((labels == likeliest.T).any(0).mean())
    return scores | classes.class_scores(outcomes)


def _of_numbers(outcomes: Outcomes) -> Scores:
    """R² is left out if the targets do not vary."""
    errors = measures.errors(outcomes)
    scores: Scores = {"mae": float(np.abs(errors).mean())}
    if variance := np.var(outcomes.targets, dtype=np.float64):
        scores["r2"] = float(1 - np.mean(errors**2) / variance)
    return scores
