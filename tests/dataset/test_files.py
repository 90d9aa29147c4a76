import csv
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.common import files
from beam_jobs.common.csv_writer import as_text, write_rows
from beam_jobs.dataset.rejected import too_many
from beam_jobs.dataset.splits import split_mentioned, split_named


def test_listing_follows_links_but_not_loops(tmp_path):
    for name in ("in/a/1", "in/b/[x]*~", "elsewhere/2"):
        files.write_bytes(f"{tmp_path}/{name}", b"x")
    links = {"a/up": "in", "a/far_up": "", "a/to_b": "in/b", "b/to_a": "in/a", "c": "elsewhere"}
    for name, target in (links | {"gone": "nothing", "self": "in/self"}).items():
        (tmp_path / "in" / name).symlink_to(tmp_path / target)
    os.mkfifo(tmp_path / "in/pipe")
    assert {file.name: file.problem for file in files.list_files(f"{tmp_path}/in")} == {
        **dict.fromkeys(["a/1", "b/[x]*~", "c/2"], ""),
        "gone": "broken link",
        "self": "broken link",
        "pipe": "not a regular file",
    }


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", " =1", "-1+1"])
def test_formulas_become_text(cell):
    assert as_text(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1.5", "+3", "-1e-3", "-", "a=b", ""])
def test_other_cells_stay(cell):
    assert as_text(cell) == cell


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text('a=@-+,"\r\n é', max_size=6), min_size=2, max_size=4))
def test_csv_reads_back(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("csv") / "out.csv"
    with files.replacing(path) as file:
        assert write_rows(file, cells, [cells]) == 1
    with path.open(encoding="utf-8", newline="") as file:
        header, row = csv.reader(file)
    assert [cell.removeprefix("'") for cell in row] == cells
    assert header == row
    assert not any(cell.lstrip().startswith(("=", "@")) for cell in row)


def test_split_names():
    assert [split_named(name) for name in ("TRAIN", " Val", "testing", "test_tube")] == [
        *("train", "validation", "test", None)
    ]
    names = ("my_valid_03.csv", "housingTest.csv", "latest.csv", "train_test.csv", "train0.csv")
    assert list(map(split_mentioned, names)) == ["validation", "test", None, None, "train"]


def test_both_limits_must_be_passed():
    assert too_many(11, 219)
    assert not too_many(11, 220)
    assert not too_many(10, 10)
