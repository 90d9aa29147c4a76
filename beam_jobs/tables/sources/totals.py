"""Rows that hold the sums of other rows, whatever they are called."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from beam_jobs.tables import cells, decimals
from beam_jobs.tables.sources.block import Block

TAIL_ROWS = 12  # Totals lie in the first two rows of a file, or among this many at its end.
_WINDOW = 300
_COLUMNS = 20
_MANY_TERMS = 10


def find_totals(
    block: Block, first: bool, last: bool, read_file: Callable[[], Iterable[Block]]
) -> tuple[list[int], int | None]:
    """The subtotals and the grand total in the `first` or `last` block of a file.

    Only a row that stands far out makes it read the other blocks for their sums.
    """
    count, whole = len(block), first and last
    if not (places := _number_places(block)):
        return [], None
    head = _values(block, places, 0, _WINDOW)
    subtotals = []
    if whole and _next_subtotal(head, 0) is not None:
        subtotals = _subtotals(_values(block, places, 0, count))

    start = 0 if subtotals else max(0, count - _WINDOW)
    tail = head.copy() if count <= _WINDOW else _values(block, places, start, count)
    tail[subtotals] = 0
    # Each suspect, with its cells, the nearby rows that it would sum, and the rows beyond it.
    suspects = []
    for row in range(max(2, count - TAIL_ROWS), count) if last else ():
        at = row - start
        suspects.append((row, tail[at], tail[:at], tail[at:]))
    for row in range(min(2, count - 2)) if first else ():
        suspects.append((row, head[row], head[row + 1 :], head[: row + 1]))

    sums = None
    for row, own, near, beyond in suspects:
        peak = np.abs(near).max(axis=0)
        if not ((np.abs(own) > (1 if whole else 10) * peak) & (peak > 0)).any():
            continue
        if sums is None:
            blocks = [block] if whole else read_file()
            matrices = (
                [tail] if whole and not start else (_values(b, places, 0, len(b)) for b in blocks)
            )
            sums = sum(matrix.sum(axis=0) for matrix in matrices)
        equal = _is_sum(own, sums - beyond.sum(axis=0), peak) & (np.abs(own) > peak)
        # Among a few small numbers, one may be the sum of the others by chance.
        sure = (equal & (np.count_nonzero(near, axis=0) >= _MANY_TERMS)).any()
        if sure or (equal.sum() >= max(2, np.count_nonzero(own) - 1) and len(near) > 2):
            return subtotals, row
    return (subtotals if len(subtotals) > 2 else []), None


def _number_places(block: Block) -> list[int]:
    places: list[int] = []
    for place, column in enumerate(block.cells[: 10 * _COLUMNS]):
        probe = column[max(0, len(block) // 2 - 8) :][:16]
        if len(places) < _COLUMNS and 2 * cells.read_numbers(probe, ".").stray.sum() < len(probe):
            places.append(place)
    return places


def _values(block: Block, places: Sequence[int], start: int, end: int) -> np.ndarray:
    """Row x column. Whatever is no number adds nothing."""
    columns = []
    for place in places:
        column = block.cells[place]
        mark = decimals.likely_mark(decimals.count_marks(column[-_WINDOW:]))
        columns.append(cells.read_numbers(column[start:end], mark).values)
    return np.nan_to_num(np.stack(columns, axis=1))


def _is_sum(values: np.ndarray, sums: np.ndarray, peak: np.ndarray) -> np.ndarray:
    # A spreadsheet adds its cells before it rounds them. Only a long sum gets that leeway.
    leeway = np.where(np.abs(values) > 3 * peak, 1e-3, 1e-9)
    return (np.abs(values - sums) <= leeway * np.abs(values)) & (values != 0)


def _next_subtotal(values: np.ndarray, start: int) -> int | None:
    """The first row after `start` that is mostly the sums of the rows since."""
    run = values[start : start + _WINDOW]
    sums, peaks = np.cumsum(run, axis=0)[:-1], np.maximum.accumulate(np.abs(run))[:-1]
    equal = _is_sum(run[1:], sums, peaks).sum(axis=1)
    found = np.flatnonzero(2 * equal > np.count_nonzero(run[1:], axis=1))
    return start + 1 + int(found[0]) if len(found) else None


def _subtotals(values: np.ndarray) -> list[int]:
    """They count only if they follow each other to the end of the file, which chance would not."""
    rows: list[int] = []
    start = larger = 0
    while start < len(values) and (row := _next_subtotal(values, start)) is not None:
        larger += (np.abs(values[row]) > np.abs(values[start:row]).max(axis=0)).sum() > 0
        rows.append(row)
        start = row + 1
    # A repeated row is also the sum of the one before it.
    return rows if len(values) - start <= TAIL_ROWS < start and 2 * larger > len(rows) > 1 else []
