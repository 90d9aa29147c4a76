"""One table in every format, and the folders and archives that hold such files."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import random
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions, TableOptions
from beam_jobs.tables.new_rows import RowStream
from beam_jobs.tables.sources import spans
from beam_jobs.tables.sources.discover import list_input
from beam_jobs.tables.sources.read import find_layout, read_rows
from beam_jobs.tables.sources.table import open_table
from tests.tables.made import as_csv, build, by_split, houses, orders

ORDERS = orders()


def as_parquet(rows, **options):
    table = pa.table(dict(zip(rows[0], zip(*rows[1:], strict=True), strict=True)))
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file, **options)
    return file.getvalue()


def as_json_lines(rows):
    records = (dict(zip(rows[0], row, strict=True)) for row in rows[1:])
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


def as_workbook(hidden=(), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def as_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


TEXT = as_csv(ORDERS).encode()
SAVED = {
    "t.parquet": as_parquet(ORDERS, row_group_size=7),
    "t.jsonl": as_json_lines(ORDERS).encode(),
    "t.ndjson.gz": gzip.compress(b"\n" + as_json_lines(ORDERS).encode()),
    "t.xlsx": as_workbook(["Old"], Notes=[["Prices of", 2024.5]], Old=ORDERS, Orders=ORDERS),
    "t.csv.bz2": bz2.compress(TEXT),
    "t.csv.xz": lzma.compress(TEXT),
    "t.csv.zst": pa.compress(TEXT, "zstd", asbytes=True),
    "t.zip": as_zip({"__MACOSX/._t.csv": "x", "a/t.csv": TEXT, "README.txt": "Some orders."}),
    "books.zip": as_zip({"t.xlsx": as_workbook(Notes=[["None"]], Orders=ORDERS)}),
    "twice.zip": as_zip({"t.csv.zip": as_zip({"t.csv": TEXT})}),
    "part-00000": TEXT,
}


def rows_of(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [(n, row) for _, n, row in read_rows(str(tmp_path / name), ReadOptions(**options), ())]


@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_records_and_rows_to_predict(tmp_path, stored_orders, name):
    built = build(tmp_path, {name: SAVED[name]})
    assert by_split(built) == by_split(stored_orders)
    assert built.manifest.fingerprint == stored_orders.manifest.fingerprint
    (tmp_path / "t.csv").write_bytes(TEXT)
    (ours,), (plain,) = (RowStream([str(tmp_path / p)], built.schema) for p in ("in", "t.csv"))
    assert repr(ours.values) == repr(plain.values)


def test_the_fingerprint_ignores_how_cells_were_spelt(tmp_path):
    rows = [(datetime.date(2024, 1, n), n / 4) for n in range(1, 30)]
    plain = build(tmp_path / "a", [("day", "price"), *rows])
    german = "".join(f"{day:%d.%m.%Y};{str(price).replace('.', ',')}\n" for day, price in rows)
    other = build(tmp_path / "b", {"train.csv": f"day;price\n{german}", "z.csv": "day\n1.2.2024"})
    assert other.schema != plain.schema
    assert other.manifest.fingerprint == plain.manifest.fingerprint


@pytest.mark.parametrize("name", [name for name in SAVED if "." in name and name != "t.jsonl"])
def test_a_file_cut_short_is_named(tmp_path, name):
    with pytest.raises(UserError, match=f"{name} is a damaged or incomplete"):
        rows_of(tmp_path, name, SAVED[name][: len(SAVED[name]) // 2])


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.zip", "t.csv.bz2", "t.csv.zst"])
def test_changed_bytes_give_a_message_or_rows(tmp_path, name):
    draw, messages = random.Random(0), 0
    for _ in range(30):
        content = bytearray(SAVED[name])
        for _ in range(3):
            content[draw.randrange(len(content))] = draw.randrange(256)
        try:
            rows_of(tmp_path, name, bytes(content))
        except UserError:
            messages += 1
    assert messages


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_a_large_file_is_divided_among_workers(tmp_path, in_small_pieces, format):
    header, *rows = [["x", "price"], *([i * 7919 % 4001, i + 0.5] for i in range(4000))]
    rows[2999][1] = None
    save = as_json_lines if format == "jsonl" else lambda r: as_parquet(r, row_group_size=300)
    built = build(tmp_path, {f"t.{format}": save([header, *rows])}, split_by="random")
    assert sorted(row["price"] for row in built.rows) == [p for _, p in rows if p]
    assert built.rejected == [[f"t.{format}", "3000", "has no value for the target, price"]]
    layout = find_layout(f"{tmp_path}/in/t.{format}", ReadOptions())
    stretches = [spans.measure(layout, n) for n in range(spans.stretch_count(layout, 64_000))]
    assert len(list(spans.join(stretches))) > 5


def test_parquet_types(tmp_path):
    columns = {
        "when": pa.array([1_709_649_000_000_000_001, None], pa.timestamp("ns", "Asia/Seoul")),
        "money": pa.array([1, None], pa.int8()).cast(pa.decimal128(9, 2)),
        "kind": pa.array(["a", None]).dictionary_encode(),
        "user": pa.array([{"age": 3.0, "tags": ["x"]}, None]),
        "id": pa.array([2**64 - 1, None], pa.uint64()),
        "blob": pa.array([b"\xff", None]),
        "wait": pa.array([datetime.timedelta(minutes=1), None]),
        "__index_level_0__": [7, 3],
    }
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file)
    (_, first), (_, second) = rows_of(tmp_path, "t.parquet", file.getvalue())
    assert first == {
        **{"when": "2024-03-05T14:30:00", "money": "1.00", "kind": "a", "user.age": "3"},
        **{"user.tags": '["x"]', "id": str(2**64 - 1), "blob": r"\xff", "wait": "60"},
    }
    assert set(second.values()) == {""}


def test_a_partitioned_folder_has_all_its_columns(tmp_path):
    table = pa.table({"x": [1, 2], "town": ["Bath/Avon", None], "year": [2024, 2025]})
    pyarrow.parquet.write_to_dataset(table, tmp_path, partition_cols=["town", "year"])
    assert [row for _, _, row in read_rows(str(tmp_path))] == [
        {"x": "1", "town": "Bath/Avon", "year": "2024"},
        {"x": "2", "town": "", "year": "2025"},
    ]


def test_json_lines_of_mixed_types_and_keys(tmp_path, monkeypatch):
    lines = ['{"a": 1, "b": {"c": 12345678901234567891}}', "", '{"a": "x", "b": null, "d": true}']
    assert rows_of(tmp_path, "t.jsonl", "\n".join(lines)) == [
        (1, {"a": "1", "b.c": "12345678901234567891", "d": ""}),
        (3, {"a": "x", "b.c": "", "d": "True"}),
    ]
    with pytest.raises(UserError, match="line 4: the row is not a JSON object"):
        rows_of(tmp_path, "t.jsonl", "\n".join([*lines, '{"a": ']))
    with pytest.raises(UserError, match="not JSON Lines"):
        rows_of(tmp_path, "t.json", '[{"a": 1}, {"a": 2}]')
    monkeypatch.setattr("beam_jobs.tables.sources.json_lines._HEAD_LINES", 1)
    with pytest.raises(UserError, match=r"line 3: the key 'd' .* --header=d"):
        rows_of(tmp_path, "t.jsonl", "\n".join(lines))
    assert rows_of(tmp_path, "t.jsonl", "\n".join(lines), header=("d",))[1][1]["d"] == "True"


def test_a_sheet_keeps_its_row_numbers_and_fills_merged_cells(tmp_path):
    rows = [[], [None, "Shops"], [None, "town", "n", "at"], [None, "Hull", 1, datetime.time(9)]]
    rows += [[None, None, 2.5, "soon"], [], [None, "York", "#DIV/0!", None]]
    assert rows_of(tmp_path, "t.xlsx", as_workbook(merged=["B4:B5"], Sheet=rows)) == [
        (4, {"town": "Hull", "n": "1", "at": "09:00:00"}),
        (5, {"town": "Hull", "n": "2.5", "at": "soon"}),
        (7, {"town": "York", "n": "", "at": ""}),
    ]


def test_a_path_leads_into_a_workbook_or_archive(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(as_workbook(train=[["a"], ["x"]], test=[["a"], ["y"]]))
    (tmp_path / "t.zip").write_bytes(as_zip({"a.csv": "a\nx\n", "b/c.csv": "a\ny\n"}))
    for path in ("t.xlsx/test", "t.zip/b", "t.zip/b/c.csv"):
        assert [row for _, _, row in read_rows(f"{tmp_path}/{path}")] == [{"a": "y"}]
    with pytest.raises(UserError, match="Did you mean 'test'"):
        list_input(f"{tmp_path}/t.xlsx/tset")


def test_every_file_in_a_folder_is_read_or_named(tmp_path, capsys):
    header, *rows = houses(200)
    files = {
        "train.csv": [header, *rows[:50]],
        "more.txt": [header, *rows[50:100]],
        "more.csv.zip": as_zip({"more.csv": as_csv([header, *rows[100:150]])}),
        "test.csv": [row[:3] for row in [header, *rows[150:]]],
        "sample_submission.csv": "id,price\n1,0\n",
        "towns.csv": "town,mayor\nHull,Ann\n",
        "about.txt": "Prices\n\xa3".encode("cp1252"),
        "map.png": b"\x89PNG",
    }
    built = build(tmp_path, files)
    assert (len(built.rows), built.schema.unlabelled) == (150, ["test.csv"])
    said = capsys.readouterr().out
    assert f"python -m train.predict --model_dir=MODEL {tmp_path}/in/test.csv" in said
    assert all(name in said for name in list(files)[4:])
    stream = RowStream([str(tmp_path / "in")], built.schema, with_target=True)
    assert sum(map(len, stream)) == 150
    assert all(name in stream.remarks[0] for name in list(files)[3:])


def test_datasets_and_predictions_kept_in_the_input_are_not_input(tmp_path):
    names = ["t.csv", "p.csv", ".p.csv.sha256", "m/flags.cfg", "m/history.csv", "m/report.html"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("a,b\n")
    _, tables, others = list_input(str(tmp_path))
    assert ([file.name for file in tables], others) == (["t.csv"], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",".join(f"c{i}" for i in range(30_000)) + ",y\n", "over 10,000 columns"),
        (as_parquet([[f"c{i}" for i in range(10_001)], [0] * 10_001]), "over 10,000 columns"),
        ("x,y\n1," + "a" * 17_000_000 + "\n", "line 2: a row is over 16 MB"),
        (b"SQLite format 3\0", "--input=sqlite:///"),
    ],
    ids=["wide", "wide_parquet", "long", "database"],
)
def test_input_past_a_limit_is_refused_at_once(tmp_path, content, message):
    path = tmp_path / "t.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(UserError, match=message):
        open_table(str(path), list_input(str(path)), TableOptions("y"))
