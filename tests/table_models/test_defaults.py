"""Whole runs with the default settings."""

import threading

import lightgbm
import numpy as np
import pandas as pd
import pytest

import train
from tests.table_models import tables
from train.engine import Trainer
from train.runs.folder import ModelFolder
from train.tables import settings, trees


def friedman(count):
    """Friedman's first function with a step and a category added, and noise of 1."""
    random = np.random.default_rng(0)
    effects = random.normal(0, 2, 12)
    for x, kind in zip(random.random((count, 7)), random.integers(0, 12, count), strict=True):
        y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
        y += 4 * (x[5] > 0.7) + effects[kind] + random.normal()
        yield {f"x{at}": f"{own:.4f}" for at, own in enumerate(x)} | {"kind": f"s{kind}", "y": y}


def epochs_trained(folder):
    return sum(bool(row["validation_loss"]) for row in tables.read(folder.path / "history.csv"))


def test_the_default_model_comes_close_to_the_noise(tmp_path):
    tables.ingested(tmp_path, friedman(4000), "y")
    train.fit(dataset="made", data_dir=tmp_path, model_dir=tmp_path / "m")
    test = tables.scores(ModelFolder(tmp_path / "m"))
    assert test["rmse"] < 1.15 and test["constant_guess_rmse"] > 5
    assert 0.85 < test["interval_coverage"] < 0.95


def test_training_stops_once_validation_does_unless_epochs_are_given(tmp_path, capsys):
    noise = np.random.default_rng(0).normal(size=(300, 7))
    tables.ingested(tmp_path, (dict(zip("abcdefy", row, strict=True)) for row in noise), "y")
    folder = ModelFolder(tmp_path / "m")
    given = {"dataset": "made", "data_dir": tmp_path, "model": "mlp", "cross_validate": False}
    train.fit(**given, model_dir=folder.path)
    most = folder.trained().settings["epochs"]
    assert epochs_trained(folder) == folder.trained().kept_epoch + settings.PATIENCE < most
    assert f"not improved after epoch {folder.trained().kept_epoch}." in capsys.readouterr().out
    train.fit(**given, model_dir=folder.path, epochs=most + 1)
    assert epochs_trained(folder) == most + 1


def test_an_interrupted_run_does_not_wait_for_its_trees(prices, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    rounds, update = [], lightgbm.Booster.update
    monkeypatch.setattr(lightgbm.Booster, "update", lambda own: rounds.append(update(own)))
    monkeypatch.setattr(Trainer, "train", interrupt)
    monkeypatch.setattr(trees, "PATIENCE", 10_000)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        tables.trained(prices, tmp_path, trees=10_000)
    assert len(rounds) < 10_000 and set(threading.enumerate()) <= before


def test_patients_widen_the_interval_count_in_any_spelling_and_stay_out_of_the_record(tmp_path):
    random = np.random.default_rng(0)
    levels = random.normal(0, 5, 50)
    rows = [
        {
            "patient_id": f"Secret {n // 20}",
            "x": random.normal(),
            "y": random.normal(levels[n // 20]),
        }
        for n in range(1000)
    ]
    dataset = tables.ingested(tmp_path, rows[:600], "y")
    folder = tables.trained(dataset, tmp_path / "m", model="linear", epochs=1, cross_validate=False)
    assert b"Secret" not in folder.read("run.json")
    held_out = tables.read(folder.path / "held_out.csv")
    fitted_on = [row for row in held_out if row["split"] == "validation"]
    assert all(float(x["low"]) < float(x["actual"]) < float(x["high"]) for x in fitted_on)
    new = pd.DataFrame(rows[600:]).rename(columns={"patient_id": "Patient ID"})
    assert train.load(folder.path).evaluate(new)["input"]["independent_count"] == 20


def test_a_model_keeps_its_intervals_while_it_trains_further(tmp_path, monkeypatch):
    tables.ingested(tmp_path, friedman(200), "y")
    given = {
        "dataset": "made",
        "data_dir": tmp_path,
        "model_dir": tmp_path / "m",
        "model": "linear",
    }
    row = next(friedman(1))
    before = train.fit(**given, epochs=1, cross_validate=False).predict(row)
    for failing in ((ModelFolder, "save_model"), (Trainer, "train")):
        monkeypatch.setattr(*failing, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train.fit(**given, epochs=2, cross_validate=False)
        model = train.load(tmp_path / "m")
        assert "low" in before and model.predict(row).equals(before)

    monkeypatch.undo()
    model = train.fit(**given, epochs=2, cross_validate=False)
    assert "weights of epoch 2" in (tmp_path / "m" / "report.html").read_text()

    (tmp_path / "new.csv").write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
    model.write_predictions(tmp_path / "new.csv", tmp_path / "p.csv")  # One path, and no list.
    assert len(tables.read(tmp_path / "p.csv")) == 1
