import csv
import dataclasses
import gzip
import json
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables import cells
from beam_jobs.tables.encode import encode_records
from beam_jobs.tables.sources import block as blocks
from beam_jobs.tables.sources import text
from beam_jobs.tables.sources.discover import find_tables
from beam_jobs.tables.sources.read import chunks, find_layout, parse, read_rows
from tests.dataset.stored import examples
from tests.shared_data import SHARED, needs_shared_data
from tests.tables.made import as_csv

seeded = settings(derandomize=True, deadline=None, max_examples=300)


def rows_of(tmp_path, content, **options):
    path = tmp_path / "t.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [(line, row) for _, line, row in read_rows(str(path), ReadOptions(**options))]


@needs_shared_data
def test_csv_spectrum():
    cases = sorted((SHARED / "formats/csv-spectrum/csvs").iterdir())
    assert len(cases) > 10
    for case in cases:
        answer = json.loads((case.parents[1] / "json" / f"{case.stem}.json").read_bytes())
        assert [row for _, _, row in read_rows(str(case))] == answer, case.name


@seeded
@given(
    rows=st.lists(st.lists(st.text('aé ,;"\n\r\t', max_size=5), min_size=1, max_size=4)),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    chunk_size=st.integers(1, 60),
)
def test_any_chunking_gives_every_row_its_cells_and_line(
    tmp_path_factory, rows, delimiter, ending, quoting, chunk_size
):
    format = {"delimiter": delimiter, "quoting": quoting, "lineterminator": "\r\n"}
    content, expected = "", []
    for row in [["a", "b", "c"], *[["x", "y", "z"]] * 100, *rows]:
        first, *rest = as_csv([row], **format).splitlines()
        if rest and min(first.count(delimiter), rest[-1].count(delimiter)) >= 2:
            continue  # Two whole rows with a stray quote each are the very same bytes.
        if any(cell.strip() for cell in row):
            expected.append(
                (text.count_lines(content.encode()) + 1, row if len(row) == 3 else None)
            )
        content += as_csv([row], **format)[:-2] + ending
    path = tmp_path_factory.getbasetemp() / "chunked.csv"
    path.write_bytes(content.encode())
    layout = find_layout(str(path), ReadOptions(), ["a"])
    found = []
    with mock.patch.multiple(blocks, CHUNK_SIZE=chunk_size):
        for chunk in chunks(dataclasses.replace(layout, skip_lines=101)):
            block = parse(chunk, layout)
            found += [
                (line, None if row in block.errors else [c[row].as_py() for c in block.cells])
                for row, line in enumerate(block.lines)
            ]
    assert found == expected[101:]


@pytest.mark.parametrize("chunk_size", [1, 7, 20, 1000])
def test_sloppy_quotes_swallow_no_rows(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr(blocks, "CHUNK_SIZE", chunk_size)
    content = 'path,label\na, "x,\ny" \nb,5" disk\nc,"open\nd,"Big" Joe\ne,NA\nf,"last'
    labels = [(line, row["label"]) for line, row in rows_of(tmp_path, content)]
    assert labels == [
        (2, "x,\ny"),
        (4, '5" disk'),
        (5, '"open'),
        (6, '"Big" Joe'),
        (7, "NA"),
        (8, '"last'),
    ]


def test_a_list_of_photos_keeps_text_and_takes_any_header_spelling(tmp_path):
    content = "My photos\n\n Path ;LABEL;Note\n1.jpg;007;\n"
    assert rows_of(tmp_path, content) == [(4, {"path": "1.jpg", "label": "007", "Note": ""})]


def test_repeated_and_empty_names_get_their_own(tmp_path):
    ((_, row),) = rows_of(tmp_path, ",a,a,\n0,1,2,\n")
    assert row == {"unnamed_1": "0", "a": "1", "a_2": "2"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label\na,b\nc\nd,e\n", "line 3: the row has 1 cell where the header has 2"),
        ("path,label\na,é\n".encode("cp1252"), "--encoding"),
        ("path,label\na,b\n".encode("utf-16-le"), "--encoding=utf-16-le"),
        ("1.5,2\n3,4\n", "--header"),
        ("1,2,3\npath,label,split\n4,5,6\n", "line 1 holds numbers"),
        (gzip.compress(b"path,label\na,b\n")[:-9], "incomplete gzip"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        rows_of(tmp_path, content)


@pytest.mark.parametrize("input", ["", "/*.csv"])
def test_the_users_own_rejected_csv_is_data(tmp_path, input):
    for name in ("accepted", "rejected"):
        (tmp_path / f"{name}.csv").write_text(f"path,label\n1,{name}\n")
    rows = [row["label"] for _, _, row in read_rows(f"{tmp_path}{input}")]
    assert rows == ["accepted", "rejected"]


def test_finding_files(tmp_path):
    folder = tmp_path / "odd [1]"
    for name in ("a.CSV", "b/c.tsv.gz", "README.md", "._a.csv", "~$a.csv", "d/rejected.csv"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    files.write_bytes(f"{folder / 'd'}/rejected.csv", b"path,line,reason\r\n")
    assert [file.name for file in find_tables(str(folder))[1]] == ["a.CSV", "b/c.tsv.gz"]
    assert [file.name for file in find_tables(f"{tmp_path}/*/b/*")[1]] == ["odd [1]/b/c.tsv.gz"]
    with pytest.raises(UserError, match="no CSV"):
        find_tables(f"{tmp_path}/*.csv")


@pytest.mark.parametrize(
    ("cell", "with_point", "with_comma"),
    [
        (" +12 ", 12, 12),
        ("1,234", 1234, 1.234),
        ("1.234", 1.234, 1234),
        ("0,123", 0.123, 0.123),
        ("1.234,5", 1234.5, 1234.5),
        ("12,34,567.5", 1234567.5, 1234567.5),
        ("1\xa0234,5", 1234.5, 1234.5),
        ("1'234.5", 1234.5, 1234.5),
        ("1,5E-2", 0.015, 0.015),
        ("-$1,200.50", -1200.5, -1200.5),
        ("12,5 €", 12.5, 12.5),
        ("(3.5)", -3.5, -3.5),
        ("\u22127%", -7, -7),
        ("inf", np.nan, np.nan),
        ("#DIV/0!", np.nan, np.nan),
        (" None", np.nan, np.nan),
    ],
)
def test_numbers_read_the_same_alone_and_beside_text(cell, with_point, with_comma):
    for column in ([cell], [cell, "word"]):
        for mark, expected in ((".", with_point), (",", with_comma)):
            numbers = cells.read_numbers(pa.array(column), mark)
            np.testing.assert_equal((numbers.values[0], numbers.stray[0]), (expected, False))


def test_what_only_looks_like_a_number_is_stray():
    column = pa.array(["2020-01-02", "1.2.3", "1,2,3", "12 34", "0x10", "1_000", "$", "1e99"])
    assert cells.read_numbers(column, ".").stray.all()


@seeded
@given(
    name=st.text(min_size=1, max_size=150),
    rows=st.lists(
        st.tuples(
            st.floats(width=32, allow_nan=False),
            st.text(max_size=200),
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False),
        ),
        min_size=1,
        max_size=5,
    ),
)
def test_encoded_records_parse_as_protobuf(name, rows):
    names = [name + letter for letter in "abcd"]
    types = pa.float32(), pa.string(), pa.int64(), pa.float64()
    columns = dict(
        zip(names, map(pa.array, zip(*rows, strict=True), types, strict=True), strict=True)
    )
    stored = [(a, b.encode(), c, np.float64(d).tobytes()) for a, b, c, d in rows]
    expected = [dict(zip(names, row, strict=True)) for row in stored]
    assert list(examples(encode_records(columns))) == expected
