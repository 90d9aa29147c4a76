"""One split's entry in metrics.json."""

import numpy as np
from scipy import special

from train.scoring import intervals, measures
from train.scoring.calibration import calibration_error
from train.scoring.outcomes import Outcomes, Scores

# A score is nearly perfect if this share of the constant guess's mistakes, or of its RMSE, is left.
MISTAKES_LEFT = 0.05
RMSE_LEFT = 0.15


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
    return {
        "loss": float(-logs[np.arange(len(labels)), labels].mean()),
        "top5_accuracy": float((labels == np.argsort(-logs, stable=True)[:, :5].T).any(0).mean()),
        "calibration_error": calibration_error(np.exp(logs.max(1)), measures.is_right(outcomes)),
    }


def _of_numbers(outcomes: Outcomes) -> Scores:
    return {"mae": float(np.abs(measures.errors(outcomes)).mean())}
