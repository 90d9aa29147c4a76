import dataclasses
import shutil

import numpy as np
import pytest

import train
from beam_jobs.common.errors import UserError
from tests.images.drawn import write
from tests.photo_models import tiny
from tests.photo_models.tiny import predict
from train.images import streaming
from train.images.evaluation import score_input
from train.runs.folder import ModelFolder


def held_out(folder):
    return [row for row in tiny.rows(folder.path / "held_out.csv") if row["split"] == "test"]


def test_a_moved_model_repeats_the_runs_test_predictions(home, trained, tmp_path):
    moved = ModelFolder(str(shutil.copytree(trained.path, tmp_path / "moved")))
    expected = held_out(trained)
    paths = [str(home / "drawings" / row["path"]) for row in expected]
    predict(moved, paths, str(tmp_path / "p.csv"))
    rows = tiny.rows(tmp_path / "p.csv")
    assert list(rows[0])[:5] == ["path", "label", "confidence", "label_2", "confidence_2"]
    assert [row["path"] for row in rows] == paths
    assert [row["label"] for row in rows] == [row["label"] for row in expected]
    confidence = [[float(row["confidence"]) for row in own] for own in (rows, expected)]
    np.testing.assert_allclose(*confidence, atol=1e-4)


def test_folders_globs_and_unreadable_inputs_keep_their_rows(home, trained, tmp_path):
    folder = tmp_path / "in [1]"
    shutil.copytree(home / "drawings" / "tree", folder / "deep")
    (folder / "cut.jpg").write_bytes((folder / "deep" / "0000.jpg").read_bytes()[:900])
    (folder / "notes.txt").write_text("not a photo")
    (folder / ".DS_Store").write_text("clutter")
    inputs = [folder, home / "drawings" / "*" / "0001.jpg", tmp_path / "gone.jpg"]
    predict(trained, list(map(str, inputs)), str(tmp_path / "p.csv"))
    rows = tiny.rows(tmp_path / "p.csv")
    errors = {row["path"].rpartition("/")[2]: row["error"] for row in rows if not row["label"]}
    assert list(errors) == ["cut.jpg", "notes.txt", "gone.jpg"] and all(errors.values())
    assert len(rows) == 3 + 20 + 8


def test_no_photo_is_overwritten_and_no_input_is_an_error(home, trained, tmp_path):
    photo = shutil.copy(home / "drawings" / "tree" / "0000.jpg", tmp_path)
    with pytest.raises(UserError, match="in the way"):
        predict(trained, [str(home / "drawings")], photo)
    with pytest.raises(UserError, match="no photo"):
        predict(trained, [str(tmp_path / "*.png")], str(tmp_path / "p.csv"))


def test_a_list_beside_class_folders_gives_the_groups_that_intervals_count(home, trained, tmp_path):
    paths = [f"{label}/{number:04}.jpg" for label in ("plank", "tree") for number in range(9)]
    write(tmp_path, {path: (home / "drawings" / path).read_bytes() for path in paths})
    lines = [f"{path},p{number % 3}" for number, path in enumerate(paths)]
    (tmp_path / "patients.csv").write_text("\n".join(["file,patient", *lines]))
    assert score_input(trained, str(tmp_path)).scores["input"]["independent_count"] == 3


def test_new_labelled_photos_score_as_the_same_photos_in_a_split(home, trained, tmp_path):
    for row in held_out(trained):
        (tmp_path / row["actual"].upper()).mkdir(exist_ok=True)
        shutil.copy(home / "drawings" / row["path"], tmp_path / row["actual"].upper())
    scores = score_input(trained, str(tmp_path)).scores["input"]
    expected = tiny.metrics(trained)["test"]
    for name in ("count", "accuracy", "loss"):
        assert scores[name] == pytest.approx(expected[name], abs=1e-4)
    (tmp_path / "TREE").rename(tmp_path / "treee")
    scores = score_input(trained, str(tmp_path)).scores["input"]
    assert (scores["count"], scores["unknown_class_left_out"]) == (expected["count"] - 2, 2)
    assert "Did you mean 'tree'" in scores["notes"][0]


def test_without_bfloat16_sure_answers_come_from_int8_and_all_hold(
    home, trained, tmp_path, monkeypatch
):
    exact = train.load(trained.path).predict(home / "drawings")
    folder = ModelFolder(str(shutil.copytree(trained.path, tmp_path / "m")))
    record = folder.trained()
    folder.write_record(
        dataclasses.replace(record, settings=record.settings | {"precision": "auto"})
    )
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    monkeypatch.setattr(streaming, "_SURE_CONFIDENCE", exact.confidence.median())
    found = train.load(folder.path).predict(home / "drawings")
    gaps = (found.confidence - exact.confidence).abs()
    assert 0.1 < np.mean(gaps > 1e-5) < 0.6 and gaps.mean() < 0.02
    assert np.mean(found.label == exact.label) > 0.97 and found.known.equals(exact.known)
