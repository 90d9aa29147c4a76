"""Rows that hold the sums of other rows, whatever they are called.

Such a row is left out, so the proof must be one that chance would not give.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from beam_jobs.tables import cells, decimals
from beam_jobs.tables.sources.block import Block

TAIL_ROWS = 30  # Totals lie in the first two rows of a file, or among this many at its end.
_WINDOW = 300
_COLUMNS = 20
_MANY_TERMS = 10
_SUMMARY_ROWS = 4  # Means, counts and the like, which may lie beside the totals.


class _Suspect(NamedTuple):
    row: int
    values: np.ndarray
    near: np.ndarray  # The nearest of the rows that it would sum.
    beyond: np.ndarray  # All that it would not, itself among them.


def find_totals(
    block: Block, first: bool, last: bool, read_file: Callable[[], Iterable[Block]]
) -> tuple[list[int], int | None]:
    """The subtotals and the grand total in the `first` or `last` block of a file.

    Only a row that stands far out makes it read the other blocks for their sums.
    """
    count, whole = len(block), first and last
    start = max(0, count - _WINDOW) if last else 0
    marks, tail = _number_columns(block, start)
    if not marks:
        return [], None
    head = _values(block, marks, _WINDOW) if first and start else tail
    subtotals = []
    if whole and _next_subtotal(head, 0) is not None:
        start, tail = 0, _values(block, marks)
        subtotals = _subtotals(tail)
        tail[subtotals] = 0

    sums = tail.sum(axis=0) if whole and not start else None
    suspects = [*(_at_end(tail, start) if last else ()), *(_at_start(head) if first else ())]
    for row, own, near, beyond in suspects:
        peak = np.abs(near).max(axis=0)
        if not ((np.abs(own) > (1 if whole else 10) * peak) & (peak > 0)).any():
            continue
        if sums is None:
            blocks = [block] if whole else read_file()
            sums = np.sum([_values(each, marks).sum(axis=0) for each in blocks], axis=0)
        equal = _is_sum(own, sums - beyond.sum(axis=0), peak) & (np.abs(own) > peak)
        if (equal & (np.count_nonzero(near, axis=0) >= _MANY_TERMS)).any():
            return subtotals, row
        # Among a few small numbers, one may be the sum of the others by chance.
        is_alone = np.count_nonzero(beyond.any(axis=1)) == 1
        if equal.sum() >= max(2, np.count_nonzero(own) - 1) and len(near) > 2 and is_alone:
            return subtotals, row
    return (subtotals if len(subtotals) > 2 else []), None


def _at_start(head: np.ndarray) -> Iterator[_Suspect]:
    for at in range(min(2, len(head) - 2)):
        yield _Suspect(at, head[at], head[at + 1 :], head[: at + 1])


def _at_end(tail: np.ndarray, start: int) -> Iterator[_Suspect]:
    """Only notes, and a few more rows of numbers, may follow the totals."""
    filled = np.flatnonzero(tail.any(axis=1))[-_SUMMARY_ROWS - 1 :]
    for at in filled[filled >= len(tail) - TAIL_ROWS].tolist():
        for end in range(at, max(1, at - _SUMMARY_ROWS), -1):
            yield _Suspect(start + at, tail[at], tail[:end], tail[end:])


def _number_columns(block: Block, start: int) -> tuple[dict[int, str], np.ndarray]:
    """The places and decimal marks of some columns of numbers, and a window of their values."""
    marks, columns = {}, []
    for place, column in enumerate(block.cells[: 10 * _COLUMNS]):
        window, mark = column[start : start + _WINDOW], "."
        numbers = cells.read_numbers(window, mark)
        if 2 * numbers.stray.sum() >= len(window):
            continue
        if numbers.exact is not window:  # They are not all plain numbers.
            mark = decimals.likely_mark(decimals.count_marks(window))
            numbers = cells.read_numbers(window, mark)
        marks[place] = mark
        columns.append(numbers.values)
        if len(marks) == _COLUMNS:
            break
    return marks, np.nan_to_num(np.array(columns).T)


def _values(block: Block, marks: Mapping[int, str], end: int | None = None) -> np.ndarray:
    """Row x column. Whatever is no number adds nothing."""
    columns = [cells.read_numbers(block.cells[at][:end], mark).values for at, mark in marks.items()]
    return np.nan_to_num(np.array(columns).T)


def _is_sum(values: np.ndarray, sums: np.ndarray, peak: np.ndarray) -> np.ndarray:
    # A spreadsheet adds its cells before it rounds them. Only a long sum gets that leeway.
    leeway = np.where(np.abs(values) > 3 * peak, 1e-3, 1e-9)
    return (np.abs(values - sums) <= leeway * np.abs(values)) & (values != 0)


def _next_subtotal(values: np.ndarray, start: int) -> tuple[int, bool] | None:
    """The first row after `start` that is mostly the sums of the rows since.

    Also whether that shows anything. A row that repeats the one before is the sum of that one.
    """
    run = values[start : start + _WINDOW]
    sums, peaks = np.cumsum(run, axis=0)[:-1], np.maximum.accumulate(np.abs(run))[:-1]
    equal, filled = _is_sum(run[1:], sums, peaks), np.count_nonzero(run[1:], axis=1)
    if not len(found := np.flatnonzero(2 * equal.sum(axis=1) > filled)):
        return None
    at = int(found[0])
    added_up = equal[at] & (np.abs(run[at + 1]) > peaks[at])
    return start + 1 + at, bool(2 * added_up.sum() >= filled[at])


def _subtotals(values: np.ndarray) -> list[int]:
    """They count only if they follow each other to the end of the file."""
    rows: list[int] = []
    start = telling = 0
    while start < len(values) and (found := _next_subtotal(values, start)):
        rows.append(found[0])
        start, telling = found[0] + 1, telling + found[1]
    reaches_end = np.count_nonzero(values[start:].any(axis=1)) <= min(_SUMMARY_ROWS, start / 4)
    return rows if reaches_end and telling >= max(2, 0.7 * len(rows)) else []
