"""The measures that can be a headline, and so have an interval and a constant guess."""

import dataclasses
from collections.abc import Callable

import numpy as np

from train.scoring import classes
from train.scoring.outcomes import Outcomes
from train.scoring.ranking import Ranking

# A class is rare if the commonest has this many times its training examples.
RARE = 5


@dataclasses.dataclass(frozen=True)
class Measure:
    """It comes in two steps, since an interval repeats only the second, on subsets."""

    key: str  # In metrics.json.
    name: str  # In a sentence.
    each: Callable[[Outcomes], np.ndarray]  # A value for each example.
    combine: Callable[[np.ndarray, np.ndarray], float]  # Of the targets and those values.
    is_share: bool  # From 0 to 1, and higher is better. Otherwise it is an error.
    format: str

    def __call__(self, outcomes: Outcomes) -> float:
        return float(self.combine(outcomes.targets, self.each(outcomes)))

    def show(self, value: float) -> str:
        return format(value, self.format)


def is_right(outcomes: Outcomes) -> np.ndarray:
    return outcomes.outputs.argmax(1) == outcomes.targets


def errors(outcomes: Outcomes) -> np.ndarray:
    return outcomes.outputs.astype(np.float64) - outcomes.targets


def _roc_auc(labels: np.ndarray, log_odds: np.ndarray) -> float:
    return Ranking.of(labels == 1, log_odds).roc_auc()


ACCURACY = Measure("accuracy", "accuracy", is_right, lambda _, right: right.mean(), True, ".1%")
RMSE = Measure("rmse", "RMSE", errors, lambda _, gaps: np.sqrt(np.mean(gaps**2)), False, ".6g")
BALANCED_ACCURACY = Measure(
    "balanced_accuracy", "balanced accuracy", is_right, classes.balanced_accuracy, True, ".1%"
)
ROC_AUC = Measure("roc_auc", "ROC AUC", classes.log_odds, _roc_auc, True, ".3f")
MEASURES = {measure.key: measure for measure in (ACCURACY, RMSE, BALANCED_ACCURACY, ROC_AUC)}


def usual(outcomes: Outcomes) -> Measure:
    return ACCURACY if outcomes.has_classes else RMSE


def headline(outcomes: Outcomes) -> Measure:
    """With a rare class, always guessing another would get a fine accuracy."""
    if outcomes.has_classes and len(np.unique(outcomes.targets)) > 1:
        shares = outcomes.constant[outcomes.constant > 0]
        if shares.max() > RARE * shares.min():
            return ROC_AUC if len(outcomes.constant) == 2 else BALANCED_ACCURACY
    return usual(outcomes)
