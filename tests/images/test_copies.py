import hashlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

from beam_jobs.images import decode
from beam_jobs.images.copies import neighbours, sketch
from beam_jobs.images.copies.grouping import group_copies
from tests.images.drawn import COPIES, cropped, encoded, figure, scene


def groups_of(contents, labels=None):
    photos = [decode.decode(content, 256)[0] for content in contents]
    digests = [hashlib.sha256(photo.tobytes()).hexdigest() for photo in photos]
    sketches = sketch.sketch([sketch.thumbnail(photo) for photo in photos])
    return group_copies(digests, labels or ["a"] * len(photos), sketches)


def disc(seed):
    random = np.random.default_rng(seed)
    photo = Image.new("RGB", (128, 128), "white")
    corner = random.integers(0, 80, 2)
    ImageDraw.Draw(photo).ellipse([*corner, *(corner + random.integers(20, 48))], "red")
    return photo


@pytest.mark.parametrize("draw", [scene, figure])
def test_copies_join_even_under_other_labels(draw):
    contents = [copy(draw(seed)) for seed in range(20) for copy in COPIES.values()]
    groups = groups_of(contents, list(COPIES) * 20).reshape(20, -1)
    assert (groups == groups[:, :1]).all()
    assert len(set(groups[:, 0])) == 20


def test_recrops_join():
    photos = [scene(seed) for seed in range(40)]
    crops = [cropped(photo, 0.1, 0.03, 0, 0.1) for photo in photos]
    originals, copies = groups_of(map(encoded, photos + crops)).reshape(2, -1)
    assert len(set(originals)) == 40
    assert (originals == copies).mean() >= 0.9


LOOK_ALIKES = {
    "plain ground": figure,
    "one backdrop": lambda seed: figure(seed, scene(0, (200, 200)), height=0.3),
    "one shape": disc,
    "flat colours": lambda seed: Image.new("RGB", (40, 40), (seed % 8 * 30, seed // 8 * 30, 90)),
    "noise": lambda seed: Image.fromarray(
        np.random.default_rng(seed).integers(100, 140, (64, 64, 3), np.uint8)
    ),
}


@pytest.mark.parametrize("count", [2, 5, 60])
@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_look_alikes_stay_apart(kind, count):
    contents = [encoded(LOOK_ALIKES[kind](seed)) for seed in range(count)]
    assert len(set(groups_of(contents))) == count


def test_slow_drift_does_not_chain():
    frames = [encoded(Image.blend(scene(0), scene(1), step / 150), "PNG") for step in range(150)]
    assert np.bincount(groups_of(frames)).max() < 50


def test_many_copies_of_one_photo_are_one_group():
    photo = scene(0, (240, 180))
    contents = [encoded(photo.resize((side, side * 3 // 4))) for side in range(100, 260, 4)]
    assert set(groups_of(contents)) == {0}


def test_order_plays_no_part():
    contents = [copy(scene(seed)) for seed in range(6) for copy in COPIES.values()]
    assert groups_of(contents).tolist() == groups_of(contents[::-1]).tolist()[::-1]


def test_neighbours_are_found_in_small_leaves(monkeypatch):
    compared = []
    search = neighbours._nearest_in_leaf

    def counting(vectors, leaf, *rest):
        compared.append(len(leaf) ** 2)
        return search(vectors, leaf, *rest)

    monkeypatch.setattr(neighbours, "_nearest_in_leaf", counting)
    random = np.random.default_rng(0)
    points = random.normal(size=(5000, 64))
    vectors = np.concatenate([points, points + random.normal(0, 0.02, points.shape)])
    pairs = neighbours.near_pairs(vectors.astype(np.float32), count=3, within=1)
    assert sorted(pairs.tolist()) == [[at, at + 5000] for at in range(5000)]
    assert sum(compared) < 1024 * len(vectors)
