"""What each format version stored must open in every later release. Never remake these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
import tensorflow_datasets as tfds

import train
from beam_jobs.common.errors import UserError
from train.runs import datasets
from train.runs.folder import ModelFolder

VERSION_1, VERSION_2 = (Path(__file__).with_name("fixtures") / f"version_{n}" for n in (1, 2))


@pytest.mark.parametrize(
    ("stored", "name", "counts"),
    [
        (VERSION_1, "poses", [24, 8, 8]),
        (VERSION_1, "rows", [78, 8, 14]),
        (VERSION_2, "poses", [24, 8, 8]),
        (VERSION_2, "rows", [240, 30, 30]),
    ],
)
def test_a_dataset_and_its_model_give_the_scores_that_they_gave(stored, name, counts):
    splits = tfds.load(name, data_dir=stored / "data", as_supervised=True)
    assert [sum(1 for _ in splits[split]) for split in ("train", "validation", "test")] == counts
    folder = ModelFolder(str(stored / f"{name}_model"))
    dataset = datasets.open_dataset(str(stored / "data"), name)
    assert dataset.fingerprint == folder.trained().fingerprint
    scores = train.load(folder.path).evaluate(data_dir=stored / "data")
    before = json.loads((folder.path / "metrics.json").read_text())
    for key, value in before["test"].items():
        assert key == "top5_accuracy" or scores["test"][key] == pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize("name", ["poses", "rows"])
def test_a_model_of_version_2_is_scored_and_compared_without_its_dataset(name, tmp_path):
    model = train.load(VERSION_2 / f"{name}_model")
    before = model.scores["test"]
    scores = model.evaluate(data_dir=tmp_path)["test"]
    assert scores["loss"] == pytest.approx(before["loss"], abs=1e-3)
    compared = model.compare(model, data_dir=tmp_path)
    assert compared.scores[0] == pytest.approx(before[before["headline"]], abs=1e-3)


def test_a_stored_table_model_says_that_it_cannot_train_further(tmp_path, capsys):
    folder = ModelFolder(str(shutil.copytree(VERSION_1 / "rows_model", tmp_path / "model")))
    same = {"dataset": "rows", "data_dir": VERSION_1 / "data", **folder.trained().settings}
    train.fit(model_dir=folder.path, **same)
    assert "already trained" in capsys.readouterr().out
    with pytest.raises(UserError, match="earlier release"):
        train.fit(model_dir=folder.path, **same | {"epochs": 3})


def test_a_later_version_is_refused(tmp_path):
    record = json.loads((VERSION_1 / "rows_model" / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"format_version": 1000}))
    with pytest.raises(UserError, match="later release"):
        ModelFolder(str(tmp_path)).trained()
