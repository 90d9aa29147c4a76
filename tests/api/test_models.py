"""A trained model from Python: its inputs, its test, and the files around it."""

import json
import shutil
import sqlite3

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import train
from tests.dataset import stored
from tests.photo_models import tiny
from tests.table_models import tables
from train import UserError
from train.runs import folder as names
from train.runs.flagfile import flagfile


@pytest.fixture(scope="module")
def photos(trained):
    return train.load(trained.path)


@pytest.fixture(scope="module")
def rows(regressor):
    return train.load(regressor.path)


def without_dataset(folder, place):
    moved = names.ModelFolder(shutil.copytree(folder.path, place / "moved"))
    record = json.loads(moved.read(names.RECORD))
    moved.write(names.RECORD, record | {"data_dir": str(place / "gone")})
    return train.load(moved.path)


def test_a_photo_gives_one_answer_in_every_form(home, photos, tmp_path):
    path = home / "drawings" / "tree" / "0000.jpg"
    pixels = np.array(Image.open(path))
    turned = Image.fromarray(np.rot90(pixels))
    turned.getexif()[0x0112] = 6
    forms = [path, Image.open(path), path.read_bytes(), Image.fromarray(pixels), turned, pixels]
    forms += [pixels / 255, pixels.transpose(2, 0, 1), np.stack([pixels, pixels]).astype(int)]
    frame = photos.predict(forms)
    assert list(frame["path"].fillna("")) == [str(path)] * 2 + [""] * 8
    np.testing.assert_allclose(frame["confidence"], frame["confidence"][0], atol=2e-6)
    photos.write_predictions([path], tmp_path / "p.csv")
    (written,) = tiny.rows(tmp_path / "p.csv")
    assert list(written) == list(frame) and written["label"] == frame["label"][0]
    assert photos.predict([pixels[:1, :1], pixels[..., 0]])["error"].isna().all()
    for wrong, message in ((pixels - 128.0, "normalizing"), (pixels[0, 0], "shape"), ([], "no ph")):
        with pytest.raises(UserError, match=message):
            photos.predict(wrong)


def test_a_data_frame_keeps_its_rows_and_gives_the_files_answers(rows, tmp_path):
    path = tables.write(tmp_path / "a.csv", tables.messy_rows(40, seed=5))
    frame = pd.read_csv(path).set_axis(range(80, 0, -2)).astype({tables.TOWN: "category"})
    expected, found = rows.predict(path), rows.predict(frame)
    assert list(found) == list(expected)
    pd.testing.assert_frame_equal(found.iloc[:, :3], frame.iloc[:, :3])
    np.testing.assert_allclose(found["prediction"], expected["prediction"], rtol=1e-6)
    for one in (frame.iloc[3], frame.to_dict("records")[3], frame[3:4].set_index(tables.WHEN)):
        assert rows.predict(one)["prediction"].item() == pytest.approx(expected["prediction"][3])
    with pytest.raises(UserError, match=r"^<input> lacks the column"):
        rows.predict(frame.drop(columns=tables.SIZE))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": 0}, "--epochs takes a whole number"),
        ({"optimizer": "lion"}, "one of adamw"),
        ({"input": pd.DataFrame({"a": [1]})}, "target="),
        ({"input": "sqlite:///shop.db"}, "--target"),
    ],
)
def test_a_mistake_is_an_exception_and_leaves_nothing(flags, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train.fit(model_dir=tmp_path / "m", data_dir=tmp_path / "d", **flags)
    assert not list(tmp_path.iterdir())


def test_rows_that_the_model_trained_on_are_left_out(regressor, prices, tmp_path):
    model = without_dataset(regressor, tmp_path)
    assert model.evaluate()["test"]["rmse"] == model.scores["test"]["rmse"]
    with pytest.raises(UserError, match="no dataset"):
        model.evaluate(split="train")
    grown = [*tables.messy_rows(1500), *tables.messy_rows(30, seed=9)]
    scores = model.evaluate(pd.DataFrame(grown), output=tmp_path / "out")
    left_out = prices.count("train")
    assert scores["input"]["trained_on_left_out"] == left_out == 1530 - scores["input"]["count"]
    written = tables.read(tmp_path / "out" / "predictions.csv")
    assert [row["price"] for row in written] == [row["price"] for row in grown]
    assert all(bool(row["prediction"]) != bool(row["left_out"]) for row in written)
    errors = [float(r["prediction"]) - float(r["actual"]) for r in written if r["prediction"]]
    assert np.abs(errors).mean() == pytest.approx(scores["input"]["mae"], rel=1e-3)


def test_training_photos_and_their_copies_are_left_out(home, trained, tmp_path, capsys):
    model = without_dataset(trained, tmp_path)
    assert model.evaluate()["test"]["loss"] == pytest.approx(model.scores["test"]["loss"], abs=1e-4)
    held_out = {row["path"] for row in tiny.rows(trained.path / "held_out.csv")}
    new = shutil.copytree(home / "drawings" / "tree", tmp_path / "new" / "tree")
    seen = [path for path in new.iterdir() if f"tree/{path.name}" not in held_out]
    ImageOps.mirror(Image.open(seen[0])).save(new / "mirrored.png")
    shutil.copy(min(set(new.glob("*.jpg")) - set(seen)), new / "twice.jpg")
    shutil.copytree(home / "drawings" / "plank", tmp_path / "new" / "handstand")
    scores = model.evaluate(tmp_path / "new", output=tmp_path / "out")["input"]
    assert (scores["count"], scores["trained_on_left_out"]) == (20 - len(seen), len(seen) + 1)
    said = capsys.readouterr().out
    assert f"on a copy: {len(seen) + 1}." in said and "class: 20" in said and "handstand" in said
    written = tiny.rows(tmp_path / "out" / "predictions.csv")
    assert len(written) == 42 and scores["duplicates_left_out"] == 1
    assert {row["path"] for row in written if row["label"]} <= held_out


def test_a_model_is_no_better_than_itself_and_unlike_another_kind(rows, photos):
    for model in (rows, photos):
        result, scores = model.compare(model), list(model.scores.values())[-1]
        assert (result.count, result.difference, result.better) == (scores["count"], 0, None)
        assert result.scores[0] == pytest.approx(scores[scores["headline"]])
    with pytest.raises(UserError, match="do not predict the same thing"):
        rows.compare(photos)


@pytest.mark.parametrize("name", ["metrics.json", "report.html", "predictions.csv"])
def test_evaluation_replaces_no_file_of_the_users(rows, name, tmp_path):
    shutil.copy(rows.folder.path / "metrics.json", tmp_path / name)
    before = stored.snapshot(tmp_path)
    with pytest.raises(UserError, match="in the way"):
        rows.evaluate(output=tmp_path)
    assert stored.snapshot(tmp_path) == before


def test_training_further_replaces_no_file_that_the_user_changed(regressor, prices, tmp_path):
    folder = shutil.copytree(regressor.path, tmp_path / "m")
    (folder / "held_out.csv").write_text("my notes")
    before = stored.snapshot(folder)
    with pytest.raises(UserError, match=r"held_out\.csv is not as the run left it"):
        tables.trained(prices, folder, epochs=tables.SMALL["epochs"] + 1)
    assert stored.snapshot(folder) == before


@pytest.mark.parametrize("name", [names.MODEL, names.RECORD, names.TRAINED_ON])
@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-99], lambda x: x[:999] + bytes(99) + x[1098:]]
)
def test_a_damaged_file_is_named(regressor, name, damage, tmp_path):
    path = shutil.copytree(regressor.path, tmp_path / "m") / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=f"{name} is damaged"):
        train.load(tmp_path / "m").evaluate(tmp_path / "new.csv")


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n"])
def test_a_line_break_adds_no_flag(regressor, line_break):
    odd = f"a{line_break}--loss=os.abort"
    text = flagfile(regressor.trained(), names.ModelFolder(odd), [f"--input={odd}", "--target=y"])
    assert "abort" not in text and "--target" not in text and "--dataset=made\n" in text


def test_a_database_trains_and_a_refused_rerun_changes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["a", "b", "c"])
    frame["y"] = np.where(frame["b"] > 0, "paid", "open")
    frame["b"] += np.sign(frame["b"])
    link = sqlite3.connect("shop.db")
    frame.to_sql("orders", link, index=False)
    flags = {"query": "SELECT *\nFROM orders", "target": "y", "data_dir": "d", **tables.SMALL}
    model = train.fit("sqlite:///shop.db", **flags)
    assert (model.record.dataset, str(model.folder.path)) == ("shop", "model")
    headline = list(model.scores.values())[-1]
    assert headline["explained_by"] == ["b"]
    for text in (capsys.readouterr().out, model.folder.read(names.REPORT).decode()):
        assert "rests mostly on b" in text and "--split_by" in text
    assert "--split_by" in model.scores["test"]["split"]

    frame[:9].assign(a=7.0).to_sql("orders", link, index=False, if_exists="append")
    link.close()
    before = stored.snapshot(tmp_path)
    with pytest.raises(UserError, match="holds another run"):
        train.fit("sqlite:///shop.db", model_dir="model", **flags)
    assert stored.snapshot(tmp_path) == before
