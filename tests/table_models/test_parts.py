"""The parts of a table model, each against a plain reference."""

import datetime
import types

import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.tables import dates as stored_dates
from beam_jobs.tables.schema import Column, Schema
from train.exporting import export
from train.tables import dates, encoding, tree_layers, trees
from train.tables.blend import MIN_SHARE, Blend
from train.tables.codes import find_codes
from train.tables.folds import Folds
from train.tables.importance import importance
from train.tables.intervals import Intervals
from train.tables.rows import Rows
from train.tables.target import Target

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def number(name, values):
    return encoding.described(Column(name, "number", "float32"), np.float64(values))


@quick
@given(st.lists(st.datetimes(datetime.datetime(1000, 1, 1), datetime.datetime(4000, 1, 1))))
def test_calendar_parts_are_those_of_the_calendar(moments):
    moments = [datetime.datetime(2000, 2, 29), *(m.replace(microsecond=0) for m in moments)]
    text = stored_dates.iso_text(pa.array([*moments, None])).to_pylist()
    seconds = dates.parse(tf.constant(text))
    np.testing.assert_array_equal(seconds, stored_dates.seconds(text))
    column = Column("when", "date", "string", quantiles=[0, 1e9])
    (parts,) = dates.parts(dates.days_and_seconds(seconds)[:, None], [column])
    expected = {
        "weekday": [m.weekday() for m in moments],
        "month": [(m.month - 3) % 12 for m in moments],
        "day_of_month": [m.day - 1 for m in moments],
        "second_of_day": [3600 * m.hour + 60 * m.minute + m.second for m in moments],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(parts[name], [*values, np.nan])


@pytest.mark.parametrize(("days", "has_season"), [(200, False), (330, True)])
def test_the_season_is_an_input_once_training_has_seen_most_of_a_year(days, has_season):
    column = Column("when", "date", "string", quantiles=[0, days * dates.DAY])
    (parts,) = dates.parts(tf.zeros([1, 1, 2]), [column])
    assert ("day_of_year" in parts) == has_season


@pytest.mark.parametrize(
    ("parameters", "format"),
    [
        ({"objective": "l2"}, "litert_quantized"),
        ({"objective": "multiclass", "num_class": 3}, "onnx"),
    ],
)
def test_the_layers_and_their_exports_give_what_lightgbm_gives(parameters, format, tmp_path):
    random = np.random.default_rng(0)
    numbers = np.float32(random.normal(size=(900, 3)) * [1, 1e-9, 1e9])
    numbers[:, 0] = numbers[:, 0].round()
    categories = np.int32(random.integers(0, 40, (900, 2)) + np.array([0, 40]))
    targets = (np.sum(numbers > 0, 1) + categories[:, 0] % 2) % 3
    numbers[(targets == 1) & (random.random(900) < 0.3), 1] = np.nan
    numbers[random.random(900) < 0.1, 2] = np.nan
    examples = trees.Examples(numbers, categories, targets, np.ones(900), 80)
    train, other = examples[np.arange(600)], examples[np.arange(600, 900)]
    forest, _ = trees.grow(train, Folds.single(600), None, parameters, rounds=30)
    other.numbers[:100, 0] += 0.5  # Exactly between two training values, where limits lie.

    inputs = [keras.Input([3]), keras.Input([2], dtype="int32")]
    model = keras.Model(inputs, tree_layers.as_layers(forest, *inputs))
    assert forest(other).std() > 0.1
    np.testing.assert_allclose(model([other.numbers, other.categories]), forest(other), atol=1e-5)
    specs = [tf.TensorSpec([None, 3], name="a"), tf.TensorSpec([None, 2], "int32", name="b")]
    serve = tf.function(lambda a, b: {"outputs": model([a, b])}, specs)
    checks = [({"a": other.numbers, "b": other.categories}, {"outputs": forest(other)})]
    export(serve, format, str(tmp_path / "m"), description={}, checks=checks, tolerance=1e-4)


def test_trees_give_each_row_the_output_of_a_fold_that_never_saw_it():
    random = np.random.default_rng(0)
    signal, ids = random.normal(size=600), np.int32(np.arange(600) // 2)[:, None]
    targets = signal + random.normal(size=300).repeat(2)  # A pair shares its noise, and its id.
    examples = trees.Examples(np.float32(signal[:, None]), ids, targets, np.ones(600), 300)
    train, validation = examples[np.arange(500)], examples[np.arange(500, 600)]
    folds = Folds.by_group(ids[:500, 0], train.targets, seed=0)
    _, outputs = trees.grow(train, folds, validation, {}, rounds=60)
    assert 0.9 < np.std(outputs[:, 0] - targets) < 1.25


@quick
@given(st.lists(st.integers(0, 30), min_size=1, max_size=200))
def test_folds_keep_groups_whole_and_never_train_on_the_future(keys):
    keys = np.array(keys)
    for folds, is_time in ((Folds.by_group(keys, keys % 2, 0), False), (Folds.by_time(keys), True)):
        assert folds.scores.sum(1).max() <= 1 and folds.trains.any(0).all()
        assert folds.trains[:, folds.kept].any(1).all()
        for trains, scores in zip(folds.trains.T, folds.scores.T, strict=True):
            assert not {*keys[trains]} & {*keys[scores]}
            assert not (is_time and scores.any()) or keys[trains].max() < keys[scores].min()
    assert Folds.by_group(keys, keys, 0).scored.all() == (len({*keys}) >= 5)


def test_intervals_cover_nine_in_ten_of_small_and_of_large_predictions():
    random = np.random.default_rng(0)
    predictions = random.lognormal(size=24_000)
    targets = predictions * random.gamma(4, 1 / 4, 24_000)
    low, high = Intervals.fit(predictions[:4000], targets[:4000], 0.0)(predictions[4000:])
    covered = (low <= targets[4000:]) & (targets[4000:] <= high)
    assert low.min() >= 0 and covered.mean() == pytest.approx(0.9, abs=0.015)
    for half in (predictions[4000:] < 1, predictions[4000:] > 1):
        assert covered[half].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("count", "apart"), [(4, 2), (4, 0), (12, 1)])
def test_intervals_from_a_few_entities_cover_nine_in_ten_of_new_ones(count, apart):
    random, groups, covered = np.random.default_rng(0), np.arange(count).repeat(100), []
    for _ in range(200):
        targets = random.normal(random.normal(0, apart, count)[groups])
        fitted = Intervals.fit(np.zeros(len(groups)), targets, None, groups)
        new = random.normal(random.normal(0, apart, 500))
        covered.append(np.mean((-fitted.below[0] <= new) & (new <= fitted.above[0])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.035)


def test_a_slip_in_the_target_does_not_set_its_scale_and_a_long_tail_is_kept():
    random = np.random.default_rng(0)
    slipped = np.append(random.normal(50, 5, 2000), 1e7)
    target = Target.fitted(number("y", slipped), slipped)
    assert target.mean == pytest.approx(50, abs=1) and target.deviation < 8 and not target.skewed
    claims = random.lognormal(0, 1.5, 5000) * (random.random(5000) < 0.05)
    target = Target.fitted(number("y", claims), claims)
    assert target.skewed and target.high > claims.max()


def test_only_whole_numbers_whose_order_means_nothing_are_codes():
    random = np.random.default_rng(0)
    store, age, _ = cells = random.integers(0, 40, (3, 4000))
    targets = random.normal(size=40)[store] + age / 20 + random.normal(size=4000)
    columns = [*map(number, ("store", "age", "noise"), cells, strict=True), number("y", targets)]
    rows = Rows({"numbers": np.float32(cells.T)}, targets)
    codes = find_codes(Schema("y", "regression", [], columns), rows)
    assert [column.name for column in codes.schema.columns[4:]] == ["store"]
    new = np.float32([[0, 0, 0], [39, 0, 0], [40, 0, 0], [np.nan, 0, 0]])
    assert codes({"numbers": new})["categories"][:, 0].tolist() == [1, 40, 0, 0]


def test_the_blend_follows_the_better_part_and_reins_in_a_wild_network():
    random = np.random.default_rng(0)
    targets = random.normal(size=2000)
    good, also_good, bad = targets[:, None] + random.normal(0, [[[1]], [[1]], [[9]]], (3, 2000, 1))
    even = Blend.for_numbers(good, also_good, targets)
    assert even.tree_share == pytest.approx(0.5, abs=0.06)
    assert 2 < float(even(np.float32(100), np.float32(0))) < 4
    assert Blend.for_numbers(good, bad, targets).tree_share < MIN_SHARE
    assert Blend.for_numbers(bad, good, targets).tree_share > 0.95


def test_importance_runs_a_wide_model_few_times_and_finds_what_matters():
    random = np.random.default_rng(0)
    cells = np.float32(random.normal(size=(200, 2000)))
    weights = np.zeros(2000, np.float32)
    weights[[7, 1234, 1999]] = 3, 2, 1
    columns = [Column(str(place), "number", "float32") for place in range(2000)]
    runs = []
    predictor = types.SimpleNamespace(
        schema=Schema("y", "regression", [], columns),
        outputs=lambda arrays, in_bulk: runs.append(1) or arrays["numbers"] @ weights,
    )
    rises = importance(predictor, Rows({"numbers": cells}, cells @ weights))
    assert [name for name, _ in rises[:3]] == ["7", "1234", "1999"] and len(runs) < 200
