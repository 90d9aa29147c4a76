"""Photos, and what a model made of them."""

import dataclasses
from collections.abc import Callable, Collection, Mapping

import numpy as np
from scipy import special

from train.images.familiarity import Answer
from train.images.splits import Split

Recrops = Mapping[str, Mapping[int, int]]  # Split -> photo -> the training photo that it re-crops.


@dataclasses.dataclass(frozen=True)
class Viewed:
    numbers: np.ndarray  # As `fetch` knows them.
    paths: np.ndarray
    labels: np.ndarray
    related: np.ndarray
    logits: np.ndarray
    familiarity: np.ndarray
    fetch: Callable[[Collection[int]], dict[int, bytes]]

    @classmethod
    def of(cls, split: Split, answers: Answer) -> Viewed:
        columns = np.arange(len(split)), split.paths, split.labels, split.related
        return cls(*columns, np.asarray(answers[0]), np.asarray(answers[1]), split.fetch)

    def without(self, numbers: Collection[int]) -> Viewed:
        """Unless that would leave nothing to score."""
        rows = ~np.isin(self.numbers, list(numbers))
        columns = {name: x[rows] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return Viewed(**columns, fetch=self.fetch) if rows.any() else self

    @property
    def guesses(self) -> np.ndarray:
        return self.logits.argmax(1)

    @property
    def known(self) -> np.ndarray | None:
        """None if the model is of format version 1, which cannot tell."""
        return None if np.isnan(self.familiarity).all() else self.familiarity >= 0

    @property
    def confidence(self) -> np.ndarray:
        return special.softmax(self.logits, 1).max(1)


def known_scores(viewed: Viewed) -> dict[str, float]:
    """The share of the photos that the model knows, and its accuracy on those."""
    if (known := viewed.known) is None:
        return {}
    scores = {"known_share": float(known.mean())}
    if known.any():
        scores["known_accuracy"] = float(np.mean((viewed.guesses == viewed.labels)[known]))
    return scores
