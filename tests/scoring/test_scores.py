"""Intervals, cautions and comparisons, on made-up outcomes."""

import numpy as np
import pytest

from train import UserError
from train.scoring import intervals, measures
from train.scoring.comparison import compare
from train.scoring.outcomes import TARGET, Outcomes
from train.scoring.scores import is_near_perfect, score
from train.scoring.summary import summarize


def answers(right, groups=None, rows=None):
    """A classifier that is right on these examples of two even classes."""
    rows = np.arange(len(right)) if rows is None else rows
    targets = rows % 2
    logits = np.eye(2)[np.where(right, targets, 1 - targets)]
    identity = {TARGET: targets, "x": rows}
    return Outcomes(targets, logits, rows if groups is None else groups, np.eye(2)[0], identity)


def numbers(errors, groups):
    targets = np.linspace(-3, 3, len(errors))
    return Outcomes(targets, targets + errors, groups, np.array(0.0))


@pytest.mark.parametrize("count", [30, 600])
def test_intervals_cover_the_truth_when_groups_hang_together(count):
    random, covered = np.random.default_rng(count), []
    for _ in range(200 if count < 100 else 60):
        groups = np.repeat(np.arange(count), random.integers(1, 12, count))
        right = (random.random(count) < 0.8)[groups]
        errors = 0.8 * random.normal(size=count)[groups] + 0.6 * random.normal(size=len(groups))
        share = intervals.interval(measures.ACCURACY, answers(right, groups))
        error = intervals.interval(measures.RMSE, numbers(errors, groups))
        covered.append([share[0] <= 0.8 <= share[1], error[0] <= 1 <= error[1]])
    assert (np.mean(covered, 0) >= 0.9).all()


def test_copies_of_an_example_do_not_narrow_the_interval():
    right = np.arange(50) < 40
    once = score(answers(right))
    assert once["accuracy_interval"] == pytest.approx([0.6696, 0.8876], abs=1e-4)  # Wilson's.
    copied = score(answers(right.repeat(20), np.arange(50).repeat(20)))
    assert copied["accuracy_interval"] == pytest.approx(once["accuracy_interval"], abs=0.01)
    flawless = score(answers(np.ones(1000, bool), np.arange(1000) // 100))
    assert flawless["accuracy_interval"] == pytest.approx([0.7225, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("outcomes", "said", "unsaid"),
    [
        (answers(np.arange(200) < 180), "A constant guess scores 50.0%", "beat"),
        (answers(np.arange(200) < 90), "does not beat the constant guess.", "too little"),
        (answers(np.arange(200) < 104), "by more than chance could", "too little"),
        (answers(np.ones(190, bool), np.arange(190) // 10), "rests on 19 independent", "beat"),
        (answers(np.ones(20, bool)), "on 20.", "too little"),
        (numbers(np.ones(9), np.zeros(9)), "RMSE 1 (95% interval unknown)", "nan"),
    ],
)
def test_the_summary_says_how_far_to_believe_a_score(outcomes, said, unsaid):
    text = summarize({"test": score(outcomes, "It is of new people.")})
    assert said in text and unsaid not in text and "It is of new people." in text


def test_near_perfect_goes_by_the_constant_guess():
    rows = np.arange(1000)
    assert is_near_perfect(score(answers(rows > 2))) and not is_near_perfect(
        score(answers(rows > 60))
    )
    assert is_near_perfect(score(numbers(np.full(1000, 0.05), rows)))
    assert not is_near_perfect(score(numbers(np.full(1000, 0.5), rows)))


def test_a_comparison_pairs_the_shared_examples():
    rows = np.arange(400)
    theirs = np.random.default_rng(0).permutation(np.arange(100, 500))
    # Their intervals overlap, but the second is right wherever the first is.
    first, second = answers(rows % 20 < 14), answers(theirs % 20 < 15, rows=theirs)
    result = compare(["a", "b"], first, second)
    assert (result.count, result.scores, result.better) == (300, (0.7, 0.75), "b")
    assert result.margin == pytest.approx(1.968 * np.sqrt(0.05 * 0.95 / 299), rel=1e-3)
    assert "-5.0% (95% interval -7.5% to -2.5%).\nb is better." in str(result)
    assert "Neither" in str(compare(["a", "b"], first, answers(rows % 20 >= 5)))
    same = answers(np.ones(25, bool))  # That they agree on 25 proves no more than this.
    assert "(95% interval -13.3% to +13.3%)" in str(compare(["a", "b"], same, same))
    assert "too little" in str(compare(["a", "b"], first, answers(np.ones(19, bool))))
    with pytest.raises(UserError, match="share no held-out example"):
        compare(["a", "b"], first, answers(np.ones(9, bool), rows=np.arange(900, 909)))
