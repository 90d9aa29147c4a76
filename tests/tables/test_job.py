import collections
import csv
import gzip
import random
import subprocess
import sys

import numpy as np
import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.options import TableOptions
from tests.shared_data import SHARED, needs_shared_data
from tests.tables.made import Built, as_csv, build, by_split, contents, houses, ingest

HOUSES = houses()


def with_numbers(change):
    return [HOUSES[0]] + [[a and change(a), b, town, change(p)] for a, b, town, p in HOUSES[1:]]


def grouped(cell):
    return f"{float(cell):,}"


def german(cell):
    return grouped(cell).translate(str.maketrans(".,", ",."))


SAVED = {
    "bom_crlf": "\ufeff" + as_csv(HOUSES).replace("\n", "\r\n"),
    "gzip": {"table.csv.gz": gzip.compress(as_csv(HOUSES).encode())},
    "excel_unicode": as_csv(HOUSES, delimiter="\t").encode("utf-16"),
    "decimal_commas": as_csv(with_numbers(lambda cell: cell.replace(".", ",")), delimiter=";"),
    "thousands_points": "sep=;\n" + as_csv(with_numbers(german), delimiter=";"),
    "thousands_commas": with_numbers(grouped),
    "quoted_and_spaced": as_csv(HOUSES, quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "title_and_blanks": [["Price", "", "", ""], [], *HOUSES[:9], [], [" "], [""] * 4, *HOUSES[9:]],
    "trailing_delimiter": [HOUSES[0]] + [[*row, ""] for row in HOUSES[1:]],
    "missing_words": [[cell or ("NA", "?")[i % 2] for cell in r] for i, r in enumerate(HOUSES)],
}


def test_values_and_train_statistics(clean):
    expected = [
        {
            "area": float(np.float32(a or "nan")),
            "rooms": float(b),
            "town": town.encode(),
            "price": float(np.float32(p)),
        }
        for a, b, town, p in HOUSES[1:]
    ]
    assert contents(clean.rows) == contents(expected)
    area = np.array([row["area"] for row in clean.splits["train"]])
    column = clean.columns["area"]
    assert (column.mean, column.deviation) == pytest.approx((np.nanmean(area), np.nanstd(area)))
    assert column.missing_share == np.isnan(area).mean() > 0
    assert column.quantiles == pytest.approx(np.nanquantile(area, np.linspace(0, 1, 257)))
    towns = collections.Counter(r["town"].decode() for r in clean.splits["train"] if r["town"])
    town = clean.columns["town"]
    assert dict(zip(town.vocabulary, town.counts, strict=True)) == towns


@pytest.mark.parametrize("way", SAVED)
def test_any_way_of_saving_gives_the_same_records(tmp_path, clean, way):
    built = build(tmp_path, SAVED[way])
    assert [contents([row]) for row in built.rows] == [contents([row]) for row in clean.rows]
    assert built.schema.columns == clean.schema.columns
    assert built.rejected == []


def test_shards_may_differ_in_every_way(tmp_path, clean):
    header = [f" {name.upper()} " for name in HOUSES[0]]
    other = [row[::-1] for row in [header, *with_numbers(german)[50:]]]
    files = {"a.csv": HOUSES[:50], "b.csv": as_csv(other, delimiter=";"), "c.csv": ""}
    assert by_split(build(tmp_path, files | {"d.csv": HOUSES[:1]})) == by_split(clean)


def test_flags_settle_what_a_file_cannot_tell(tmp_path, clean):
    read = {"encoding": "cp1252", "header": tuple(HOUSES[0])}
    built = build(tmp_path, as_csv(HOUSES[1:]).encode("cp1252"), **read)
    assert by_split(built) == by_split(clean)

    unclear = "x;price\n1,234;1\n2,500;2\n"
    with pytest.raises(UserError, match=r"'x' could hold .* --decimal"):
        build(tmp_path, unclear)
    built = build(tmp_path, unclear, decimal="point")
    assert {row["x"] for row in built.rows} == {1234, 2500}


def test_three_odd_cells_leave_a_long_column_numbers(tmp_path):
    rows = [["x12" if i < 3 else i % 500, i / 7] for i in range(5000)]
    built = build(tmp_path, [["weight", "price"], *rows])
    assert (built.columns["weight"].kind, len(built.rejected)) == ("number", 3)


def test_types_come_from_every_row(tmp_path, in_small_pieces):
    header = ["late_code", "late_zero", "late_fraction", "big", "big_gaps", "vast", "flag", "price"]
    rows = [
        [i % 500, i % 9, i % 5, 2**60 + i, 2**30 + i, 10**20 + i, i % 2 == 0, i / 7]
        for i in range(2000)
    ]
    for row in rows[-150:]:
        row[:2] = "A12", "007"
    rows[-1][2:5] = [0.5, -(2**62) - 1, ""]
    rows[-1][6] = "TRUE"
    built = build(tmp_path, [header, *rows])
    dtypes = "string string float32 int64 float64 string string float32"
    assert [column.dtype for column in built.schema.columns] == dtypes.split()
    assert {row["big"] for row in built.rows} == {row[3] for row in rows}
    assert np.float64(2**30 + 1).tobytes() in {row["big_gaps"] for row in built.rows}
    assert {row["vast"] for row in built.rows} == {str(row[5]).encode() for row in rows}
    assert b"007" in {row["late_zero"] for row in built.rows}
    assert {row["flag"] for row in built.rows} == {b"True", b"False"}


def test_task_and_type_overrides(tmp_path):
    rows = [["x", "zip", "y"]] + [
        [i * 0.37 % 5, i % 4, ["10", "2.0", "2"][i % 3]] for i in range(60)
    ]
    built = build(tmp_path, rows, "Y")
    assert (built.schema.task, built.schema.class_names) == ("classification", ["2", "10"])
    assert collections.Counter(row["y"] for row in built.rows) == {0: 40, 1: 20}
    built = build(tmp_path, rows, "y", task="regression", categories=("zip",), ignore=("X",))
    assert {name: c.dtype for name, c in built.columns.items()} == {"zip": "string", "y": "float32"}
    assert {row["y"] for row in built.rows} == {2, 10}


def test_unusable_rows_are_listed_by_line(tmp_path):
    rows = [["name", "a", "b", "price"], ["", "m", "kg", "USD"]]
    rows += [["xy"[i % 2], i * 0.7 % 3, i % 7, i / 3] for i in range(30)]
    rows += [
        ["two\nlines", 1, 2],
        ["x", 1, 2, "NA"],
        ["x", "oops", 2, 3],
        rows[0],
        ["Summe", "", 91, 148],
    ]
    built = build(tmp_path, rows)
    assert len(built.rows) == 30
    assert [(int(line), reason) for _, line, reason in built.rejected] == [
        (33, "runs on in quotes to line 34, and has 3 cells where the header has 4"),
        (36, "has 'oops' in a, which is not a usable number"),
        (2, "holds units or names where the other rows hold numbers"),
        (35, "has no value for the target, price"),
        (37, "repeats the header"),
        (38, "is a row of totals"),
    ]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (HOUSES, {"target": "PRISE"}, "Did you mean 'price'"),
        (HOUSES, {"ignore": ("twon",)}, "--ignore.*Did you mean 'town'"),
        (HOUSES, {"target": "town", "task": "regression"}, "only text"),
        (HOUSES[1:], {}, "(?s)no header.*--header"),
        (HOUSES[:1], {}, "no rows"),
        ("", {}, "is empty"),
        ("x,price\n1,\n", {}, "(?s)No usable rows are left.*line 2"),
        ([*HOUSES, *[["1", "2", "x"]] * 11], {}, "11 of 131 rows"),
        (
            {"train.csv": HOUSES, "test.csv": [[*HOUSES[0][:3], "prise"], *HOUSES[1:]]},
            {},
            "test.csv lacks the target",
        ),
        ({"a.csv": [r[1:] for r in HOUSES], "b.csv": HOUSES}, {}, "--ignore=area"),
        ([["x", "price"]] + [[i, f"{i} kg"] for i in range(30)], {}, "hardly ever repeats"),
    ],
)
def test_mistakes_are_named_and_publish_nothing(tmp_path, files, options, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, files, **options)
    assert not (tmp_path / "data/made/1.0.0").exists()


def test_sorted_input_is_mixed_and_the_same_on_any_number_of_threads(tmp_path, in_small_pieces):
    draw = random.Random(0)
    rows = [[draw.random(), f"c{i % 300}", i + 0.5] for i in range(4000)]
    files = {f"{i}.csv": [["x", "c", "price"], *rows[i * 1000 :][:1000]] for i in range(4)}
    one, five = (
        build(tmp_path / str(n), files, beam_flags=[f"--direct_num_workers={n}"]) for n in (1, 5)
    )
    assert one.manifest.fingerprint == five.manifest.fingerprint
    assert len(one.manifest.shards["train"]) > 3
    assert sorted(row["price"] for row in one.rows) == [row[2] for row in rows]
    prices = np.array([row["price"] for row in one.splits["train"]])
    assert np.abs(prices[:3000].reshape(-1, 100).mean(axis=1) - 2000).max() < 450
    assert one.columns["price"].deviation == pytest.approx(prices.std())
    assert sum(one.columns["c"].counts) == len(prices)


def test_a_rerun_does_nothing_until_the_input_or_a_flag_changes(tmp_path, capsys):
    build(tmp_path, HOUSES)
    build(tmp_path, {})
    assert "up to date" in capsys.readouterr().out
    assert "town" not in build(tmp_path, {}, ignore=("town",)).columns
    assert len(build(tmp_path, HOUSES[:31], ignore=("town",)).rows) == 30


def test_the_report_shows_drift_and_keeps_names_as_text(tmp_path, capsys):
    header, *rows = houses(600)
    header[2] = "<script>alert(1)</script>"
    shifted = [[area, int(rooms) + 5, town, price] for area, rooms, town, price in rows[400:]]
    built = build(tmp_path, {"train.csv": [header, *rows[:400]], "test.csv": [header, *shifted]})
    assert "validation or test in: rooms." in capsys.readouterr().out
    page = (built.path / "report.html").read_text()
    assert page.count("<svg") == 4
    assert "<script" not in page
    assert "&lt;script&gt;" in page


LOAD = """
import sys, tensorflow_datasets as tfds
splits = ["all", "train[:10%]"]
whole, part = tfds.load("odd", data_dir=sys.argv[1], split=splits, as_supervised=True)
names = tfds.builder("odd", data_dir=sys.argv[1]).info.features["kind/of é"].names
rows = [(x["a/b"], x["a"], x["面积 (m²)"], x["gaps"], names[y]) for x, y in tfds.as_numpy(whole)]
expected = [
    (i / 2, -2**40 - i, b"t%d" % (i % 3), 2**30 + i, f"c {i % 200}") for i in range(600)
]
rows.sort()
assert rows[1:] == expected[1:] and rows[0][3] != rows[0][3], rows[:2]
assert 40 < len(list(part)) < 56 and "beam_jobs" not in sys.modules
"""


def test_the_command_writes_what_plain_tfds_loads(tmp_path):
    rows = [
        [i / 2, -(2**40) - i, f"t{i % 3}", 2**30 + i if i else "", f"c\n{i % 200}"]
        for i in range(600)
    ]
    (tmp_path / "t.csv").write_text(as_csv([["a/b", "a", "面积 (m²)", "gaps", "kind/of é"], *rows]))
    flags = [f"--input={tmp_path}", "--target=kind/of é", "--name=odd", f"--data_dir={tmp_path}/d"]
    flags.append("--keep=a,gaps")  # They count the rows.
    for arguments in (["-m", "beam_jobs.tables", *flags], ["-c", LOAD, f"{tmp_path}/d"]):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@needs_shared_data
def test_real_tables(tmp_path):
    ingest(str(SHARED / "landmarks"), TableOptions("class_name"), "poses", str(tmp_path))
    poses = Built(tmp_path / "poses/1.0.0")
    assert [c.name for c in poses.schema.columns if c.excluded] == ["filename", "class_no"]
    ingest(str(SHARED / "housing-shards"), TableOptions("MedianHouseValue"), "homes", str(tmp_path))
    homes = Built(tmp_path / "homes/1.0.0")
    assert [len(rows) for rows in homes.splits.values()] == [11_610, 3_870, 5_160]
    assert len(homes.schema.features) == 8
