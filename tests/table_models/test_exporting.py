"""The part of export that photos and tables share."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from beam_jobs.common.errors import UserError
from train.exporting import export

ROWS = np.random.default_rng(0).normal(size=(7, 3)).astype("float32")


def ship(format, path, off_by=0.0, **options):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2)])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="rows")])
    def serve(rows):
        return {"scores": model(rows), "doubled": 2 * rows}

    expected = model(ROWS).numpy()
    expected[0] += off_by
    checks = [({"rows": ROWS[part]}, {"scores": expected[part]}) for part in np.s_[:1, 1:]]
    description = {"labels": ["é", "b"]}
    export(
        serve, format, str(path), description=description, checks=checks, tolerance=1e-4, **options
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("format", ["saved_model", "litert", "onnx"])
def test_only_a_matching_export_replaces_an_earlier_one(format, tmp_path, capfd):
    ship(format, tmp_path / "out")
    side = "out/assets.extra/description.json" if format == "saved_model" else "out.json"
    description = json.loads((tmp_path / side).read_bytes())
    assert description["labels"] == ["é", "b"]
    assert description["inputs"] == {"rows": {"dtype": "float32", "shape": [None, 3]}}
    assert capfd.readouterr().err == ""

    before = contents(tmp_path)
    with pytest.raises(UserError, match="1 of 7 examples"):
        ship(format, tmp_path / "out", off_by=np.nan if format == "onnx" else 0.01)
    assert contents(tmp_path) == before
    ship(format, tmp_path / "out", off_by=0.01, miss_share=0.2)
    assert "6 of 7 examples match" in capfd.readouterr().out
    assert contents(tmp_path).keys() == before.keys()


@pytest.mark.parametrize(
    ("format", "name"),
    [
        ("onnx", "out"),
        ("onnx", "out.json"),
        ("onnx", "out/notes.txt"),
        ("saved_model", "out"),
        ("saved_model", "out/notes.txt"),
        ("saved_model", "out/saved_model.pb"),
    ],
)
def test_users_files_are_never_replaced(format, name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match="--output"):
        ship(format, tmp_path / "out")
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_file_added_to_an_export_protects_it(tmp_path):
    ship("saved_model", tmp_path)
    (tmp_path / "assets.extra/warmup").write_text("mine")
    with pytest.raises(UserError, match="warmup is not from an earlier export"):
        ship("saved_model", tmp_path)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install '\.\[litert\]'"):
        ship("litert_quantized", tmp_path / "out")
