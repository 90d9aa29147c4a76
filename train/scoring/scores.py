"""One split's entry in metrics.json."""

import numpy as np
from scipy import special

from train.scoring import intervals, measures
from train.scoring.calibration import calibration_error
from train.scoring.outcomes import Outcomes, Scores


def score(outcomes: Outcomes, sentence: str = "") -> Scores:
    """`sentence` says what the split measures."""
    headline, guess = measures.headline(outcomes), outcomes.constant_guess()
    scores: Scores = {
        "count": len(outcomes.targets),
        "independent_count": intervals.count_groups(outcomes),
        "headline": headline.key,
    }
    usual = measures.ACCURACY if outcomes.has_classes else measures.RMSE
    for measure in dict.fromkeys([headline, usual]):
        scores[measure.key] = measure(outcomes)
        scores[f"{measure.key}_interval"] = intervals.interval(measure, outcomes)
        scores[f"constant_guess_{measure.key}"] = measure(guess)
    gap, margin = intervals.difference(headline, outcomes, guess)
    gain = gap if headline.is_share else -gap
    scores["beats_constant_guess"] = "no" if gain <= 0 else "yes" if gain > margin else "unclear"
    scores |= _of_classes(outcomes) if outcomes.has_classes else _of_numbers(outcomes)
    return scores | ({"split": sentence} if sentence else {})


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
