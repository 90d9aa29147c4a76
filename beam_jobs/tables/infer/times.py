"""Finding the date or time that orders a table's rows."""

import dataclasses
import datetime
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from beam_jobs.tables import dates
from beam_jobs.tables.infer.sample import Sample, codes, equal_pairs, is_present, joined, words

_DAY = 86400
_YEAR = 365.25 * _DAY
_FEWEST_TIMES, _FEWEST_NUMBERS = 4, 6
# Names only break ties that the values leave.
_BIRTH = re.compile(
    r"birth|\bborn\b|\bd ?o ?b\b|\bb ?day\b|\bgeb|naiss|nacim|nasc|fodel|fodsel|syntym|urodz|naroz"
    r"|dogum|lahir|рожд|出生|生日|生年|생년|생일"
)
_CLOCK = re.compile(r"\b(time|timestamp|ts|epoch|date|datetime|period|day|week|month|year)$|\bat$")
_PARTS = (
    ("year|yr|jahr|annee|an[no]+|rok|年|년|년도|연도", 2100),
    ("month|mo|mnth|monat|mois|mese?|月|월", 12),
    ("day|dy|tag|jour|dia|giorno|日|일", 31),
)
# Years, 202401, 20240131, and seconds or milliseconds since 1970.
_CALENDAR_RANGES = ((1800, 2100), (180001, 210012), (18000101, 21001231), (6e8, 4e9), (6e11, 4e12))
LAST_SECOND = 253_402_300_799  # Of the year 9999, which databases give for no end.


@dataclasses.dataclass(frozen=True)
class Clock:
    """Where a row's time is: a column of dates or of numbers, or a year, month and day."""

    column: str
    is_date: bool = False
    finer: tuple[str, ...] = ()

    def times(self, values: Mapping[str, pa.Array]) -> np.ndarray:
        """Numbers that rise with time, and are NaN where it is missing."""
        if self.is_date:
            return dates.seconds(values[self.column])
        times = values[self.column].to_numpy().astype(np.float64)
        for name in self.finer:
            times = 100 * times + values[name].to_numpy()
        return times

    def after(self, time: float) -> str:
        shown = as_date(time) if self.is_date and np.isfinite(time) else f"{time:.15g}"
        return f"{', '.join([self.column, *self.finer])} after {shown}"


def as_date(seconds: float) -> str:
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(
        seconds=min(round(seconds), LAST_SECOND)
    )
    return str(moment).removesuffix(" 00:00:00")


def is_time(name: str, values: pa.Array) -> bool:
    """Whether a column that the user splits by holds times, and not groups."""
    if pa.types.is_string(values.type) or not is_present(values).any():
        return False
    times = values.to_numpy()[is_present(values)]
    is_measure = (times % 1).any() or len(np.unique(times)) > 0.9 * len(times)
    return bool(
        _CLOCK.search(words(name))
        or is_measure
        or (_on_calendar(times) and "id" not in words(name).split())
    )


def find_time(sample: Sample, dated: set[str], entity: str | None) -> Clock | None:
    """What best orders the rows. `dated` are the columns of dates."""
    merits = {}
    for clock in _clocks(sample, dated):
        times = clock.times(sample.values)
        if np.isnan(times).mean() > 0.1 or _BIRTH.search(words(clock.column)):
            continue
        order = _order(times, sample.same_file)
        if clock.is_date:
            has_days = np.nanmax(times) >= _DAY or np.nanmin(times) < 0  # Not bare times of day.
            fits = has_days and (order >= 0.8 or _happens_in_time(times, sample, entity))
        else:
            fits = (
                order >= 0.8
                if clock.finer
                else _is_clock(clock.column, times[~np.isnan(times)], order)
            )
        counts = np.unique(times, return_counts=True)[1] if fits else np.zeros(0)
        if len(counts) >= (
            _FEWEST_TIMES if clock.is_date else _FEWEST_NUMBERS
        ) and 2 * counts.max() < len(times):
            merits[clock] = clock.is_date, round(order, 1) if order >= 0.8 else 0
    return max(merits, key=merits.__getitem__, default=None)


def _clocks(sample: Sample, dated: set[str]) -> Iterator[Clock]:
    numbers = [
        name for name in sample.candidates if not pa.types.is_string(sample.values[name].type)
    ]
    parts: list[str] = []
    for pattern, highest in _PARTS:
        named = (name for name in numbers if re.fullmatch(pattern, words(name)))
        name = next(named, None)
        if name is None or (sample.values[name].to_numpy() > highest).any():
            break
        parts.append(name)
    if len(parts) > 1:
        yield Clock(parts[0], finer=tuple(parts[1:]))
    yield from (Clock(name, is_date=True) for name in sample.candidates if name in dated)
    yield from map(Clock, numbers)


def _order(times: np.ndarray, same_file: np.ndarray) -> float:
    """How steadily it rises or falls down the file: 1 if sorted, and about a half if shuffled."""
    steps = np.diff(times)[same_file]
    rises, falls = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    return max(rises, falls) / max(rises + falls, _FEWEST_TIMES - 1)


def _on_calendar(times: np.ndarray) -> bool:
    return any(low <= times.min() and times.max() <= high for low, high in _CALENDAR_RANGES)


def _is_clock(name: str, times: np.ndarray, order: float) -> bool:
    """Plain numbers need two of three signs: a calendar's range, a time's name, and order."""
    named = bool(_CLOCK.search(words(name)))
    if not _on_calendar(times):
        return named and order == 1
    if named:  # A year that orders nothing is more often that of a house or a car.
        return order >= 0.8 or times.min() > 2100
    return order >= 0.9 and (times.min() > 1e7 or len(np.unique(times)) < len(times) / 2)


def _happens_in_time(times: np.ndarray, sample: Sample, entity: str | None) -> bool:
    """Whether shuffled dates are those of events, and not a trait such as a birth date."""
    if entity:
        owners = codes(sample.values[entity])
        unchanged = equal_pairs(joined(owners, codes(pa.array(times))))
        return unchanged < 0.9 * equal_pairs(owners)
    low, high = np.nanquantile(times, [0.05, 0.95])
    if high - low < 15 * _YEAR:
        return True
    # Age changes a target slowly. Events that are close in time are much more alike than that.
    target = codes(sample.target)[np.argsort(times)]
    near, far = (np.abs(target[lag:] - target[:-lag]).mean() for lag in (1, 2 + len(times) // 50))
    return len(times) >= 200 and near < 0.75 * far and far > 0.3 * target.std()
