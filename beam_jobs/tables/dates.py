"""Dates and times as people write them, and the one spelling that is stored.

Arrow reads ISO 8601. Any other cell is cut into a day and a time of day. Few of either differ,
even among millions of rows, and each is parsed once.
"""

import datetime
import functools
import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables.months import MONTHS

ORDERS = ("day", "month", "year")  # What comes first in 03/04/05.
_PROBE = 64
_MICROSECONDS = pa.timestamp("us")
_DAY = 86_400_000_000
_SERIAL_OF_1970 = 25_569

# A day's shape -> its format for `strptime`. Y is four digits, n is one or two, and b is a month.
_IN_ANY_ORDER = {
    "Ynn": "%Y %m %d",
    "Ybn": "%Y %m %d",
    "nbY": "%d %m %Y",
    "bnY": "%m %d %Y",
    "bnn": "%m %d %y",
    "bY": "%m %Y",
    "Yb": "%Y %m",
}
_FORMATS = {
    "": _IN_ANY_ORDER,
    "day": _IN_ANY_ORDER | {"nnY": "%d %m %Y", "nnn": "%d %m %y", "nbn": "%d %m %y"},
    "month": _IN_ANY_ORDER | {"nnY": "%m %d %Y", "nnn": "%m %d %y", "nbn": "%d %m %y"},
    "year": _IN_ANY_ORDER | {"nnn": "%y %m %d", "nbn": "%y %m %d"},
}
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|(?<=\d)(st|nd|rd|th|er)\b"
    r"|\b(of|at|del?|\u0433)\b"
    r"|\([^\W\d]\)|[^\W\d](요일|曜日)|(星期|周)[^\W\d]"
)
_YEAR_MONTH = re.compile(r"(\d{4})(?:[-/m]|[年년] ?)(\d\d?)[月월]?|(\d\d?)[-/](\d{4})")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[-/ ](\d{4})")
_WEEK = re.compile(r"(\d{4})[- ]?w(\d\d?)")
_NOON = "오전|오후|午前|午後|上午|下午"
_DAY_AND_CLOCK = (
    rf"^(?P<day>|.*?(?:[\s_日]|\d[tT]))(?P<clock>(?:(?:{_NOON})\s*)?"
    r"\d\d?(?::\d\d|[시時时点]|\s?[aApP]\.?[mM]).*?)(?P<year> \d{4})?$"
)
_CLOCK = re.compile(
    rf"(?P<before>{_NOON})? *(?P<hour>\d\d?)"
    r"(?:[:시時时点]? ?(?:(?P<minute>\d\d?)[:분分]? ?(?:(?P<second>\d\d?(?:[.,]\d+)?)[초秒]?)?)?)"
    r" *(?:(?P<after>[ap])\.?m\.?)? *(?:z|utc|gmt)? *"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc| \([\w ]+\))?"
)


def read_dates(cells: pa.StringArray, order: str = "") -> pa.TimestampArray:
    """Null where a cell is no date. Times with a zone become UTC, and those with no day 1970-01-01.

    Without an `order`, cells that need one are null.
    """
    return _read(cells, [order])[0]


def read_serials(cells: pa.StringArray) -> pa.TimestampArray:
    """A spreadsheet's date that has lost its format, such as 45356.5. Null for any other cell."""
    is_serial = pc.match_substring_regex(cells, r"^[1-6]\d{4}(\.\d+)?$")
    days = pc.subtract(pc.if_else(is_serial, cells, None).cast(pa.float64()), _SERIAL_OF_1970)
    whole_seconds = pc.round(pc.multiply(days, 86_400)).cast(pa.int64())
    return whole_seconds.cast(pa.timestamp("s")).cast(_MICROSECONDS)


def iso_text(moments: pa.Array) -> pa.StringArray:
    """2024-03-05, or 2024-03-05T14:30:00 with any fraction of a second. Missing is ""."""
    ticks = moments.cast(_MICROSECONDS, safe=False).cast(pa.int64()).fill_null(0).to_numpy()
    text = moments.cast(_MICROSECONDS, safe=False).cast(pa.string()).fill_null("")
    text = pc.replace_substring(text, " ", "T")
    text = pc.if_else(ticks % 1_000_000 == 0, pc.utf8_slice_codeunits(text, 0, 19), text)
    return pc.if_else(ticks % _DAY == 0, pc.utf8_slice_codeunits(text, 0, 10), text)


def seconds(stored: pa.Array | np.ndarray | Sequence[str]) -> np.ndarray:
    """A stored date column, as text or bytes, in float64 seconds since 1970. Missing is NaN."""
    text = stored if isinstance(stored, pa.Array) else pa.array(stored)
    return _seconds(read_dates(text.cast(pa.string())))


def count_dates(cells: pa.StringArray) -> np.ndarray:
    """How many cells are dates in each of `ORDERS`, and then in no particular order."""
    orders = (*ORDERS, "")
    probe = cells.filter(pc.greater(pc.binary_length(cells), 3))[:_PROBE]
    has_digits = pc.match_substring_regex(probe, r"\d").true_count
    if not has_digits or all(own.null_count == len(probe) for own in _read(probe, orders)):
        return np.zeros(len(orders), np.int64)
    return np.array([len(cells) - own.null_count for own in _read(cells, orders)])


def settle_order(counts: np.ndarray, sample: pa.StringArray) -> str | None:
    """The order that reads most cells. It is "" if none is needed, and None if nothing shows it."""
    if counts[-1] == counts.max():
        return ""
    best = [order for order, count in zip(ORDERS, counts, strict=False) if count == counts.max()]
    readings = {order: _seconds(read_dates(sample, order)) for order in best}
    if "year" in best and len(best) > 1:
        # 13/01/20 can always be read as 2013-01-20. Days of the month would make three decades.
        spans = [
            np.fmax.reduce(r, initial=0) - np.fmin.reduce(r, initial=4e9) for r in readings.values()
        ]
        is_compact = 2 * spans[-1] < min(spans[:-1]) and len(sample) > 20
        is_monthly = any(_is_monthly(readings[order]) for order in best[:-1])
        best = ["year"] if is_compact and not is_monthly else best[:-1]
    if len(best) == 1 or np.array_equal(readings["day"], readings["month"], equal_nan=True):
        return best[0]
    for order in best:  # A monthly series, and not the first twelve days of every January.
        if _is_monthly(readings[order], months_apart=math.inf):
            return order
    # No country writes the month first with dots.
    return "day" if pc.match_substring_regex(sample, r"^\s*\d\d?\. ?\d\d?\.").true_count else None


def _is_monthly(seconds: np.ndarray, months_apart: float = 4) -> bool:
    """Whether these are many first days of months, or last, on average under `months_apart`."""
    days = np.unique(seconds[np.isfinite(seconds)].astype("datetime64[s]").astype("datetime64[D]"))
    months = days.astype("datetime64[M]")
    last_days = months + np.timedelta64(1, "M") - np.timedelta64(1, "D")
    at_turn = (days == months).all() or (days == last_days).all()
    return bool(
        len(days) > 12 and at_turn and months_apart * len(days) > np.ptp(months.astype(np.int64))
    )


def straddles_turn(cells: pa.StringArray, order: str) -> bool:
    """Whether two-digit years lie close on both sides of 50, so that some get the wrong century."""
    short = cells.filter(pc.invert(pc.match_substring_regex(cells, r"\d{4}")))
    years = set(pc.year(read_dates(short, order)).drop_null().to_pylist())
    return bool(years) and min(years) < 1955 and max(years) > 2044


def ask_for_order(name: str, cells: pa.StringArray) -> str:
    unclear = pc.and_(read_dates(cells).is_null(), read_dates(cells, "day").is_valid())
    example = f" such as {min(cells.filter(unclear).to_pylist())!r}" if unclear.true_count else ""
    return (
        f"Dates{example} in column {name!r} could start with the day or the month. Pass "
        "--date_order=day or --date_order=month."
    )


def _read(cells: pa.StringArray, orders: Sequence[str]) -> list[pa.TimestampArray]:
    """A reading for each of the orders."""
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    for zone in (None, "UTC"):
        try:
            cells[:_PROBE].cast(pa.timestamp("us", zone))  # Arrow is slow to fail on a column.
            return [cells.cast(pa.timestamp("us", zone)).cast(_MICROSECONDS)] * len(orders)
        except pa.ArrowInvalid:
            continue
    encoded = cells.dictionary_encode()
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(encoded.dictionary, "NFKC"))
    text = pc.replace_substring_regex(text, r"^(\d{8}T\d\d)(\d\d)", r"\1:\2")
    day, clock, year = pc.extract_regex(text, _DAY_AND_CLOCK).flatten()
    days = pc.coalesce(pc.binary_join_element_wise(day, year, ""), text).dictionary_encode()
    clocks = clock.fill_null("").dictionary_encode()
    times = pa.array(map(_clock, clocks.dictionary.to_pylist()), pa.int64()).take(clocks.indices)
    times = pc.if_else(pc.equal(text, ""), None, times)
    written = days.dictionary.to_pylist()
    starts = (pa.array([_day(cell, order) for cell in written], pa.int64()) for order in orders)
    moments = (pc.add(own.take(days.indices), times).cast(_MICROSECONDS) for own in starts)
    return [own.take(encoded.indices) for own in moments]


def _seconds(moments: pa.TimestampArray) -> np.ndarray:
    ticks = moments.cast(pa.int64()).cast(pa.float64(), safe=False)
    return ticks.to_numpy(zero_copy_only=False) / 1e6


@functools.lru_cache(1 << 17)
def _day(cell: str, order: str) -> int | None:
    """Microseconds since 1970."""
    if not cell:
        return 0
    if len(cell) > 50:
        return None
    text = _FILLER.sub(" ", cell.lower()).strip(" ,_")
    text = re.sub(r"(?<=\d)t$", "", text)
    formats = _FORMATS[order]
    if match := _YEAR_MONTH.fullmatch(text):
        text = f"{match[1] or match[4]} {match[2] or match[3]} 1"
    elif match := _QUARTER.fullmatch(text):
        text = f"{match[1] or match[4]} {3 * int(match[2] or match[3]) - 2} 1"
    elif match := _WEEK.fullmatch(text):
        text, formats = f"{match[1]} {match[2]} 1", {"Ynn": "%G %V %u"}
    elif match := re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)", text):
        text = " ".join(match.groups())
    elif re.fullmatch(r"(?!set|gen|out)[^\W\d]+[-']\d\d", text):
        # Excel's Mar-24. With a space, it is a day. SET-01 is likelier a code than September.
        formats = {"bn": "%m %y"}
    elif re.search("[年년]", text):
        formats = _FORMATS["year"]
    text = re.sub(r"[-/.,'\s年月日년월일]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)", " ", text)
    words = text.split()
    shape = "".join("b" if word in MONTHS else "Y" if len(word) == 4 else "n" for word in words)
    numbers = " ".join(str(MONTHS.get(word, word)) for word in words)
    try:
        day = datetime.datetime.strptime(numbers, formats[shape])
    except KeyError, ValueError:
        return None
    if "Y" not in shape and day.year >= 2050:  # The turn is at 50, as in email, not at 69.
        day = day.replace(year=day.year - 100)
    # Otherwise codes such as 0012-03-04 would pass for dates.
    return (day - datetime.datetime(1970, 1, 1)).days * _DAY if day.year >= 1000 else None


@functools.lru_cache(1 << 17)
def _clock(cell: str) -> int | None:
    """Microseconds since midnight in UTC."""
    if not cell:
        return 0
    if not (match := _CLOCK.fullmatch(cell.lower())):
        return None
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    if (half := match["before"] or match["after"]) and hour <= 12:
        hour = hour % 12 + 12 * (half in ("p", "오후", "午後", "下午"))
    if minute > 59 or second >= 61 or (hour, minute, second) > (24, 0, 0):
        return None
    zone = 60 * int(match["hours"] or 0) + int(match["minutes"] or 0)
    minutes = 60 * hour + minute + (zone if match["sign"] == "-" else -zone)
    return minutes * 60_000_000 + round(second * 1e6)
