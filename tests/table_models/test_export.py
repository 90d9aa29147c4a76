"""The snippets of docs/export.md give what train.predict gives."""

import json
from pathlib import Path

import numpy as np
import pytest

from beam_jobs.tables.schema import Column, Schema
from tests.docs import snippets
from tests.table_models import tables
from tests.table_models.tables import predict
from train.tables.export import export, input_names

SAVED, ARRAYS, LITERT, ONNX = snippets("docs/export.md", "Tables")
FORMS = {
    "saved_model": ("served/1", SAVED),
    "litert": ("model.tflite", ARRAYS + LITERT),
    "litert_quantized": ("model.tflite", ARRAYS + LITERT),
    "onnx": ("model.onnx", ARRAYS + ONNX),
}


def served_and_predicted(folder, format, place):
    rows = list(tables.messy_rows(30, seed=3))
    rows[0] |= {tables.TOWN: "Atlantis", tables.SIZE: ""}
    predict(folder, [tables.write(place / "rows.csv", rows)], "p.csv")
    path, snippet = FORMS[format]
    export(folder, format, path)
    columns = folder.trained().schema.columns
    numbers = [column.name for column in columns if column.kind == "number"]
    names = {"rows": [row | {name: float(row[name] or "nan") for name in numbers} for row in rows]}
    exec(snippet, names)
    return {k: np.array(v) for k, v in names["outputs"].items()}, tables.read(place / "p.csv")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("format", FORMS)
def test_regression(regressor, format, tmp_path):
    served, predicted = served_and_predicted(regressor, format, tmp_path)
    tolerance = 100 if format == "litert_quantized" else 0.1
    for name in ("prediction", "low", "high"):
        expected = [float(row[name]) for row in predicted]
        np.testing.assert_allclose(served[name], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("format", ["saved_model", "litert", "onnx"])
def test_classification(classifier, format, tmp_path):
    served, predicted = served_and_predicted(classifier, format, tmp_path)
    if format == "saved_model":
        labels = [label.decode() for label in served["label"]]
    else:
        names = json.loads(Path(f"{FORMS[format][0]}.json").read_bytes())["labels"]
        labels = [names[index] for index in served["probabilities"].argmax(1)]
    assert labels == [row["prediction"].lstrip("'") for row in predicted]
    confidence = [float(row["confidence"]) for row in predicted]
    np.testing.assert_allclose(served["probabilities"].max(1), confidence, atol=1e-4)


def test_inputs_named_in_any_script_stay_apart():
    names = ["면적", "방수", "цена", "size (m2)", "class"]
    schema = Schema("y", "regression", [], [Column(name, "number", "float32") for name in names])
    named = input_names(schema)
    assert sorted(column.name for column in named.values()) == sorted(names)
    assert {"uba74uc801", "size__m2_"} < {*named}
    assert len({name.rstrip("_") for name in named}) == len(names)
