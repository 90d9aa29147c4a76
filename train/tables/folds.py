"""Cross-validation folds of a small table's train split."""

import dataclasses
from typing import Self

import numpy as np

COUNT = 5


@dataclasses.dataclass(frozen=True)
class Folds:
    """Each fold has a network of its own."""

    trains: np.ndarray  # [rows, folds]: whether the fold trains on the row.
    scores: np.ndarray  # [rows, folds]: whether the fold predicts the row. At most one does.
    kept: np.ndarray  # [folds]: whether the fold is part of the saved model.

    @classmethod
    def single(cls, rows: int) -> Self:
        return cls(np.ones((rows, 1), bool), np.zeros((rows, 1), bool), np.ones(1, bool))

    @classmethod
    def by_group(cls, groups: np.ndarray, targets: np.ndarray, seed: int) -> Self:
        """Groups are dealt out in the order of their targets, which spreads out a rare class."""
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        if len(first) < COUNT:
            return cls.single(len(groups))
        rounds = np.tile(np.arange(COUNT), (-(-len(first) // COUNT), 1))
        dealt = np.random.default_rng(seed).permuted(rounds, axis=1).ravel()
        places = np.argsort(np.lexsort([first, targets[first]]))
        scores = dealt[places][group, None] == np.arange(COUNT)
        return cls(~scores, scores, np.ones(COUNT, bool))

    @classmethod
    def by_time(cls, times: np.ndarray) -> Self:
        """The later half is cut into periods, and each is predicted from the rows before it.

        Only the last fold, which trains on every row, is kept.
        """
        times = np.nan_to_num(times, nan=-np.inf)
        starts = np.unique(np.quantile(times, np.linspace(0.5, 1, COUNT)[:-1], method="higher"))
        starts = starts[starts > times.min()]
        period, folds = np.searchsorted(starts, times, "right")[:, None], np.arange(len(starts) + 1)
        return cls(period <= folds, period == folds + 1, folds == len(starts))

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def scored(self) -> np.ndarray:
        """Whether each row is predicted by a fold."""
        return self.scores.sum(1) > 0
