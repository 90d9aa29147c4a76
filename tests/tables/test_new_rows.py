import subprocess
import sys

import numpy as np
import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.tables.new_rows import RowStream
from tests.tables.made import build


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    rows = "".join(f"r{i};{i},5;0{i % 4};{2**40 + i};{'ab'[i % 3 > 0]}\n" for i in range(40))
    return build(
        tmp_path_factory.mktemp("made"), "id;size;code;big;y\n" + rows, "y", keep=("big",)
    ).schema


def read(tmp_path, schema, content, **options):
    (tmp_path / "new.csv").write_text(content)
    (rows,) = RowStream([str(tmp_path / "new.csv")], schema, **options)
    return rows


def test_rows_keep_their_place_and_their_text(tmp_path, schema):
    content = "BIG,extra,Code,size\n7, x ,09,1.50\n\n8,short\n,y,NA,?\n9,z,01,tall\n"
    rows = read(tmp_path, schema, content)
    assert rows.lines.tolist() == [2, 4, 5, 6]
    assert list(rows.cells) == ["BIG", "extra", "Code", "size"]
    assert rows.cells["extra"].to_pylist() == [" x ", "short", "y", "z"]
    assert list(rows.errors) == [1, 3]
    assert "'tall' in size" in rows.errors[3]
    assert rows.values["size"].dtype == np.float32
    usable = {name: values[[0, 2]].tolist() for name, values in rows.values.items()}
    np.testing.assert_equal(usable, {"size": [1.5, np.nan], "code": ["09", ""], "big": [7, np.nan]})


@pytest.mark.parametrize(
    ("content", "size"),
    [
        ("size;code;big\n1,234;7;1\n", 1.234),
        ("size;code;big\n1.234;7;1\n", 1234),
        ("size;code;big\n1.234;7;1\n0.5;7;1\n", 1.234),
        ("size,code,big\n1.234,7,1\n", 1.234),
    ],
)
def test_the_decimal_mark_of_training_settles_only_what_is_unclear(tmp_path, schema, content, size):
    values = read(tmp_path, schema, content).values
    assert (values["size"][0], values["code"][0]) == (np.float32(size), "7")
    assert values["big"].dtype == np.int64


def test_the_target_is_read_only_when_asked_for(tmp_path, schema):
    content = "size,code,big,y\n1,01,1,b\n1,01,1,\n1,01,1,new\n"
    assert read(tmp_path, schema, content).errors == {}
    rows = read(tmp_path, schema, content, with_target=True)
    assert (rows.values["y"].tolist(), list(rows.errors)) == ([1, -1, -1], [1, 2])


def test_a_missing_column_is_named(tmp_path, schema):
    with pytest.raises(UserError, match=r"lacks the column 'size'\. Did you mean 'sise'"):
        read(tmp_path, schema, "sise,code,big\n1,2,3\n")


def test_prediction_needs_neither_beam_nor_tfds():
    code = "import sys, beam_jobs.tables.new_rows, beam_jobs.options; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"apache_beam", "tensorflow", "tensorflow_datasets"} & set(modules)


def test_a_single_column_uses_the_decimal_mark_of_training(tmp_path):
    schema = build(tmp_path, "x;y\n0,5;1,5\n2,5;0,5\n", "y").schema
    assert read(tmp_path, schema, "x\n1,250\n").values["x"].tolist() == [1.25]


def test_retyped_values_are_the_trained_ones_and_only_new_ones_warn(tmp_path, stored_orders):
    content = """day,at,town,code,paid,items,weight,cents
2024-01-02,2024-01-02 14:00,Évora,003,True,3,1.5,9
1/2/2024,1/13/2024 2:00 PM,ÉVORA ,3.0,TRUE,3.0,1.5,9
2 Jan 2024,,Leeds,3,1,3,1500,9
"""
    rows = read(tmp_path, stored_orders.schema, content)
    assert set(rows.values["day"]) == {"2024-01-02"}
    assert rows.values["at"].tolist() == ["2024-01-02T14:00:00", "2024-01-13T14:00:00", ""]
    assert rows.values["town"].tolist() == ["Évora", "Évora", "Leeds"]
    assert (set(rows.values["code"]), set(rows.values["paid"])) == ({"003"}, {"True"})
    assert 0 not in rows.warnings
    assert rows.warnings[2] == (
        "town: 'Leeds' was not seen in training. weight: '1500' is far outside the training range."
    )
    with pytest.raises(UserError, match=r"'1/2/2024' in column 'day'.*--date_order"):
        read(tmp_path, stored_orders.schema, content.replace("1/13/", "1/12/"))


def test_training_settles_the_order_of_dates_and_what_is_missing(tmp_path):
    rows = [["day", "x", "y"], *([f"{i % 28 + 1}/3/2024", f"{i % 5}%", i / 7] for i in range(50))]
    schema = build(tmp_path, rows, "y", missing=("-1",), split_by="random").schema
    values = read(tmp_path, schema, "day,x\n4/3/2024,-1\n").values
    np.testing.assert_equal([values["day"][0], values["x"][0]], ["2024-03-04", np.nan])
    days = read(tmp_path, schema, "day,x\n3/4/2024,1\n3/14/2024,1\n").values["day"]
    assert days.tolist() == ["2024-03-04", "2024-03-14"]
    warnings = read(tmp_path, schema, "day,x\n,0.03\n,3%\n").warnings
    assert warnings == {0: "x: '0.03' is read as under 1%."}


def test_empty_rows_reach_prediction(tmp_path, schema):
    assert read(tmp_path, schema, "size,code,big\n,,\n\n1,2,3\n,,\n").lines.tolist() == [2, 4, 5]
    single = build(tmp_path, "x;y\n0,5;1,5\n2,5;0,5\n", "y").schema
    assert read(tmp_path, single, 'x\n1\n\n""\n2\n\n').lines.tolist() == [2, 3, 4, 5]
