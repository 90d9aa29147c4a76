"""What is held out, and how it stays so when the input changes."""

import collections
import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import read_manifest
from beam_jobs.images import pipeline, shrink, splits
from beam_jobs.images.copies import across
from beam_jobs.images.job import PhotoJob
from tests.dataset.stored import rejected, snapshot
from tests.images.drawn import COPIES, class_files, encoded, ingest, part, scene, shot, write


def splits_by(stored, key):
    found = collections.defaultdict(set)
    for name, record in stored.items():
        found[key(name)].add(record["split"])
    return found


def held_out_whole(stored, key):
    found = splits_by(stored, key).values()
    return all(len(own) == 1 for own in found) and len(set().union(*found)) == 3


def rule(path):
    return read_manifest(path).schema.split


@pytest.mark.parametrize("seed", range(3))
def test_no_burst_or_copy_straddles_splits(build, path, seed):
    """Each scene has a random label, so a model could only know a test photo's by a leak."""
    random = np.random.default_rng(seed)
    files, scenes = {}, {}
    for number in range(100 * seed, 100 * seed + 40):
        frames = [
            shot(number, frame, random.uniform(0.2, 1)) for frame in range(random.integers(1, 9))
        ]
        contents = [encoded(frame) for frame in frames]
        contents += [copy(frames[0]) for copy in COPIES.values() if random.random() < 0.2]
        label = random.choice(["a", "b", "c"])
        for content in contents:
            name = f"{label}/IMG_{len(files)}.jpg"
            files[name], scenes[name] = content, number
    stored = build(files)
    assert held_out_whole(stored, scenes.get)
    assert 0.65 < read_manifest(path).count("train") / len(files) < 0.9
    assert rule(path).by == "group"
    assert rule(path).sentence in (path / "report.html").read_text()


def test_people_are_held_out_in_every_class(build, path, capsys):
    names = ["Ana", "Björn", "千夏", "Dev", "Eun", "Femi"]
    files = {
        f"{label}/{name}/{frame}.jpg": encoded(shot(10 * person + index, frame))
        for person, name in enumerate(names)
        for index, label in enumerate("ab")
        for frame in range(4)
    }
    stored = build(files)
    assert held_out_whole(stored, lambda name: name.split("/")[1])
    assert len({record["related"] for record in stored.values()}) == len(names)
    assert len({record["group"] for record in stored.values()}) == len(files)
    assert "measures new subfolders" in capsys.readouterr().out
    assert not held_out_whole(build({}, split_by="random"), lambda name: name.split("/")[1])
    assert rule(path).by == "random"
    # Now most people lie in two splits, which must not leave test empty.
    assert held_out_whole(build({}), lambda name: name.split("/")[1])


def test_a_blank_frame_in_every_clip_joins_no_clips(build):
    clips = [f"{'ab'[number % 2]}/clip{number}" for number in range(8)]
    files = {f"{c}/{t}.jpg": encoded(shot(n, t)) for n, c in enumerate(clips) for t in range(4)}
    stored = build(files | {f"{clip}/end.jpg": encoded(Image.new("RGB", (9, 9))) for clip in clips})
    assert held_out_whole(stored, lambda name: name.split("/")[1] if name in files else "blank")


def test_kinds_of_photo_are_no_groups_unless_asked(build, path):
    tints = {"outdoors": "green", "indoors": "orange", "night": "navy"}
    files = {
        f"{label}/{kind}/{number}.jpg": encoded(
            Image.blend(
                scene((ord(label), len(kind), number)), Image.new("RGB", (120, 90), tint), 0.5
            )
        )
        for label in "ab"
        for kind, tint in tints.items()
        for number in range(10)
    }
    assert len({record["related"] for record in build(files).values()}) == 60
    assert (rule(path).by, read_manifest(path).count("test")) == ("random", 6)
    assert held_out_whole(build({}, split_by="folder"), lambda name: name.split("/")[1])


def test_a_group_column_divides_what_the_users_splits_leave_open(build, path):
    files = {f"{number}.jpg": encoded(scene(number)) for number in range(72)}
    rows = [f"{n}.jpg,{'ab'[n % 2]},p{n // 6},{'test' if n < 12 else ''}" for n in range(72)]
    stored = build(
        files | {"l.csv": "\n".join(["path,label,group,split", *rows, rows[20]]).encode()}
    )
    assert held_out_whole(stored, lambda name: int(name[:-4]) // 6)
    assert [read_manifest(path).count(split) for split in ("validation", "test")] == [6, 12]
    assert rule(path).by == "own"
    assert list(rejected(path)[0].values()) == ["20.jpg", "74", "repeats another row"]


def test_classes_of_two_groups_take_turns(build):
    files = {f"{number}.jpg": encoded(scene(number)) for number in range(32)}
    rows = ["path,label,person", *(f"{n}.jpg,c{n // 8},p{n // 4}" for n in range(32))]
    stored = build(files | {"l.csv": "\n".join(rows).encode()})
    assert held_out_whole(stored, lambda name: int(name[:-4]) // 4)


def test_parts_on_a_plain_ground_are_all_used(build, path):
    build({f"{n % 2}/{n}.jpg": encoded(part(n, n % 2), quality=90) for n in range(100)})
    assert read_manifest(path).schema.groups == {"train": 80, "validation": 10, "test": 10}


def test_mirrored_classes_are_no_conflict(build, path, capsys):
    files = {f"left/{number}.jpg": encoded(scene(number)) for number in range(20)}
    files |= {f"right/{n}.jpg": encoded(ImageOps.mirror(scene(n))) for n in range(20)}
    assert held_out_whole(build(files), lambda name: name.split("/")[1])
    assert read_manifest(path).schema.groups == {"train": 32, "validation": 4, "test": 4}
    assert "two labels" not in capsys.readouterr().out


def test_own_splits_keep_related_photos_and_name_them(build, capsys):
    files = class_files(prefix="train/") | class_files(each=2, prefix="test/", seed=1)
    files["test/tree/crop.jpg"] = encoded(scene((0, 1, 3)).crop((8, 4, 116, 86)))
    files["train/plank/mislabelled.jpg"] = files["test/tree/0.jpg"]
    stored = build(files)
    assert files.keys() - stored.keys() == {"train/plank/mislabelled.jpg"}
    assert stored["test/tree/crop.jpg"]["related"] == stored["train/tree/3.jpg"]["related"]
    assert "related to a training photo: 'test/tree/crop.jpg'." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (class_files(["tree"], 5), "one class, 'tree'"),
        (class_files(["tree"], 5) | {"plank/1.jpg": b""}, "one class, 'tree'"),
        (
            class_files(each=2, prefix="train/") | class_files(["planks", "trees"], 2, "test/"),
            "Is its 'planks' the 'plank' of train",
        ),
    ],
)
def test_refusals(build, path, files, message):
    with pytest.raises(UserError, match=message):
        build(files)
    assert not path.exists()


def test_large_classes_are_compared_in_parts_and_cells(build, monkeypatch):
    for module in (pipeline, across):
        monkeypatch.setattr(module, "CELL", 64)
    monkeypatch.setattr(shrink, "LARGEST_PART", 50)
    files = class_files(each=70)
    files |= {f"tree/z{n}.jpg": COPIES["halved"](scene((0, n % 2, n))) for n in range(10)}
    stored = build(files)
    for number in range(10):
        pair = (
            stored[f"tree/z{number}.jpg"],
            stored[f"{('plank', 'tree')[number % 2]}/{number}.jpg"],
        )
        assert len({(record["group"], record["split"]) for record in pair}) == 1
    assert len({record["group"] for record in stored.values()}) == 140


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.integers(0, 2), st.integers(1, 30), min_size=1), max_size=40))
def test_dealing_leaves_every_class_in_train_and_fills_what_it_can(sizes):
    units = [splits.Unit(own, frozenset(), False, bytes([n])) for n, own in enumerate(sizes)]
    classes = {
        label: (sum(own.get(label, 0) for own in sizes), sum(label in own for own in sizes))
        for label in set().union(*sizes)
    }
    quotas = splits.quotas(classes, ["validation", "test"])
    dealt = splits.deal(units, quotas, quotas, {})
    for label in classes:
        found = {split for own, split in zip(sizes, dealt, strict=True) if label in own}
        assert "train" in found
        if sum(own.keys() == {label} for own in sizes) >= 3:
            assert len(found) == 3


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """An input and its dataset, with splits.json as format version 1 wrote it."""
    folder = tmp_path_factory.mktemp("first")
    ingest(write(folder / "in", class_files()), folder / "poses/1.0.0")
    history = folder / "poses/1.0.0/splits.json"
    history.write_text(json.dumps(json.loads(history.read_text()), separators=(",", ":")))
    return folder


def renamed(files):
    return {
        f"{name.split('/')[0]}/IMG {n}.jpeg": own for n, (name, own) in enumerate(files.items())
    }


LATER = {
    "moved": (class_files(), True),
    "grown": (class_files(each=100), True),
    "relabelled": (class_files(["oak", "elm"]), True),
    "renamed and grown": (renamed(class_files(each=100)), True),
    "other photos of the same names": (class_files(seed=1), False),
    "other photos, and one that is known": (class_files(seed=1) | class_files(["tree"], 1), False),
}


@pytest.mark.parametrize("later", LATER)
def test_only_the_same_photos_continue_a_dataset(first, tmp_path, later):
    (files, expected), path = LATER[later], first / "poses/1.0.0"
    job = PhotoJob(str(write(tmp_path, files)))
    assert job.continues(read_manifest(path), str(path)) == expected


def test_other_photos_at_the_same_path_continue_nothing(build, path, tmp_path):
    build(class_files(each=4))
    job = PhotoJob(str(write(tmp_path / "in", class_files(each=4, seed=1))))
    assert not job.continues(read_manifest(path), str(path))


def test_a_test_split_that_is_taken_away_is_not_remembered(build, path, tmp_path):
    train, test = class_files(each=10), renamed(class_files(each=10, seed=1))
    build({f"train/{n}": own for n, own in train.items()} | {f"test/{n}": test[n] for n in test})
    shutil.rmtree(tmp_path / "in")
    build(train | test)
    assert (rule(path).by, read_manifest(path).count("test")) == ("random", 4)


def test_validation_stays_while_a_test_split_in_file_names_does(build):
    def named(files, split):
        return {name.replace("/", f"/{split}_"): own for name, own in files.items()}

    before = build(
        named(class_files(each=20), "train") | named(class_files(each=4, seed=1), "test")
    )
    after = build(named(class_files(each=60), "train"))
    assert all(after[name]["split"] == record["split"] for name, record in before.items())


def test_the_history_of_format_version_1_is_honoured(first, build, path):
    shutil.copytree(first / "poses/1.0.0", path)
    before = {name: split for name, _, split in json.loads((path / "splits.json").read_text())}
    stored = build(class_files(each=30))
    assert {name: stored[name]["split"] for name in before} == before


@pytest.mark.parametrize("damage", [b"", b"\xff", b"{}x", b"[1]", b'[\n["a","b","train"],\n', b"7"])
def test_a_damaged_history_is_named(first, build, path, damage):
    shutil.copytree(first / "poses/1.0.0", path)
    (path / "splits.json").write_bytes(damage)
    before = snapshot(path)
    with pytest.raises(UserError, match=r"splits\.json is damaged.*delete it"):
        build(class_files())
    assert snapshot(path) == before
