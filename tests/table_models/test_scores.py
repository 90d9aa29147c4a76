"""Scores for classes, against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from train.scoring.outcomes import Outcomes
from train.scoring.ranking import Ranking
from train.scoring.scores import score


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5))))
def test_ranking_scores_follow_their_definitions_despite_ties(pairs):
    is_positive, scores = map(np.array, zip((True, 2), (False, 3), *pairs, strict=True))
    ranking = Ranking.of(is_positive, scores)
    gaps = scores[is_positive, None] - scores[~is_positive]
    assert ranking.roc_auc() == pytest.approx(np.mean((np.sign(gaps) + 1) / 2))
    precisions = [is_positive[scores >= own].mean() for own in scores[is_positive]]
    assert ranking.average_precision() == pytest.approx(np.mean(precisions))


def scored(labels, guesses, shares):
    logits = np.eye(len(shares))[guesses]
    return score(Outcomes(np.array(labels), logits, np.arange(len(labels)), np.array(shares)))


def test_each_class_counts_alike():
    scores = scored([0] * 8 + [1, 2], [0] * 9 + [2], [0.8, 0.1, 0.1])
    assert scores["accuracy"] == 0.9 and scores["balanced_accuracy"] == pytest.approx(2 / 3)
    assert scores["macro_f1"] == pytest.approx((16 / 17 + 0 + 1) / 3)


@pytest.mark.parametrize(
    ("labels", "shares", "headline"),
    [
        ([0, 1], [0.7, 0.3], "accuracy"),
        ([0, 1], [0.06, 0.94], "roc_auc"),
        ([1, 1], [0.06, 0.94], "accuracy"),  # There is nothing to rank.
        ([0, 1], [0.49, 0.49, 0.02], "balanced_accuracy"),
    ],
)
def test_with_a_rare_class_accuracy_is_not_the_headline(labels, shares, headline):
    assert scored(labels, labels, shares)["headline"] == headline
