import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.common.errors import UserError
from beam_jobs.tables import dates
from tests.tables.made import build


def stored(cells, order=""):
    return dates.iso_text(dates.read_dates(pa.array(cells), order)).to_pylist()


@pytest.mark.parametrize(
    ("expected", "cells"),
    [
        (
            "2024-03-05",
            "2024-03-05|2024/3/5| 2024.03.05 |20240305|05/03/2024|5.3.24|5-Mar-24|05MAR2024|"
            "March 5th, 2024|Tuesday, 5 March 2024|Mar. 5, 2024|2024년 3월 5일|2024. 3. 5.|"
            "2024年3月5日(火)|2024-03-05 00:00:00|5/3/2024 12:00 AM|20240305T000000|"
            "5. März 2024|05-Mrz-24|5 mars 2024|5 de marzo de 2024|5 марта 2024 \u0433.",
        ),
        (
            "2024-03-05T14:30:00",
            "2024-03-05T14:30|2024-03-05 14:30:00.000|2024-03-05T14:30:00Z|2024-03-05 23:30+09|"
            "2024-03-05T09:00:00-05:30|2024-03-05 14:30:00 UTC|5/3/24 2:30 p.m.|20240305T143000Z|"
            "2024. 3. 5. 오후 2:30|2024年3月5日14時30分|Tue, 05 Mar 2024 14:30:00 GMT|"
            "Tue Mar 05 14:30:00 +0000 2024|March 5, 2024 at 2:30\u202fPM|"
            "Tue Mar 05 2024 06:30:00 GMT-0800 (PST)",
        ),
        ("2024-04-01", "2024-04|4/2024|Apr 2024|April-24|2024年4月|2024M04|2024Q2|Q2 2024"),
        ("2024-07-01", "1er juillet 2024|1 juil. 2024|lug-24|2024-W27|2024W27"),
        ("", "SET-01|1 jui 2024|2024-W60"),
        ("1955-12-31T23:59:59.250000", "31/12/55 23:59:59,25"),
        ("1970-01-01T15:00:00", "15:00|3 PM|3:00:00 pm"),
        ("", "| |31/02/2024|2024-13-01|1.2.3|Mar 20|10-12|2024|3.14|25:61|1:2|May|5/3/24 9:00 XY"),
    ],
)
def test_spellings(expected, cells):
    cells = cells.split("|")
    assert dict(zip(cells, stored(cells, "day"), strict=True)) == dict.fromkeys(cells, expected)
    assert [stored([cell], "day")[0] for cell in cells] == [expected] * len(cells)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    start=st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2045, 1, 1)),
    day=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%b %d, %Y"]),
    clock=st.sampled_from(["%H:%M", "%I:%M:00 %p"]),
)
def test_a_column_settles_its_own_order(start, day, clock):
    start = start.replace(second=0, microsecond=0, tzinfo=datetime.UTC)
    moments = [start + datetime.timedelta(hours=77 * step) for step in range(40)]
    cells = pa.array([moment.strftime(f"{day} {clock}") for moment in moments])
    read = dates.read_dates(cells, dates.settle_order(dates.count_dates(cells), cells))
    assert read.to_pylist() == [moment.replace(tzinfo=None) for moment in moments]


def test_a_monthly_series_needs_no_flag():
    cells = pa.array([f"01/{i % 12 + 1:02}/{2020 + i // 12}" for i in range(30)])
    assert dates.settle_order(dates.count_dates(cells), cells) == "day"
    assert dates.settle_order(dates.count_dates(cells[:12]), cells[:12]) is None
    yearly = pa.array([f"07/01/{year}" for year in range(1990, 2020)])
    assert dates.settle_order(dates.count_dates(yearly), yearly) == "month"


def test_seconds_takes_what_tensorflow_gives():
    cells = np.array([b"1970-01-02", b"", b"1969-12-31T23:59:59.500000"], object)
    np.testing.assert_equal(dates.seconds(cells), [86400, np.nan, -0.5])


def test_a_spreadsheets_count_of_days_is_a_date_under_such_a_name(tmp_path, capsys):
    rows = [[45356.5 + i % 9, 45356 + i % 7, i / 7] for i in range(40)]
    built = build(tmp_path, [["Order Date", "daylight", "price"], *rows])
    assert [column.kind for column in built.schema.columns] == ["date", "number", "number"]
    assert min(row["Order Date"] for row in built.rows) == b"2024-03-05T12:00:00"
    assert "count of days" in capsys.readouterr().out


def test_unclear_dates_follow_another_column_or_a_flag(tmp_path):
    rows = [[f"0{i % 9 + 1}/03/2024", f"03/{i % 20 + 1}/2024", i / 7] for i in range(40)]
    built = build(tmp_path, [["a", "b", "price"], *rows, ["NaT", "soon", 1]])
    assert [(c.kind, c.date_order) for c in built.schema.columns[:2]] == [("date", "month")] * 2
    assert min(row["a"] for row in built.rows) == b"2024-01-03"
    assert built.rejected[0][2] == "has 'soon' in b, which is not a usable date"
    with pytest.raises(UserError, match=r"'01/03/2024' in column 'a'.*--date_order=day"):
        build(tmp_path, [["a", "b", "price"], *rows[:1]], ignore=("b",))
    built = build(tmp_path, [["a", "b", "price"], *rows], ignore=("b",), date_order="day")
    assert min(row["a"] for row in built.rows) == b"2024-03-01"


@pytest.mark.parametrize("form", ["%d-%b-%y", "%d/%m/%y"])
@pytest.mark.parametrize("back", [0, 1])
def test_a_monthly_series_with_short_years_is_not_read_year_first(form, back):
    firsts = (datetime.date(2012 + i // 12, i % 12 + 1, 1) for i in range(120))
    cells = pa.array([(day - datetime.timedelta(back)).strftime(form) for day in firsts])
    assert dates.settle_order(dates.count_dates(cells), cells) == "day"


def test_the_last_moment_that_a_database_holds_is_reported(tmp_path):
    ends = ["9999-12-31 23:59:59.997", "2020-01-05 10:00:00", "2021-03-07 11:30:00"]
    built = build(tmp_path, [["valid_to", "price"], *([ends[i % 3], i / 7] for i in range(40))])
    assert built.schema.columns[0].kind == "date"
