import collections
import csv
import io
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import read_manifest
from beam_jobs.images.decode import stored_jpeg
from tests.dataset.stored import command, records, rejected, snapshot
from tests.images.drawn import COPIES, class_files, encoded, ingest, scene, write
from tests.shared_data import SHARED, needs_shared_data


def splits(stored):
    return {name: record["split"] for name, record in stored.items()}


@pytest.mark.parametrize("seed", range(2))
def test_messy_folder(build, path, tmp_path, seed):
    """Every file is stored or listed once, and splits are disjoint by photo and by group."""
    random = np.random.default_rng(seed)
    files, originals = {}, {}
    for number in range(90):
        folder = random.choice(["a", "b c", "木/deep", "[d]*"])
        name = f"{folder}/{number}.{random.choice(['jpg', 'PNG', 'txt'])}"
        originals[name] = random.integers(50)
        files[name] = random.choice(list(COPIES.values()))(scene(originals[name]))
    faults = [b"", b"<html>", encoded(scene(0))[:900]]
    files |= {f"a/bad{at}.jpg": content for at, content in enumerate(faults)}
    files |= {f"a/{at}.xml": b"<box/>" for at in range(12)}
    files |= {f"__MACOSX/a/._{at}.jpg": b"x" for at in range(12)} | {"stray.jpg": b""}
    stored = build(files)

    assert set(stored) == set(originals)
    listed = [row["path"] for row in rejected(path)]
    assert sorted([*(record["path"].decode() for record in records(path)), *listed]) == sorted(
        files
    )
    triples = {(originals[name], own["related"], own["split"]) for name, own in stored.items()}
    assert len(triples) == len(set(originals.values())) == len({each[1] for each in triples})
    groups = {(originals[name], own["group"], own["split"]) for name, own in stored.items()}
    assert len(groups) == len({each[1] for each in groups})
    in_class = {(originals[name], own["label"]) for name, own in stored.items()}
    assert len({(own["group"], own["label"]) for own in stored.values()}) == len(in_class)
    schema = read_manifest(path).schema
    assert schema.groups == collections.Counter(split for _, _, split in groups)
    for name, record in stored.items():
        assert record["image"] == stored_jpeg(files[name], 256)
        assert schema.labels[record["label"]] == name.split("/")[0]
    assert snapshot(tmp_path / "in") == {tmp_path / "in" / name: files[name] for name in files}


@pytest.mark.parametrize(("each", "held"), [(2, 0), (3, 1), (20, 2)])
def test_every_class_is_stratified(build, each, held):
    stored = build(class_files("abcde", each))
    for label in range(5):
        counts = collections.Counter(r["split"] for r in stored.values() if r["label"] == label)
        assert (counts["validation"], counts["test"]) == (held, held)


def test_shards_are_balanced_and_mixed(build, path):
    build(class_files("ab", 50))
    lengths = read_manifest(path).shards["train"].values()
    assert len(lengths) > 1
    assert max(lengths) - min(lengths) <= 1
    labels = [record["label"] for record in records(path) if record["split"] == "train"]
    assert 0.3 < np.abs(np.diff(labels)).mean() < 0.7


def test_own_splits_lose_only_leaked_copies(build, path):
    files = class_files(prefix="Train/") | class_files(each=2, prefix="test/", seed=1)
    files["Train/tree/leak.jpg"] = COPIES["mirrored"](scene((1, 1, 0)))
    stored = splits(build(files))
    assert {name for name in stored if stored[name] == "test"} == {n for n in files if "test/" in n}
    assert list(stored.values()).count("validation") == 2
    assert [list(row.values()) for row in rejected(path)] == [
        ["Train/tree/leak.jpg", "", "copy of test/tree/0.jpg in the test split"]
    ]


def test_photos_keep_their_split(build, tmp_path):
    before = splits(build(class_files()))
    grown = splits(build(class_files(each=30), max_side=64))
    assert before.items() <= grown.items()
    assert collections.Counter(grown.values()) == {"train": 48, "validation": 6, "test": 6}
    (tmp_path / "in/tree").rename(tmp_path / "in/oak")
    renamed = splits(build({}, max_side=64))
    assert renamed == {name.replace("tree", "oak"): split for name, split in grown.items()}


def test_records_depend_on_neither_workers_nor_place(build, path, tmp_path):
    build(class_files(each=70), beam_flags=["--direct_num_workers=1"])
    other = tmp_path / "other" / "poses" / "1.0.0"
    zipped = shutil.make_archive(tmp_path / "moved", "zip", tmp_path / "in")
    ingest(zipped, other, beam_flags=["--direct_num_workers=4"])
    assert records(other) == records(path)
    assert read_manifest(other).fingerprint == read_manifest(path).fingerprint


def test_too_many_unreadable_photos(build, path):
    build(class_files() | {f"tree/bad{at}.jpg": b"x" for at in range(10)})
    before = snapshot(path)
    with pytest.raises(UserError, match="11 of 31 photos cannot be used"):
        build({"tree/another.jpg": b""})
    assert snapshot(path) == before
    assert len(rejected(path.parent)) == 11


def test_nothing_readable(build):
    with pytest.raises(UserError, match=r"No usable photos.*\n.*empty file"):
        build({"a/1.jpg": b"", "b/1.jpg": b""})


def test_deep_photos_share_one_scale(build, path):
    files = {
        f"{label}/{n}.png": encoded(
            Image.fromarray(np.asarray(scene(n).convert("L"), "u2") * gain), "PNG"
        )
        for label, gain in (("dim", 3), ("bright", 16))
        for n in range(4)
    }
    stored = build(files)
    dim, bright = (Image.open(io.BytesIO(stored[f"{c}/0.png"]["image"])) for c in ("dim", "bright"))
    assert np.mean(bright) == pytest.approx(np.mean(scene(0).convert("L")), abs=2)
    assert np.mean(dim) == pytest.approx(np.mean(bright) * 3 / 16, abs=2)
    assert read_manifest(path).schema.bits == 12


def test_a_few_sixteen_bit_photos_among_others_set_the_scale(build, path):
    files = {f"{'ab'[n % 2]}/{n}.png": encoded(scene(n), "PNG") for n in range(40)}
    deep = Image.fromarray(np.asarray(scene(99).convert("L"), "u2") * 16)
    build(files | {"a/deep.png": encoded(deep, "PNG")})
    assert read_manifest(path).schema.bits == 12


def test_labels_file(build, path, tmp_path, capsys):
    labels = tmp_path / "label.txt"
    labels.write_bytes(b"\xef\xbb\xbfTree \r\n\r\nlotus\r\nplank\r\n")
    assert build(class_files(each=3), labels=str(labels))["plank/0.jpg"]["label"] == 2
    assert read_manifest(path).schema.labels == ["Tree", "lotus", "plank"]
    assert "no usable photos: 'lotus'" in capsys.readouterr().out
    labels.write_text("tree\nplanck\n")
    with pytest.raises(UserError, match=r"does not list 'plank'\. Did you mean 'planck'"):
        build({}, labels=str(labels))


def test_names_stay_text(build, path, capsys):
    files = class_files(["<script>x", "=cmd", "line\nbreak", "caf\udce9"], each=3)
    files |= {"=cmd/again.jpg": files["<script>x/0.jpg"], "=cmd/<img onerror=x>": b""}
    stored = build(files)
    page = (path / "report.html").read_text()
    assert "<script" not in page
    assert "<img onerror" not in page
    assert "<b>&lt;script&gt;x</b>" in page.split("Label conflicts")[1]
    assert "under two labels" in capsys.readouterr().out
    assert stored["=cmd/again.jpg"]["split"] == "train"
    assert rejected(path)[0]["path"] == "'=cmd/<img onerror=x>"
    assert len((path / "label.labels.txt").read_text().splitlines()) == 4


def test_dataset_cannot_lie_in_the_input(tmp_path):
    with pytest.raises(UserError, match="inside the input"):
        ingest(str(write(tmp_path, class_files(each=1))), tmp_path / "out/poses/1.0.0")


def test_command_is_quiet_and_a_rerun_is_light(tmp_path):
    flags = f"--input={write(tmp_path / 'in', class_files())}", f"--data_dir={tmp_path}/data"
    first = command("beam_jobs.images", *flags)
    assert first.stdout.startswith("Stored 20 photos: 16 train, 2 validation, 2 test.")
    assert all(line.startswith("Reading photos") for line in first.stderr.splitlines() if line)
    again = command("beam_jobs.images", *flags, python=(sys.executable, "-X", "importtime"))
    assert "up to date" in again.stdout
    assert "apache_beam" not in again.stderr
    assert "tensorflow" not in again.stderr
    wrong = command("beam_jobs.images", *flags, "--max_sides=9")
    assert wrong.returncode == 1
    assert wrong.stderr.endswith("knows --max_sides. Did you mean '--max_side'?\n")
    assert len(wrong.stderr.splitlines()) == 1


@needs_shared_data
def test_real_copies_share_a_split(path):
    ingest(str(SHARED / "photos"), path)
    stored = {record["path"].decode(): record for record in records(path)}
    listed = collections.defaultdict(set)
    with (SHARED / "photos-copies.csv").open() as file:
        for row in csv.DictReader(file):
            listed[row["group"]].add(stored[row["path"]]["split"])
    assert sum(len(own) > 1 for own in listed.values()) <= 0.02 * len(listed)
    assert np.bincount([record["group"] for record in stored.values()]).max() <= 12
