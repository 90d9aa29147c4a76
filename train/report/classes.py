"""How a classifier does on each class."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

MATRIX_CLASSES = 120
CONFUSED_PAIRS = 10


def by_class(names: Sequence[str], labels: np.ndarray, guesses: np.ndarray) -> dict[str, Any]:
    """The `classes` value of "model.html"."""
    actual, guessed, right = (
        np.bincount(values, minlength=len(names))
        for values in (labels, guesses, labels[labels == guesses])
    )
    present = np.flatnonzero(actual + guessed)
    errors = actual + guessed - 2 * right
    worst_first = present[np.argsort(-errors[present], stable=True)]
    cells = collections.Counter(zip(labels.tolist(), guesses.tolist(), strict=True))
    shown = sorted(worst_first[:MATRIX_CLASSES].tolist())
    return {
        "names": names,
        "rows": [
            {
                "name": names[index],
                "count": actual[index],
                "precision": right[index] / guessed[index] if guessed[index] else None,
                "recall": right[index] / actual[index] if actual[index] else None,
            }
            for index in worst_first
        ],
        "pairs": [(*pair, n) for pair, n in cells.most_common() if pair[0] != pair[1]][
            :CONFUSED_PAIRS
        ],
        "shown": shown,
        "hidden": len(present) - len(shown),
        "cells": cells,
        "actual": actual,
    }
