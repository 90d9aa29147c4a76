"""Table models learn, on any number of devices, and are scored rightly."""

import dataclasses
import html
from pathlib import Path

import keras
import numpy as np
import pytest

from beam_jobs.common.errors import UserError
from tests.table_models import tables
from tests.table_models.tables import SIZE, TOWN, WHEN, ingested, scores, trained
from train.engine import Part, Trainer, create_strategy
from train.tables import evaluation, inputs
from train.tables.model import Predictor
from train.tables.settings import TableSettings
from train.tables.training import TableTraining


def test_tabm_learns_a_messy_table(regressor):
    test = scores(regressor)
    assert test["rmse"] < 450 < 2000 < test["constant_guess_rmse"]
    assert test["mae"] < test["rmse"]
    epochs = [row for row in tables.read(regressor.path / "history.csv") if row["validation_loss"]]
    best = min(epochs, key=lambda row: float(row["validation_loss"]))
    assert f"weights of epoch {best['epoch']}," in (regressor.path / "report.html").read_text()
    assert test["r2"] == pytest.approx(1 - (test["rmse"] / test["constant_guess_rmse"]) ** 2, 0.01)
    assert 0.8 < test["interval_coverage"] < 0.98


def test_confidence_is_calibrated_despite_label_smoothing(classifier):
    test = scores(classifier)
    assert test["accuracy"] > 0.85 > 0.6 > test["constant_guess_accuracy"]
    assert test["calibration_error"] < 0.08  # Smoothing alone would leave about 0.2.


def test_the_report_ranks_columns_and_escapes_names(regressor, classifier):
    page = html.unescape((regressor.path / "report.html").read_text())
    assert "Predicted against actual" in page and "always guessing the mean" in page
    places = [page.index(f"<td>{name}</td>") for name in (SIZE, TOWN, WHEN, "core")]
    assert places == sorted(places)
    page = (classifier.path / "report.html").read_text()
    assert "&lt;b&gt;high" in page and "<b>high" not in page


def test_a_linear_model_extrapolates_a_target_of_large_whole_numbers(tmp_path):
    rows = [{"x": x, "y": 10**12 + 3 * x} for x in range(400)]
    folder = trained(
        ingested(tmp_path, rows, "y", keep=("x",)),
        tmp_path / "m",
        model="linear",
        epochs=None,
        learning_rate=None,
    )
    x = np.float32([0, 200, 4000])
    np.testing.assert_allclose(Predictor.load(folder)({"x": x}) - 10**12, 3 * x, 0.01, 2)
    assert float(folder.load_model()({"x": x})[1]) == pytest.approx(10**12 + 600, abs=2)


def own_network(schema):
    numbers = keras.Input(
        [sum(column.kind == "number" for column in schema.features)], name="numbers"
    )
    hidden = keras.layers.Dense(16, "relu")(numbers)
    return keras.Model({"numbers": numbers}, keras.layers.Dense(1)(hidden))


def unloadable_network(schema):
    numbers = own_network(schema).input
    return keras.Model(numbers, keras.layers.Lambda(lambda x: x[:, :1])(numbers["numbers"]))


def tenth_percentile(labels, outputs):
    return keras.ops.maximum(0.1 * (labels - outputs), 0.9 * (outputs - labels))


def test_own_model_and_loss(prices, tmp_path):
    own = {"model_builder": f"{__name__}.own_network", "loss": f"{__name__}.tenth_percentile"}
    predictor = Predictor.load(trained(prices, tmp_path / "m", **own))
    columns, target = next(iter(inputs.read_split(prices, predictor.schema, "train")))
    assert 0.05 < np.mean(predictor(columns) > target) < 0.15
    with pytest.raises(UserError, match="Lambda"):
        trained(prices, tmp_path / "n", model_builder=f"{__name__}.unloadable_network")


def test_weights_agree_on_any_number_of_devices(prices):
    # The batch does not divide by 2 or 4, and the last one leaves a device without a row.
    rows = prices.count("train")
    batch_size = next(size for size in range(21, rows, 2) if 0 < rows % size < 4)
    settings = TableSettings(**tables.SMALL, batch_size=batch_size, dropout=0).suited_to(prices)
    weights = []
    for replicas in (1, 2, 4):
        keras.utils.set_random_seed(0)
        with create_strategy(replicas).scope():
            job = TableTraining(prices, settings)
            start = job.model.get_weights()
            trainer = Trainer(
                job.model,
                job.loss,
                keras.optimizers.SGD(0.1, global_clipnorm=0.3),
                batch_size=batch_size,
                steps_per_call=job.steps_per_call,
                accumulate=2 if replicas == 2 else 1,
                xla=job.xla,
            )
        trainer.train(job.batches, -(-20 // job.steps_per_epoch))
        weights.append(job.model.get_weights())
    for before, one, *others in zip(start, *weights, strict=True):
        assert np.abs(one - before).max() > 1e-4
        for other in others:
            np.testing.assert_allclose(other, one, rtol=0, atol=1e-5)


@pytest.mark.parametrize("reader", [inputs.Held, inputs.Streamed])
def test_each_row_is_read_once_an_epoch_in_a_new_order(prices, reader):
    schema = prices.schema
    stored = np.concatenate([y for _, y in inputs.read_split(prices, schema, "train")]).tolist()
    settings = TableSettings(batch_size=14)
    if reader is inputs.Held:
        rows = reader(np.zeros(len(stored)), np.array(stored), settings)
    else:
        rows = reader(prices.shards["train"], schema, lambda x, y: (x[SIZE], y), settings)

    def targets(*part):
        blocks = rows.batches(Part(*part)).as_numpy_iterator()
        return np.concatenate([target[real] for _, target, real in blocks]).tolist()

    first, second = targets(0), targets(1)
    assert sorted(first) == sorted(second) == sorted(stored)
    assert first != second and first == targets(0)
    assert [targets(0, worker, 7) for worker in (0, 6)] == [first[::7], first[6::7]]


def test_a_streamed_table_trains_in_half_precision(bands, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "HELD_CELLS", 0)
    folder = trained(bands, tmp_path, model="mlp", epochs=4, precision="mixed_bfloat16")
    assert scores(folder)["accuracy"] > 0.8
    saved = folder.load_model().get_layer("core").get_layer("network")
    assert {layer.compute_dtype for layer in saved.layers if layer.weights} == {"float32"}


def test_evaluation_repeats_the_run_and_counts_what_it_leaves_out(regressor, prices, tmp_path):
    assert evaluation.score_split(regressor, prices, "test").scores["test"] == scores(regressor)
    rows = list(tables.messy_rows(50, seed=1))
    rows[3]["price"], rows[4][SIZE] = "", "big"
    own = evaluation.score_input(regressor, tables.write(tmp_path / "new.csv", rows)).scores[
        "input"
    ]
    assert (own["count"], own["rows_left_out"]) == (48, 2) and own["rmse"] < 600
    with pytest.raises(UserError, match="line 2: The row has no value for the target"):
        evaluation.score_input(regressor, tables.write(tmp_path / "bad.csv", rows[3:5]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"hidden": "64x2"}, "--hidden"), ({"class_weights": "balanced"}, "--task=classification")],
)
def test_settings_that_cannot_work_are_refused(prices, settings, message):
    with pytest.raises(UserError, match=message):
        TableSettings(**settings).suited_to(prices)


def test_defaults_follow_the_size_and_repeat_themselves(prices):
    small, large = (
        TableSettings().suited_to(
            dataclasses.replace(prices, shards=prices.shards | {"train": {"shard": rows}})
        )
        for rows in (80, 2_000_000)
    )
    assert small.epochs > large.epochs and small.bins < large.bins
    assert small.batch_size < large.batch_size
    assert small.suited_to(prices) == small


def test_housing_cfg_is_the_defaults():
    lines = (Path(__file__).parents[2] / "train/configs/housing.cfg").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == ["--dataset=housing"]
