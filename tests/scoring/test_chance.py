"""Where there is nothing to learn, the test interval says so.

Ingest and scoring are the real ones. The model is the worst case: it gives the label of the nearest
training example, so any leak between the splits scores 100%.
"""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from beam_jobs.images.decode import decode
from beam_jobs.options import TableOptions
from tests.images import drawn
from tests.scoring import chance
from tests.tables import made
from train.images.splits import open_splits
from train.runs.datasets import open_dataset
from train.scoring.outcomes import Outcomes
from train.scoring.scores import score
from train.tables import identity

RUNS = 20


def row_splits(input, place):
    made.ingest(input, TableOptions(target="y"), "made", place)
    dataset = open_dataset(place, "made")
    for split in ("train", "test"):
        (rows,) = identity.stored_blocks(dataset, [split])
        yield np.c_[rows["a"], rows["b"]], rows["y"], identity.groups(dataset.schema, rows)


def photo_splits(input, place):
    drawn.ingest(input, place / "made" / "1.0.0")
    for split in open_splits(open_dataset(place, "made"), ["train", "test"]).values():
        jpegs = split.fetch(range(len(split))).values()
        pixels = [np.ravel(decode(jpeg, 64)[0].resize((4, 4))) for jpeg in jpegs]
        yield np.float32(pixels), split.labels, split.related


@pytest.mark.parametrize(
    ("make", "splits"),
    [(chance.entities, row_splits), (chance.copies, row_splits), (chance.bursts, photo_splits)],
)
def test_the_interval_covers_chance(make, splits, tmp_path_factory):
    covered = 0
    for seed in range(RUNS):
        place = tmp_path_factory.mktemp("chance")
        input = make(np.random.default_rng(seed), place)
        (known, labels, _), (asked, targets, groups) = splits(input, place)
        logits = np.eye(2)[labels[cdist(asked, known).argmin(1)]]
        low, high = score(Outcomes(targets, logits, groups, np.eye(2)[0]))["accuracy_interval"]
        covered += low <= 0.5 <= high
    assert covered >= 18
