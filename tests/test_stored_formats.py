"""What format version 1 stored must open in every later release. Never remake these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
import tensorflow_datasets as tfds

import train
from beam_jobs.common.errors import UserError
from train.runs import datasets
from train.runs.folder import ModelFolder

STORED = Path(__file__).with_name("fixtures") / "version_1"


@pytest.mark.parametrize(("name", "counts"), [("poses", [24, 8, 8]), ("rows", [78, 8, 14])])
def test_a_dataset_and_its_model_give_the_scores_that_they_gave(name, counts):
    splits = tfds.load(name, data_dir=STORED / "data", as_supervised=True)
    assert [sum(1 for _ in splits[split]) for split in ("train", "validation", "test")] == counts
    folder = ModelFolder(str(STORED / f"{name}_model"))
    dataset = datasets.open_dataset(str(STORED / "data"), name)
    assert dataset.fingerprint == folder.trained().fingerprint
    scores = train.load(folder.path).evaluate(data_dir=STORED / "data")
    before = json.loads((folder.path / "metrics.json").read_text())
    for key, value in before["test"].items():
        assert key == "top5_accuracy" or scores["test"][key] == pytest.approx(value, abs=1e-3)


def test_a_stored_table_model_says_that_it_cannot_train_further(tmp_path, capsys):
    folder = ModelFolder(str(shutil.copytree(STORED / "rows_model", tmp_path / "model")))
    same = {"dataset": "rows", "data_dir": STORED / "data", **folder.trained().settings}
    train.fit(model_dir=folder.path, **same)
    assert "already trained" in capsys.readouterr().out
    with pytest.raises(UserError, match="earlier release"):
        train.fit(model_dir=folder.path, **same | {"epochs": 3})


def test_a_later_version_is_refused(tmp_path):
    record = json.loads((STORED / "rows_model" / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"format_version": 1000}))
    with pytest.raises(UserError, match="later release"):
        ModelFolder(str(tmp_path)).trained()
