import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.common.labels import merge_spellings, natural_order


def merged(counts, *rule):
    return merge_spellings({("train", name): count for name, count in counts.items()}, *rule)[0]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"Yes": 50, "yes": 49, "No": 50, "NO": 40}, {"yes": "Yes", "NO": "No"}),
        ({"Cat": 9, "cat": 10, "dog": 20}, {"Cat": "cat"}),
        ({"Y": 500, "y": 3, "N": 400}, {"y": "Y"}),
        ({"A": 50, "a": 40, "B": 50, "b": 30}, {}),
        ({"AA": 30, "Aa": 50, "aa": 20}, {}),
        (dict.fromkeys("AaEeQqZz1", 9), {}),
    ],
)
def test_the_data_decides(counts, expected):
    assert merged(counts) == expected


def test_splits_that_each_have_their_own_spelling_are_merged():
    counts = {("train", "A"): 9, ("train", "B"): 9, ("test", "a"): 8, ("test", "b"): 8}
    assert merge_spellings(counts)[0] == {"a": "A", "b": "B"}


@pytest.mark.parametrize(
    "counts",
    [dict.fromkeys("MmFf", 20), dict.fromkeys(["Polish", "polish", *"bcdefgh"], 20)],
)
def test_otherwise_a_flag_does(counts):
    with pytest.raises(UserError, match="--class_case=merge"):
        merged(counts)
    assert merged(counts, "merge")
    assert not merged(counts, "keep")


def test_numbered_classes_sort_naturally():
    assert natural_order(["p10", "p2", "p1"]) == ["p1", "p2", "p10"]
