"""Raw rows predict, as people really bring them."""

import csv
import io
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.common.csv_writer import as_text, write_columns
from beam_jobs.common.errors import UserError
from tests.table_models import tables
from tests.table_models.tables import SIZE, TOWN, WHEN, predict, read, write


def predicted(folder, place, *inputs):
    predict(folder, inputs, str(place / "out" / "p.csv"))
    return read(place / "out" / "p.csv")


def test_rows_keep_their_order_columns_and_text(regressor, tmp_path, monkeypatch):
    monkeypatch.setattr("beam_jobs.tables.sources.block.CHUNK_SIZE", 1 << 16)
    rows = list(tables.messy_rows(2500, seed=1))
    turned = [dict(reversed(row.items())) for row in rows]
    inputs = write(tmp_path / "a.csv", rows), write(tmp_path / "b.csv", turned, delimiter=";")
    out = predicted(regressor, tmp_path, *inputs)

    names = ["input_error" if name == "error" else name for name in rows[0]]
    assert list(out[0]) == [*names, "prediction", "error", "warning", "low", "high"]
    assert [[row[name] for name in names] for row in out] == 2 * [
        [as_text(cell) for cell in row.values()] for row in rows
    ]
    guesses = np.array([float(row["prediction"]) for row in out]).reshape(2, -1)
    np.testing.assert_allclose(guesses[0], guesses[1], rtol=1e-6)
    assert np.abs(guesses[0] - [float(row["price"]) for row in rows]).mean() < 400


def test_odd_cells_predict_and_unreadable_rows_say_why(regressor, tmp_path):
    (row,) = tables.messy_rows(1)
    del row["price"]
    changes = [{}, {"core": "9e30"}, {TOWN: "Atlantis"}, {SIZE: ""}, {WHEN: ""}, {SIZE: "-3e38"}]
    rows = [row | change for change in [*changes, {SIZE: "large"}]]
    *good, bad = predicted(regressor, tmp_path, write(tmp_path / "a.csv", rows))
    guesses = [float(row["prediction"]) for row in good]
    assert np.isfinite(guesses).all() and not any(row["error"] for row in good)
    assert guesses[1] == pytest.approx(guesses[0])  # The column never varied in training.
    assert all(45_000 < guess < 62_000 for guess in guesses[:5])
    assert [bool(row["warning"]) for row in good] == [False, True, True, False, False, True]
    assert all(float(row["low"]) < float(row["prediction"]) < float(row["high"]) for row in good)
    assert bad["prediction"] == bad["low"] == "" and "'large'" in bad["error"]


def test_classes_come_by_name_with_confidence(classifier, tmp_path):
    rows = tables.messy_rows(200, seed=2)
    out = predicted(classifier, tmp_path, write(tmp_path / "a.csv", rows))
    assert {row["prediction"] for row in out} == {"'-low", "mid", "<b>high</b>"}
    right = np.mean([row["prediction"] == row["band"] for row in out])
    assert right > 0.85
    for row in out:
        shares = [float(value) for name, value in row.items() if name.startswith("probability_")]
        assert len(shares) == 3 and sum(shares) == pytest.approx(1, abs=1e-5)
        assert row["confidence"] == row[f"probability_{row['prediction'].lstrip(chr(39))}"]
    assert np.mean([float(row["confidence"]) for row in out]) == pytest.approx(right, abs=0.06)


def test_a_missing_column_is_named_and_nothing_is_overwritten(regressor, tmp_path):
    (row,) = tables.messy_rows(1)
    whole = write(tmp_path / "whole.csv", [row])
    (tmp_path / "link.txt").symlink_to(whole)
    for output in (whole, tmp_path / "link.txt"):
        with pytest.raises(UserError, match="is one of the inputs"):
            predict(regressor, [str(tmp_path)], str(output))
    short = write(tmp_path / "short.csv", [{k: v for k, v in row.items() if k != TOWN}])
    with pytest.raises(UserError, match=f"lacks the column '{TOWN}'"):
        predict(regressor, [short], whole)
    assert read(tmp_path / "whole.csv") == [row]


def test_only_earlier_predictions_are_replaced(regressor, classifier, tmp_path):
    new = write(tmp_path / "new.csv", tables.messy_rows(1))
    training = write(tmp_path / "training.csv", tables.messy_rows(3))
    with pytest.raises(UserError, match="in the way"):
        predict(regressor, [new], training)
    assert read(training) == list(tables.messy_rows(3))

    (tmp_path / "p.csv").touch()
    for folder in (regressor, classifier, regressor):
        predict(folder, [new], str(tmp_path / "p.csv"))
        assert ("confidence" in read(tmp_path / "p.csv")[0]) == (folder is classifier)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('a1.e-+=@ ,"\r\n\té\xa0', max_size=4), min_size=1))
def test_lines_are_those_of_the_shared_writer(cells):
    expected = io.StringIO()
    csv.writer(expected).writerows([as_text(cell)] * 2 for cell in cells)
    write_columns(file := io.BytesIO(), [pa.array(cells)] * 2)
    assert file.getvalue() == expected.getvalue().encode()


def test_the_command_is_quiet_takes_read_flags_and_needs_no_beam(regressor, tmp_path):
    (row,) = tables.messy_rows(1)
    write(tmp_path / "a.csv", [row])
    (tmp_path / "a.csv").write_bytes((tmp_path / "a.csv").read_bytes().decode().encode("cp1252"))
    flags = [f"--model_dir={regressor.path}", "--encoding=cp1252", "--output=p.csv", "a.csv"]
    command = [sys.executable, "-X", "importtime", "-m", "train.predict", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "apache_beam" not in done.stderr and "Warning" not in done.stderr
    assert float(read(tmp_path / "p.csv")[0]["prediction"]) == pytest.approx(
        float(row["price"]), abs=1000
    )


def test_plain_keras_loads_the_model(regressor, tmp_path):
    script = f"""
import sys, keras, tensorflow as tf
model = keras.saving.load_model({str(regressor.path / "model.keras")!r}, safe_mode=True)
row = {next(tables.messy_rows(1))!r}
def cell(text, dtype):
    return tf.constant([text if dtype == "string" else float(text or "nan")], dtype)
print(float(model({{name: cell(row[name], x.dtype) for name, x in model.input.items()}})[0]))
assert "train" not in sys.modules
"""
    environment = os.environ | {"KERAS_BACKEND": "tensorflow"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert float(printed) == pytest.approx(float(next(tables.messy_rows(1))["price"]), abs=1000)
