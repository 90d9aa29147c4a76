"""What `train.fit` does with its input, up to the run itself."""

import shlex
import shutil

import pandas as pd
import pytest

import train
from benchmarks import postgres
from tests.dataset import stored
from tests.images import drawn
from tests.table_models import tables
from train.runs.datasets import open_dataset


@pytest.fixture
def runs(monkeypatch, tmp_path):
    """The dataset and the flags of ingest that each run would have had. None is trained."""
    seen = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("train.fitting.run", lambda _, data, *rest: seen.append((data, rest[-1])))
    return seen


def test_other_photos_get_a_dataset_of_their_own(home, runs, tmp_path):
    data_dir = shutil.copytree(home / "data", tmp_path / "data")
    before = stored.snapshot(data_dir / "yoga_pose")
    train.fit(drawn.write(tmp_path / "other", drawn.class_files(("cat", "dog"))), data_dir=data_dir)
    assert runs[0][0] == open_dataset(data_dir, "yoga_pose_2")
    assert stored.snapshot(data_dir / "yoga_pose") == before


def test_a_kaggle_folder_ends_with_the_command_for_its_test_file(runs, tmp_path, capsys):
    (folder := tmp_path / "my contest").mkdir()
    frame = pd.DataFrame(tables.messy_rows(60))
    frame[:50].to_csv(folder / "train.csv", index=False)
    frame[50:].drop(columns="price").to_csv(folder / "test.csv", index=False)
    train.fit(folder, target="price", missing=[], model_dir="M", data_dir="data")
    command = ["python", "-m", "train.predict", "--model_dir=M", "--missing=", f"{folder}/test.csv"]
    assert shlex.split(capsys.readouterr().out.splitlines()[-1]) == command
    assert "--missing=" in runs[0][1]


def test_a_password_is_not_among_the_flags_that_are_kept(runs, capfd):
    if not (programs := postgres.find_programs()):
        pytest.skip("PostgreSQL's server is not installed.")
    with postgres.server(programs) as url:
        query = "SELECT random() AS x, random() AS y FROM generate_series(1, 50)"
        train.fit(url, query=query, target="y", data_dir="data")
    password = url.rpartition("@")[0].rpartition(":")[2]
    assert password and password not in f"{runs} {capfd.readouterr()}"
    assert f"--query={query}" in runs[0][1]
