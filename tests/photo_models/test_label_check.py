import numpy as np
import pytest
from PIL import Image

from tests.photo_models import tiny
from train.images import label_check
from train.images.splits import Split


def clusters(classes, count, wrong, seed):
    """Features, and labels of which the first `wrong` are another class's."""
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % classes
    features = random.normal(size=(classes, 64))[labels] + 1.5 * random.normal(size=(count, 64))
    labels[:wrong] = (labels[:wrong] + random.integers(1, classes, wrong)) % classes
    return features, labels


def listed(features, labels, related):
    return np.flatnonzero(
        label_check.judge([features], labels, related)[1] >= label_check.LISTED_FROM
    )


@pytest.mark.parametrize(("classes", "count", "wrong"), [(2, 100, 3), (12, 240, 8), (5, 100, 0)])
def test_swapped_labels_are_listed_and_few_others(classes, count, wrong):
    lists = [listed(*clusters(classes, count, wrong, seed), np.arange(count)) for seed in range(10)]
    found = np.concatenate(lists) < wrong
    assert found.sum() >= 0.9 * 10 * wrong and (~found).sum() <= 10


def test_related_photos_do_not_vouch_for_each_other():
    features, labels = clusters(4, 120, 1, 0)
    burst = np.r_[np.zeros(8, int), np.arange(1, 120)]
    assert set(range(8)) <= set(listed(features[burst], labels[burst], burst))


def test_a_class_of_one_burst_is_not_doubted():
    features, labels = clusters(4, 120, 0, 0)
    assert not len(listed(features, labels, np.where(labels == 2, -1, np.arange(120))))


def test_a_dataset_judged_in_parts_names_the_right_photos(monkeypatch):
    monkeypatch.setattr(label_check, "PHOTOS_AT_ONCE", 100)
    features, labels = clusters(3, 300, 3, 1)
    rows = {"train": np.r_[3:150, 0, 150:297, 1], "test": np.r_[297:299, 2], "validation": [299]}
    splits = {
        name: Split([], [], labels[own], np.array(own), np.array(own), {})
        for name, own in rows.items()
    }
    doubts = label_check.find_doubts(
        splits, "abc", lambda name, numbers: [[features[rows[name]][numbers]]]
    )
    assert {0, 1, 2} == {doubt.path for doubt in doubts[:3]}


def test_a_run_lists_a_misfiled_photo_that_it_trained_on(home, tmp_path):
    random = np.random.default_rng(0)
    for split, count in (("train", 12), ("val", 2), ("test", 2)):
        for channel, name in enumerate(("red", "green")):
            (folder := tmp_path / "photos" / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(0, 90, (8, 8, 3), np.uint8)
                pixels[..., channel] += 150
                Image.fromarray(pixels).resize((64, 64)).save(folder / f"{number}.png")
    (tmp_path / "photos/train/red/3.png").rename(tmp_path / "photos/train/green/=odd.png")
    tiny.build_dataset(tmp_path / "photos", tmp_path / "data")
    folder = tiny.train(home, tmp_path / "m", data_dir=tmp_path / "data", epochs=2)
    (row,) = tiny.rows(folder.path / "labels_to_check.csv")
    assert list(row.values())[:4] == ["train", "train/green/=odd.png", "green", "red"]
    assert "looks like <b>red</b>" in (folder.path / "report.html").read_text()
