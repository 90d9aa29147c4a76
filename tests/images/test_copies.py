import hashlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

from beam_jobs.images import decode
from beam_jobs.images.copies import across, neighbours, sketch
from beam_jobs.images.copies.within import find_sets
from tests.images.drawn import COPIES, cropped, encoded, figure, part, scene, shot


def sketched(contents):
    shrunk = [decode.decode(content, 256) for content in contents]
    digests = [hashlib.sha256(photo.tobytes()).hexdigest() for photo, _ in shrunk]
    return sketch.sketch([sketch.thumbnail(*pair) for pair in shrunk]), digests


def sets_of(photos, names=None):
    contents = [each if isinstance(each, bytes) else encoded(each, quality=90) for each in photos]
    blank = [""] * len(contents)
    return find_sets(*sketched(contents), blank, names or blank)


def count(firsts):
    return len(set(firsts.tolist()))


def together(firsts, size):
    """Whether each `size` photos in a row lie in one set."""
    return (firsts.reshape(-1, size) == firsts[::size, None]).all()


def form(seed):
    photo, random = Image.new("L", (210, 297), 255), np.random.default_rng(seed)
    for line in range(16):
        filled = random.integers(10**5) if line % 8 == 3 else "________"
        ImageDraw.Draw(photo).text((20, 20 + 16 * line), f"Answer to question {line}: {filled}", 0)
    return photo


def disc(seed):
    random = np.random.default_rng(seed)
    photo = Image.new("RGB", (128, 128), "white")
    corner = random.integers(0, 80, 2)
    ImageDraw.Draw(photo).ellipse([*corner, *(corner + random.integers(20, 48))], "red")
    return photo


@pytest.mark.parametrize("draw", [scene, figure])
def test_copies_are_duplicates(draw):
    found = sets_of(copy(draw(seed)) for seed in range(20) for copy in COPIES.values()).duplicates
    assert together(found, len(COPIES))
    assert count(found) == 20


def test_copies_join_across_classes_and_mirror_images_are_told_apart():
    contents = [copy(scene(seed)) for seed in range(10) for copy in COPIES.values()]
    classes = np.arange(60) % len(COPIES)
    same, mirrored = across.find_copies(*sketched(contents), classes, np.ones(60))
    assert together(neighbours.components(60, same, mirrored), len(COPIES))
    duplicates = neighbours.components(60, same).reshape(10, -1)
    assert together(duplicates[:, :-1].ravel(), len(COPIES) - 1)
    assert count(duplicates.ravel()) == 20


def skeleton(photo, seed):
    photo, joints = photo.copy(), np.random.default_rng(seed).uniform(0.1, 0.9, (8, 2))
    ImageDraw.Draw(photo).line((joints * photo.size).ravel().tolist(), "lime", 2)
    return photo


def captioned(photo, _):
    photo = photo.copy()
    ImageDraw.Draw(photo).rectangle((0, 0.8 * photo.height, *photo.size), "black")
    return photo


EDITS = {
    "cropped": lambda photo, _: cropped(photo, 0.1, 0.03, 0, 0.1),
    "drawn on": skeleton,
    "drawn on and shrunk": lambda photo, seed: skeleton(photo, seed).resize((90, 68)),
    "captioned": captioned,
    "on its side": lambda photo, seed: photo.rotate(90 + seed % 2 * 180, expand=True),
    "upside down": lambda photo, seed: photo.transpose([1, 3][seed % 2]).resize((100, 75)),
    "moved by a pixel": lambda photo, _: photo.rotate(0, translate=(1, 0), fillcolor="grey"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_photos_are_related_and_no_duplicates(edit):
    photos = [scene(seed) for seed in range(40)]
    edited = [EDITS[edit](photo, seed) for seed, photo in enumerate(photos)]
    mixed = np.random.default_rng(0).permutation(80)
    sets = sets_of([(photos + edited)[at] for at in mixed])
    originals, twins = sets.related[np.argsort(mixed)].reshape(2, -1)
    assert (originals == twins).mean() >= 0.95
    assert count(originals) >= 36
    assert count(sets.duplicates) == 80


BURSTS = {
    "hand-held": shot,
    "nearly still": lambda seed, frame: shot(seed, frame, 0.15),
    "tripod": lambda seed, frame: figure((seed, frame), scene(seed, (120, 120))),
    "pan": lambda seed, frame: scene(seed, (300, 100)).crop((12 * frame, 0, 12 * frame + 120, 100)),
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("camera", BURSTS)
def test_each_burst_is_one_set(camera, shuffled):
    frames = [BURSTS[camera](seed, frame) for seed in range(8) for frame in range(8)]
    order = np.random.default_rng(0).permutation(64) if shuffled else np.arange(64)
    sets = sets_of([frames[at] for at in order])
    assert together(sets.related[np.argsort(order)], 8)
    assert count(sets.related) >= 6
    assert count(sets.duplicates) >= 60


def test_one_clip_is_cut_in_order():
    clip = scene(0, (700, 100))
    sets = sets_of(clip.crop((10 * at, 0, 10 * at + 120, 100)) for at in range(50))
    assert sets.cut
    assert sets.related.tolist() == [0] * 40 + [40] * 5 + [45] * 5


def test_kinds_of_photo_are_no_bursts():
    tints = [Image.new("RGB", (120, 90), colour) for colour in ("green", "orange", "navy")]
    photos = [Image.blend(scene(seed), tints[seed // 20], 0.5) for seed in range(60)]
    sets = sets_of(photos, [str(seed // 20) for seed in range(60)])
    assert count(sets.related) == 60
    assert sets.evidence.same_scene < 0.15 * sets.evidence.pairs


LOOK_ALIKES = {
    "plain ground": figure,
    "one backdrop": lambda seed: figure(seed, scene(0, (200, 200)), height=0.3),
    "one shape": disc,
    "parts": lambda seed: part(seed, seed % 2),
    "forms": form,
    "flat colours": lambda seed: Image.new("RGB", (40, 40), (seed % 8 * 30, seed // 8 * 30, 90)),
    "noise": lambda seed: Image.fromarray(
        np.random.default_rng(seed).integers(100, 140, (64, 64, 3), np.uint8)
    ),
}


@pytest.mark.parametrize("size", [5, 60])
@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_look_alikes_stay_apart(kind, size):
    sets = sets_of(LOOK_ALIKES[kind](seed) for seed in range(size))
    assert count(sets.duplicates) == size
    assert count(sets.related) >= 0.8 * size - 1


def test_a_copy_is_found_among_look_alikes():
    parts = [part(seed) for seed in range(40)]
    sets = sets_of([*parts, *(photo.resize((128, 128)) for photo in parts[:5])])
    assert sets.duplicates.tolist() == [*range(40), *range(5)]


def test_slow_drift_makes_no_chain_of_duplicates():
    frames = [encoded(Image.blend(scene(0), scene(1), step / 150), "PNG") for step in range(150)]
    assert np.bincount(sets_of(frames).duplicates).max() < 50


def test_many_copies_of_one_photo_are_one_group():
    photo = scene(0, (240, 180))
    sets = sets_of(photo.resize((side, side * 3 // 4)) for side in range(100, 260, 4))
    assert count(sets.duplicates) == 1


def test_cells_stay_small_when_all_photos_look_alike():
    sketches = np.zeros(6000, sketch.SKETCH)
    digests = [hashlib.sha256(bytes(at)).hexdigest() for at in range(6000)]
    cells = across.Cells.fit(sketches[:600], digests[:600])
    sizes = [len(members) for _, members in cells.divide(sketches, digests)]
    assert sum(sizes) == 2 * 6000
    assert max(sizes) < 700


def test_neighbours_are_found_in_small_leaves(monkeypatch):
    compared = []
    search = neighbours._nearest_in_leaf

    def counting(vectors, *rest):
        compared.append(len(vectors) ** 2)
        return search(vectors, *rest)

    monkeypatch.setattr(neighbours, "_nearest_in_leaf", counting)
    random = np.random.default_rng(0)
    points = random.normal(size=(5000, 64))
    vectors = np.concatenate([points, points + random.normal(0, 0.02, points.shape)])
    pairs = neighbours.near_pairs(vectors.astype(np.float32), count=3, within=1)
    assert sorted(pairs.tolist()) == [[at, at + 5000] for at in range(5000)]
    assert sum(compared) < 1536 * len(vectors)
