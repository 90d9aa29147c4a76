import json
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from apache_beam.io.tfrecordio import _TFRecordUtil

from beam_jobs.common.errors import UserError
from beam_jobs.dataset import swap
from beam_jobs.dataset.draft import Contents, Draft
from beam_jobs.dataset.manifest import find_damage, read_manifest
from beam_jobs.dataset.rejected import Rejected, save_part
from beam_jobs.dataset.shards import frame, write_shard
from beam_jobs.images.schema import PhotoSchema
from tests.dataset.stored import snapshot


@pytest.fixture
def path(tmp_path):
    return tmp_path / "things" / "1.0.0"


def publish(draft, count):
    return draft.publish(
        [write_shard(draft.scratch, "train", at, [(frame(b""), 1)]) for at in range(count)],
        [save_part(draft.scratch, (), [Rejected("a.csv", 3, "odd")], harmless=False)],
        Contents(
            PhotoSchema([], 16),
            {"features": tfds.features.FeaturesDict({"x": np.int64})},
            "<p>",
            "",
        ),
        source=f"source {count}",
        origin="",
    )


def build(path, count):
    with Draft(path) as draft:
        return publish(draft, count)


def is_current(path, source):
    manifest = read_manifest(path)
    return manifest.source == source and not find_damage(path, manifest)


def test_beam_reads_our_framing(tmp_path):
    contents = [b"", b"abc", bytes(70_000)]
    shard = write_shard(str(tmp_path), "train", 0, [(frame(each), 1) for each in contents])
    with Path(shard.path).open("rb") as file:
        assert [_TFRecordUtil.read_record(file) for _ in range(4)] == [*contents, None]


def test_rebuild_leaves_nothing_old(path):
    build(path, 3)
    build(path, 2)
    assert len(list(path.glob("*.tfrecord-*"))) == 2
    assert {child.name for child in path.parent.iterdir()} <= {"1.0.0", ".lock"}
    assert is_current(path, "source 2")
    assert not is_current(path, "source 3")


def test_damaged_dataset_is_not_current(path):
    build(path, 2)
    time.sleep(0.02)  # A file system's clock ticks only every few milliseconds.
    shard = next(path.glob("*.tfrecord-*"))
    shard.touch()
    assert is_current(path, "source 2")
    shard.write_bytes(bytes(shard.stat().st_size))
    assert not is_current(path, "source 2")


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "dataset_info.json"])
def test_a_strangers_folder_is_kept(path, name):
    path.mkdir(parents=True)
    (path / name).write_text("{}")
    with pytest.raises(UserError, match="did not write"):
        build(path, 1)
    assert snapshot(path) == {path / name: b"{}"}


def test_a_file_added_to_our_folder_is_kept(path):
    build(path, 1)
    (path / ".notes").write_text("mine")
    build(path, 2)
    assert (path / ".notes").read_text() == "mine"
    (path / "notes.txt").touch()
    with pytest.raises(UserError, match=r"notes\.txt"):
        build(path, 3)


def test_later_format_is_not_replaced(path):
    path.mkdir(parents=True)
    (path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="later release"):
        build(path, 1)


def test_second_run_waits(path):
    second = threading.Thread(target=build, args=(path, 2))
    with Draft(path) as draft:
        second.start()
        second.join(0.3)
        assert second.is_alive()
        publish(draft, 3)
    second.join()
    assert is_current(path, "source 2")


def test_next_run_finishes_a_two_step_swap(path, monkeypatch):
    build(path, 1)
    monkeypatch.setattr(swap, "_exchange", lambda *_: False)
    rename = Path.rename

    def die_on_second_step(source, target):
        if target == str(path):
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as killed:
        killed.setattr(Path, "rename", die_on_second_step)
        killed.setattr(Draft, "_clean_up", lambda _: None)
        with pytest.raises(KeyboardInterrupt):
            build(path, 2)
    assert read_manifest(path) is None
    with Draft(path):
        assert is_current(path, "source 2")


def test_names(tmp_path):
    with pytest.raises(UserError, match="lower-case"):
        Draft(tmp_path / "My-Set" / "1.0.0")
