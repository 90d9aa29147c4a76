import datetime
import random

import numpy as np
import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import read_manifest
from beam_jobs.options import TableOptions
from tests.shared_data import SHARED, needs_shared_data
from tests.tables.made import build, by_split, contents, houses, ingest

HOUSES = houses()


def table(count, shuffled=False, **columns):
    """Each column is a function of the row's number. `x` is noise, and so by default is `price`."""
    draw = random.Random(0)
    noise = {name: lambda _: round(draw.uniform(0, 100), 3) for name in ("x", "price")}
    columns = noise | columns
    rows = [[cell(row) for cell in columns.values()] for row in range(count)]
    return [list(columns), *(draw.sample(rows, count) if shuffled else rows)]


def lot(*seed):
    return random.Random(repr(seed)).random()


def day(number):
    return datetime.date(2020, 1, 1) + datetime.timedelta(int(number))


def values(built, column):
    return [{row[column] for row in rows} for rows in built.splits.values()]


def inputs(built):
    return [column.name for column in built.schema.features]


def sizes(built):
    return [len(rows) for rows in built.splits.values()]


def level(size, noise):
    """A target that each run of `size` rows shares, but for some noise."""
    return lambda row: round(100 * lot(row // size) + noise * lot(row, "noise"), 2)


ENTITIES = {
    "named, though the target ignores it": table(300, True, patient_id=lambda i: i // 10),
    "engines in the order of their age": table(
        300, True, engine=lambda i: i // 10, price=lambda i: i // 10 + lot(i)
    ),
    "a few machines": table(400, True, machine=lambda i: f"Press {'ABCDEFGHIJ'[i // 40]}"),
    "numbered": table(400, True, 환자=lambda i: 100 + i // 10, price=level(10, 60)),
    "coded": table(400, True, Gerät=lambda i: f"G-{7 * (i // 10)}", price=level(10, 60)),
    "by name, in runs": table(
        400, kto=lambda i: "".join(chr(97 + int(c)) for c in str(i // 10)), price=level(10, 60)
    ),
    "with one target each": table(
        300, True, wer=lambda i: int(1e6 * lot(i // 5, 1)), price=level(5, 0)
    ),
    "with a class each": table(
        300, True, qui=lambda i: f"s{i // 5}", price=lambda i: "ab"[lot(i // 5) < 0.5]
    ),
    "visit by visit": table(
        450, Nr=lambda i: i % 150, price=lambda i: level(1, 0)(i % 150) + lot(i, 2)
    ),
    "that shows in its measures": table(
        600, osoba=lambda i: i // 20, x=level(20, 30), price=lambda i: "abcd"[i % 4]
    ),
    "with a date that never changes": table(
        300, customer=lambda i: i // 5, joined=lambda i: day(900 * lot(i // 5))
    ),
}


@pytest.mark.parametrize("kind", ENTITIES)
def test_whole_entities_are_held_out(tmp_path, kind):
    built = build(tmp_path, ENTITIES[kind])
    entity = ENTITIES[kind][0][2]
    train, validation, test = values(built, entity)
    assert not (train & test or train & validation or validation & test)
    assert 0.06 < len(test) / len(train) < 0.18
    assert entity not in inputs(built)
    assert (built.schema.split.by, built.schema.split.groups) == ("group", entity)


AT_RANDOM = {
    "a town": table(900, True, Stadt=lambda i: f"town {i // 20}", price=level(20, 10)),
    "a strong category": table(
        900, True, fruit=lambda i: "abcdefghijklmnopqrst"[i // 45], price=level(45, 80)
    ),
    "numbered categories": table(1200, True, c=lambda i: f"c{i // 60}", price=level(60, 50)),
    "a measure": table(900, True, rooms=lambda i: i // 30, price=lambda i: i // 30 + lot(i)),
    "an engine's size": table(
        900, True, Engine=lambda i: 998 + 53 * (i // 30), price=lambda i: i // 30 + lot(i)
    ),
    "the same with its unit": table(
        900, True, Engine=lambda i: f"{998 + 53 * (i // 30)} CC", price=level(30, 50)
    ),
    "kinds of device": table(900, True, device=lambda i: f"{'abcdef'[i % 6]} phone"),
    "a birth date": table(400, geboren=lambda i: day(-i * 3), price=lambda i: i + 0.5),
    "an unnamed birth date": table(400, d=lambda i: day(-20_000 * lot(i)), price=lambda i: lot(i)),
    "a year of building": table(400, year=lambda i: 1900 + int(100 * lot(i))),
    "a time of day": table(400, at=lambda i: f"{i // 60:02}:{i % 60:02}"),
    "a blood test": table(400, test=lambda i: int(lot(i) < 0.2)),
    "a check": table(400, is_valid=lambda i: lot(i) < 0.9),
    "a vehicle": table(400, by=lambda i: ["train", "car", "bus"][i % 3]),
}


@pytest.mark.parametrize("kind", AT_RANDOM)
def test_ordinary_columns_raise_no_alarm(tmp_path, kind):
    built = build(tmp_path, AT_RANDOM[kind])
    assert built.schema.split.by == "random"
    assert len(inputs(built)) == 2


TIMES = {
    "stores by week": table(600, t=lambda i: day(7 * (i % 60)), store=lambda i: i // 60),
    "shuffled": table(600, True, t=lambda i: day(i // 2).strftime("%d/%m/%Y")),
    "decades of weather": table(
        3000, True, t=lambda i: day(-3 * i), price=lambda i: np.sin(i / 19)
    ),
    "seconds since 1970": table(600, t=lambda i: 1_700_000_000 + 977 * i + int(900 * lot(i))),
    "countries by year": table(600, t=lambda i: 1990 + i % 20, land=lambda i: f"c{i // 20}"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_the_latest_rows_are_held_out(tmp_path, kind):
    built = build(tmp_path, TIMES[kind])
    train, validation, test = values(built, "t")
    assert max(train) < min(validation) and max(validation) < min(test)
    assert sizes(built)[2] == pytest.approx(len(built.rows) / 10, rel=0.1)
    assert set(TIMES[kind][0]) - set(inputs(built)) == {"price"}
    assert "latest rows" in (built.path / "report.html").read_text()


def test_a_year_month_and_day_in_columns_are_a_time(tmp_path):
    parts = {part: lambda i, part=part: getattr(day(i), part) for part in ("year", "month", "day")}
    built = build(tmp_path, table(500, price=lambda i: i + lot(i), **parts))
    assert sorted(map(int, values(built, "price")[2])) == list(range(450, 500))


def test_the_flag_overrules(tmp_path):
    rows = table(400, t=day, team=lambda i: "abcdefghij"[i % 10])
    assert build(tmp_path, rows, split_by="random").schema.split.by == "random"
    assert list(map(len, values(build(tmp_path, rows, split_by="TEAM"), "team"))) == [8, 1, 1]
    for flag, message in (("taem", "Did you mean 'team'"), ("price", "is the target")):
        with pytest.raises(UserError, match=message):
            build(tmp_path, rows, split_by=flag)


def test_an_ignored_entity_still_splits_but_is_not_stored(tmp_path):
    rows = table(300, patient=lambda i: f"Secret {i // 10}", price=lambda i: i // 10 + 0.5)
    built = build(tmp_path, rows, ignore=("patient",))
    assert list(map(len, values(built, "price"))) == list(
        map(len, values(built, built.schema.split.groups))
    )
    assert sum(map(len, values(built, "price"))) == 30
    assert not any(b"Secret" in path.read_bytes() for path in built.path.iterdir())


def test_validation_copies_a_test_split_of_new_entities(tmp_path):
    header, *rows = table(600, subject=lambda i: i // 10)
    built = build(tmp_path, {"train.csv": [header, *rows[:500]], "test.csv": [header, *rows[500:]]})
    train, validation, test = values(built, "subject")
    assert (len(test), train & validation) == (10, set())


@pytest.mark.parametrize("seed", range(3))
def test_a_large_table_keeps_entities_together_on_a_sample(tmp_path, in_small_pieces, seed):
    rows = table(4000, True, wer=lambda i: i // 40 + seed * 100, price=level(40, 5))
    train, validation, test = values(build(tmp_path, rows), "wer")
    assert len(train) + len(validation) + len(test) == 100


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("subset", ["Training"] * 3 + ["dev", "PublicTest"], [120, 40, 40]),
        ("разбиение", ["train", "", "train", "val", "test"], [120, 40, 40]),
        ("is_test", [0, 0, 0, 0, 1], [None, None, 40]),
        ("is_valid", [False, False, False, False, True], [None, 40, None]),
    ],
)
@pytest.mark.parametrize("ignored", [False, True])
def test_a_column_of_splits_is_followed(tmp_path, name, cells, expected, ignored):
    built = build(tmp_path, table(200, **{name: lambda i: cells[i % 5]}), ignore=(name,) * ignored)
    assert [want and got for want, got in zip(expected, sizes(built), strict=True)] == expected
    assert inputs(built) == ["x"]


def test_own_splits_are_never_dropped_in_silence(tmp_path, capsys):
    with pytest.raises(UserError, match="'holdback' is not train"):
        build(tmp_path, table(100, split=lambda i: "train" if i % 4 else "holdback"))
    build(tmp_path, table(100, split=lambda i: i % 3))
    assert "split may hold your own splits" in capsys.readouterr().out


def test_a_test_file_with_blank_targets_is_no_split(tmp_path):
    built = build(tmp_path, {"train.csv": table(300), "test.csv": table(50, price=lambda i: "")})
    assert (built.schema.split.by, len(sizes(built)), len(built.rejected)) == ("random", 3, 50)


def test_a_word_in_a_name_counts_only_beside_train(tmp_path):
    header, *rows = table(500)
    first, second = [header, *rows[:400]], [header, *rows[400:]]
    named = build(tmp_path / "a", {"trainset.csv": first, "TestSet.csv": second})
    assert sizes(named)[2] == 100
    assert sizes(build(tmp_path / "b", {"blood_test.csv": first, "checkup.csv": second}))[2] < 80


@pytest.mark.parametrize(
    "rows", [table(500), table(500, x=lambda i: lot(i) < 0.5, price=lambda i: lot(i, 1) < 0.5)]
)
def test_no_row_is_in_both_validation_and_test(tmp_path, rows):
    held = [rows[0], *rows[401:]]
    built = build(tmp_path, {"train.csv": rows[:401], "val.csv": held, "test.csv": held})
    assert {(path, reason) for path, _, reason in built.rejected} == {
        ("val.csv", "is also in the test split")
    }
    assert len(built.rejected) == sizes(built)[2] == 100
    assert 25 < sizes(built)[1] < 65


def test_classes_that_do_not_meet_and_a_single_class_are_refused(tmp_path):
    files = {
        f"{split}.csv": table(60, price=lambda i, end=end: ["low", "high"][i % 2] + end)
        for split, end in (("train", ""), ("test", "s"))
    }
    with pytest.raises(UserError, match="'highs' the 'high' of train"):
        build(tmp_path / "a", files)
    with pytest.raises(UserError, match="only one class, 'same'"):
        build(tmp_path / "b", table(30, price=lambda i: "same"))


COUNTERS = {
    "from one": table(200, n=lambda i: i + 1),
    "shuffled": table(200, True, n=lambda i: i),
    "filtered": table(200, n=lambda i: 2 * i + (lot(i) < 0.5)),
    "heavily filtered": table(200, n=lambda i: 20 * i + int(19 * lot(i))),
    "restarting": table(300, n=lambda i: i % 100),
}


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_row_counter_is_no_input(tmp_path, kind):
    assert inputs(build(tmp_path, COUNTERS[kind])) == ["x"]


def test_an_hour_or_a_unique_measure_is_no_counter(tmp_path):
    rows = table(480, h=lambda i: i % 24, day=lambda i: i % 120, area=lambda i: int(1e7 * lot(i)))
    assert inputs(build(tmp_path, rows)) == ["x", "h", "day", "area"]


def test_free_text_is_named_and_never_advised(tmp_path, capsys):
    build(tmp_path, table(50, review=lambda i: f"I liked it {i} times over"))
    said = capsys.readouterr().out
    assert "review is free text" in said and "--keep" not in said


@pytest.mark.parametrize(("width", "values_each"), [(10, 20), (12, 2), (3, 6)])
@pytest.mark.parametrize("evenly", [False, True])
def test_oversampled_rows_share_a_split_behind_a_counter(tmp_path, width, values_each, evenly):
    draw = random.Random(width)
    rows = [[*draw.choices(range(values_each), k=width), draw.choice("ab")] for _ in range(200)]
    rows = rows * 4 if evenly else draw.choices(rows, k=1600)
    header = ["", *(f"q{k}" for k in range(width)), "price"]
    built = build(tmp_path, [header, *([n, *row] for n, row in enumerate(rows))])
    seen = [{tuple(row[k] for k in header[1:]) for row in own} for own in built.splits.values()]
    assert sum(map(len, seen)) == len(set.union(*seen))


def test_one_hot_columns_repeat_by_chance(tmp_path):
    hot = {
        f"c{k}_{v}": lambda i, k=k, v=v: int(int(5 * lot(i, k)) == v)
        for k in range(3)
        for v in range(5)
    }
    built = build(
        tmp_path, table(2000, x=lambda i: lot(i) < 0.5, price=lambda i: lot(i, 9) < 0.3, **hot)
    )
    assert built.schema.chance_repeats


@needs_shared_data
@pytest.mark.parametrize(
    ("path", "target", "by", "excluded"),
    [
        ("tables/parkinsons.tsv", "total_UPDRS", "group", ["subject#"]),
        ("tables/walmart.csv", "Weekly_Sales", "time", []),
        ("tables/fraud_oracle.csv", "FraudFound_P", "random", ["PolicyNumber"]),
        ("tables/telco.csv", "Churn", "random", ["customerID"]),
        ("tables/ames/train.csv", "SalePrice", "random", ["Id"]),
        ("housing.csv", "median_house_value", "random", []),
    ],
)
def test_real_tables(tmp_path, path, target, by, excluded):
    ingest(SHARED / path, TableOptions(target), "real", tmp_path)
    schema = read_manifest(tmp_path / "real/1.0.0").schema
    assert (schema.split.by, [c.name for c in schema.columns if c.excluded]) == (by, excluded)


def test_ids_and_restated_targets_stay_out_of_the_model(tmp_path, capsys):
    draw = random.Random(0)
    prices = [draw.uniform(1, 99) for _ in range(80)]
    rows = [
        [f"r{i}", i, draw.randrange(10**6), np.log(p), p + draw.gauss(0, 2), p]
        for i, p in enumerate(prices)
    ]
    sheet = [["key", "HouseId", "size", "log_price", "estimate", "price"], *rows, *rows]
    assert [c.name for c in build(tmp_path, sheet).schema.features] == ["size", "estimate"]
    assert "--keep=log_price" in capsys.readouterr().out
    assert build(tmp_path, sheet, keep=("KEY",)).schema.features[0].name == "key"


def test_repeated_rows_share_a_split_and_added_rows_move_none(tmp_path, clean):
    built = build(tmp_path, [*HOUSES, *houses(seed=1)[1:], *HOUSES[1:], *HOUSES[1:]])
    for split, rows in by_split(clean).items():
        assert all(by_split(built)[split][row] == 3 for row in rows)


def test_own_splits_are_kept_and_shared_rows_leave_train(tmp_path, in_small_pieces):
    header, *rows = houses(3000)
    rows = [[*row[:2], "x", row[3]] for row in rows]
    files = {"Train/part.csv": [header, *rows[:2500]], "my_test_0.csv": [header, *rows[2480:]]}
    built = build(tmp_path, files)
    assert sorted(built.rejected) == [
        ["Train/part.csv", str(line), "is also in the test split"] for line in range(2482, 2502)
    ]
    assert len(built.splits["test"]) == 520
    assert 220 < len(built.splits["validation"]) < 330
    assert set(contents(built.rows).values()) == {1}


@pytest.mark.parametrize("own_splits", [False, True])
@pytest.mark.parametrize("columns", [2, 30])
def test_chance_repeats_are_separate_cases(tmp_path, own_splits, columns):
    draw = random.Random(0)
    kinds = [[draw.randrange(2) for _ in range(columns + 1)] for _ in range(8)]
    header, rows = [*(f"x{i}" for i in range(columns)), "price"], draw.choices(kinds, k=1000)
    files = {"train.csv": [header, *rows[:900]], "test.csv": [header, *rows[900:]]}
    built = build(tmp_path, files if own_splits else [header, *rows])
    assert len(built.rows) == 1000
    for split in built.splits.values():
        assert len(split) > 70
        assert contents(split).keys() == contents(built.rows).keys()


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_a_handful_of_rows_fills_as_many_splits_as_it_can(tmp_path, count):
    built = build(tmp_path, houses(count))
    assert (len(built.rows), len(built.splits)) == (count, min(count, 3))


def test_a_few_named_subjects_are_held_out_however_many_the_classes(tmp_path):
    values = np.random.default_rng(0).random(800).tolist()
    rows = [[f"s{i // 80}", x, f"pose{i % 8}"] for i, x in enumerate(values)]
    assert build(tmp_path, [["subject", "x", "price"], *rows]).schema.split.groups == "subject"
