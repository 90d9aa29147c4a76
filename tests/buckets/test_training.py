"""Every command's work, with its input, dataset, model and outputs in a bucket."""

import json

import pytest
import tensorflow as tf

import train
from tests.photo_models import tiny
from tests.table_models import tables
from train.runs import datasets
from train.runs.imports import explaining_failures
from train.runs.records import read_records


def test_a_table_goes_from_a_bucket_to_an_export_in_it(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    local = tables.write(tmp_path / "rows.csv", tables.messy_rows(300))
    input = bucket.put("in [1]/rows.csv", (tmp_path / "rows.csv").read_bytes())
    places = {"model_dir": f"{bucket.url}/M", "data_dir": f"{bucket.url}/data"}
    train.fit(input, target="price", ignore="band", **places, **tables.SMALL | {"epochs": 2})
    assert [name for name in bucket.written_too_often() if name.startswith("M/")] == []
    assert f"--data_dir={bucket.url}/data\n".encode() in bucket.objects["M/flags.cfg"]

    model = train.load(f"{bucket.url}/M")
    again = model.evaluate(output=f"{bucket.url}/scores")["test"]
    assert again["rmse"] == model.scores["test"]["rmse"]
    assert json.loads(bucket.objects["scores/metrics.json"])["test"] == again
    model.write_predictions([local], "here.csv")
    for _ in range(2):  # The second replaces the first.
        model.write_predictions([f"{bucket.url}/in [1]"], f"{bucket.url}/p.csv")
    assert bucket.objects["p.csv"] == (tmp_path / "here.csv").read_bytes()
    model.export(f"{bucket.url}/served")
    assert list(bucket.objects)[-1] == "served/saved_model.pb"
    with pytest.raises(train.UserError, match="not from an earlier export"):
        model.export(f"{bucket.url}/in [1]")
    assert not (tmp_path / "gs:").exists()


def test_photos_train_from_a_bucket_as_from_a_disk(bucket, home, trained, tmp_path):
    data_dir = bucket.put_folder("data", home / "data")
    folder = tiny.train(home, f"{bucket.url}/M", data_dir=data_dir, epochs=6)
    assert folder.scores()["test"]["loss"] == pytest.approx(trained.scores()["test"]["loss"])
    photos = bucket.put_folder("new", home / "drawings" / "tree")
    model = train.load(folder.path)
    there, here = map(model.predict, (f"{photos}/000*", home / "drawings/tree/000*"))
    assert list(there.pop("path")) == [f"{photos}/000{number}.jpg" for number in range(10)]
    assert there.equals(here.drop(columns="path"))


def test_a_damaged_shard_is_noticed_as_it_is_read(bucket, home):
    dataset = datasets.open_dataset(home / "data", "yoga_pose")
    path = next(iter(dataset.shards["train"]))
    content = tf.io.read_file(path).numpy()
    whole = read_records([bucket.put("whole", content)])
    assert list(whole.as_numpy_iterator()) == list(read_records([path]).as_numpy_iterator())
    for damaged in (content[:-3], content[:99] + bytes(9) + content[108:]):
        with pytest.raises(train.UserError, match="is damaged"), explaining_failures():
            list(read_records([bucket.put("damaged", damaged)]))


@pytest.mark.parametrize("flag", ["input", "model_dir", "data_dir"])
def test_other_schemes_are_refused_before_ingest(flag, tmp_path):
    places = {name: tmp_path / name for name in ("input", "model_dir", "data_dir")}
    with pytest.raises(train.UserError, match="s3:// paths are not supported"):
        train.fit(**places | {flag: "s3://b/x"})
    assert not list(tmp_path.iterdir())
