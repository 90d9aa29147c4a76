"""Cross-validation, dates, rare classes and --refit, through whole runs."""

import json

import numpy as np
import pytest

import train
from beam_jobs.common.errors import UserError
from tests.table_models import tables
from train.tables.export import export, made_up_rows
from train.tables.learner import Learner
from train.tables.model import Predictor
from train.tables.settings import TableSettings

FIRST_DAY = np.datetime64("2023-01-02")


def sales(days, shops="abc"):
    """They rise with time and at weekends. The shop `new` opens late, and sells far more."""
    random = np.random.default_rng(0)
    for day in days:
        for shop in [*shops, *["new"] * (day >= 270)]:
            level = 100 + day / 2 + 60 * (day % 7 >= 5) + {"a": 20, "new": 200}.get(shop, 0)
            yield {
                "day": FIRST_DAY + np.timedelta64(day, "D"),
                "shop": shop,
                "y": round(random.normal(level, 3), 1),
            }


def guesses(folder, place, rows):
    tables.predict(folder, [tables.write(place / "new.csv", rows)], str(place / "p.csv"))
    return tables.read(place / "p.csv")


def test_a_dated_table_is_scored_on_later_rows_and_refitted_on_all(tmp_path):
    dataset = tables.ingested(tmp_path, sales(range(300)), "y")
    folder = tables.trained(dataset, tmp_path / "m", cross_validate=None, trees=100, refit=True)
    scores = json.loads((folder.path / "metrics.json").read_text())
    assert list(scores)[-1] == "cross_validation"
    assert 500 < scores["cross_validation"]["count"] < 600  # The first rows have no past.
    held_out = [row for row in tables.read(folder.path / "held_out.csv") if row["split"] == "test"]
    errors = {shop: [] for shop in ("a", "b", "c", "new")}
    for row in held_out:
        errors[row["shop"]].append(float(row["actual"]) - float(row["prediction"]))
    # Staying level after the last training day would miss by 20 or more.
    assert np.abs(errors["b"]).mean() < 10 and np.mean(errors["new"]) > 150

    later = guesses(folder, tmp_path, sales([*range(300, 314), 30_000]))
    *soon, far = (row for row in later if row["shop"] == "new")
    assert np.mean([abs(float(row["prediction"]) - float(row["y"])) for row in soon]) < 25
    assert not any(row["warning"] for row in soon)
    assert "day" in far["warning"] and 400 < float(far["prediction"]) < 900
    model = train.load(folder.path)
    with pytest.raises(UserError, match="refit"):
        model.evaluate()
    with pytest.raises(UserError, match="trained on all"):
        model.evaluate(input=str(tmp_path / "rows.csv"))
    predictor = Predictor.load(folder)
    arrays = predictor.arrays(made_up_rows(predictor.schema))
    assert predictor.tree_share  # So XLA runs it in bulk.
    compiled, plain = (predictor.outputs(arrays, in_bulk) for in_bulk in (True, False))
    np.testing.assert_allclose(compiled, plain, rtol=1e-5)
    for format in ("saved_model", "litert", "onnx"):  # Each checks itself against the model.
        export(folder, format, str(tmp_path / format))


def test_folds_follow_a_time_that_is_made_of_years_and_months(tmp_path):
    random = np.random.default_rng(0)
    months = np.arange(24).repeat(20)
    rows = ({"year": 2023 + at // 12, "month": 1 + at % 12, "y": random.normal()} for at in months)
    dataset = tables.ingested(tmp_path, rows, "y")
    learner = Learner(
        dataset, dataset.schema, ["train"], TableSettings(model="linear").suited_to(dataset)
    )
    times, folds = learner.rows.arrays["numbers"] @ [12, 1], learner.folds
    assert len(folds) == 5
    for trains, scores in zip(folds.trains.T[:-1], folds.scores.T[:-1], strict=True):
        assert times[trains].max() + 1 == times[scores].min()


def test_cross_validation_holds_out_whole_patients_and_ranks_a_rare_class(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        {"patient_id": f"p{patient}", "x": round(random.normal(x, 1e-3), 5), "y": y}
        for patient, x in enumerate(random.normal(size=150))
        for y in ["sick" if patient % 8 == 0 else "well"] * 6
    ]
    dataset = tables.ingested(tmp_path, rows, "y")
    folder = tables.trained(dataset, tmp_path / "m", cross_validate=None, trees=100)
    scores = tables.scores(folder, "cross_validation")
    assert (scores["count"], scores["independent_count"]) == (900, 150)
    # `x` names the patient, so folds that split a patient would score near 1.
    low, high = scores["roc_auc_interval"]
    assert scores["headline"] == "roc_auc" and low < 0.5 < high < 0.8
    assert "top5_accuracy" not in scores
    page = (folder.path / "report.html").read_text()
    assert "ROC curve" in page and "probability_sick" in page
