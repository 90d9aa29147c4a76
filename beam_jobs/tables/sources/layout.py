"""How one file lays out its table: the delimiter, the header, and where the rows start."""

import collections
import csv
import dataclasses
import difflib
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from beam_jobs.common.errors import NeedsReadFlag, did_you_mean
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources.text import MAX_ROW_SIZE, open_text

_DELIMITERS = "\t;,|"
_HEAD_LINES = 100
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
csv.field_size_limit(2 * MAX_ROW_SIZE)


@dataclasses.dataclass(frozen=True)
class Layout:
    path: str
    encoding: str
    delimiter: str
    names: tuple[str, ...]  # Empty for an empty file.
    width: int  # Cells in a typical row: more than the names, if rows end in a delimiter.
    skip_lines: int


class _Row(NamedTuple):
    cells: list[str]
    end_line: int


@functools.lru_cache(1 << 16)
def name_key(name: str) -> str:
    """What stays of a column's name however it is typed."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Where each wanted column is among `names`, if it is. Exact spellings are paired first."""
    places = {name: index for index, name in enumerate(names)}
    found = {name: places.pop(name) for name in wanted if name in places}
    loose = {name_key(name): index for name, index in reversed(places.items())}
    for name in wanted:
        if name not in found and name_key(name) in loose:
            found[name] = loose.pop(name_key(name))
    return found


def nearest_name(word: str, names: Sequence[str]) -> str:
    """`did_you_mean`, whatever the letter case and spacing."""
    by_key = {name_key(name): name for name in names}
    nearest = difflib.get_close_matches(name_key(word), by_key, n=1)
    return did_you_mean(by_key[nearest[0]], names) if nearest else ""


def find_layout(path: str, options: ReadOptions, expected: Sequence[str] = ()) -> Layout:
    """Reads the first lines. Names `expected` in the header tell it from titles above it."""
    with open_text(path, options.encoding) as file:
        lines = list(itertools.islice(iter(lambda: file.readline(MAX_ROW_SIZE), ""), _HEAD_LINES))
    if lines and "\0" in lines[0]:
        raise NeedsReadFlag(
            f"{path} is not {options.encoding} text.\nIf it is UTF-16, pass --encoding=utf-16-le."
        )
    declared = re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    keys = {name_key(name) for name in options.header or expected}
    choices = options.separator or (declared[1] if declared else _DELIMITERS)
    delimiter = _delimiter(lines, choices, keys)
    rows = _rows(lines, delimiter)
    if not rows:
        return Layout(path, options.encoding, delimiter, (), 0, len(lines))

    index = _header_index(rows, keys)
    header, skip_lines, body = rows[index].cells, rows[index].end_line, rows[index + 1 :]
    named = keys.intersection(map(name_key, header))
    if options.header:
        if named != keys:
            skip_lines, body = 0, rows
        header = list(options.header)
    elif data := _data_up_to_header(rows[: index + 1], expected, bool(named)):
        raise NeedsReadFlag(
            f"{path} seems to have no header: line {data.end_line} holds numbers, not names.\n"
            "Add one, or name the columns in order with --header=first,second,..."
        )
    width = _usual_width(body) if body else len(header)
    # A column with no name and no values is only a delimiter at the end of each line.
    count = _filled_width(header)
    count = max([count] + [_filled_width(row.cells[: len(header)]) for row in body])
    if width < count or 2 * sum(_filled_width(row.cells) > count for row in body) > len(body):
        width = count
    return Layout(path, options.encoding, delimiter, _unique(header[:count]), width, skip_lines)


def _delimiter(lines: list[str], choices: str, keys: set[str]) -> str:
    for choice in choices:  # Mostly the first line settles it.
        for row in _rows(lines[:1], choice):
            if keys and len(row.cells) > 2 and keys.issubset(map(name_key, row.cells)):
                return choice
    return max(choices, key=lambda choice: _fit(_rows(lines, choice), keys, choice))


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO("".join(lines), ""), delimiter=delimiter, skipinitialspace=True)
    rows = (_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader)
    return [row for row in rows if any(row.cells)]


def _usual_width(rows: list[_Row]) -> int:
    # On a tie the later rows win, since titles come first.
    return collections.Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _filled_width(cells: list[str]) -> int:
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def _header_index(rows: list[_Row], keys: set[str]) -> int:
    width = _usual_width(rows)
    filled = [sum(map(bool, row.cells)) for row in rows]
    fullest = max(count for count, row in zip(filled, rows, strict=True) if len(row.cells) == width)

    def merit(index: int) -> tuple[int, bool, bool]:
        cells = rows[index].cells
        full = 2 * filled[index] > fullest
        named = len(keys.intersection(map(name_key, cells))) if keys else 0
        return named, full, not (cells[0].startswith("#") and len(cells) != width)

    if merit(0) == (len(keys), True, True):
        return 0
    return max(range(min(len(rows), 50)), key=merit)


def _fit(rows: list[_Row], keys: set[str], delimiter: str) -> tuple[float, ...]:
    if not rows:
        return ()
    index = _header_index(rows, keys)
    header, body = rows[index].cells, rows[index + 1 :]
    named = len(keys.intersection(map(name_key, header)))
    agree = sum(_filled_width(r.cells) <= len(header) <= len(r.cells) + 1 for r in body)
    # With one column, a comma in a cell is a decimal mark or text, so any other delimiter wins.
    return named, len(header) > 1, not _is_data(header), agree, len(header), delimiter != ","


def _data_up_to_header(rows: list[_Row], expected: Sequence[str], named: bool) -> _Row | None:
    """A row that would be lost by taking the last of `rows` for the header."""
    header = rows[-1].cells
    for row in rows[:-1]:
        if len(header) == sum(map(bool, row.cells)) > 2 and _is_data(row.cells):
            return row
    misspelt = not named and any(nearest_name(name, header) for name in expected[:10])
    return rows[-1] if _is_data(header) and not (named or misspelt) else None


def _is_data(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    counting = numbers == [str(index) for index in range(len(numbers))] and len(numbers) > 2
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers)
    return not (counting or years)


def _unique(header: list[str]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for index, cell in enumerate(header, 1):
        base = name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"unnamed_{index}"
        for number in itertools.count(2):
            if name not in names:
                break
            name = f"{base}_{number}"
        names[name] = None
    return tuple(names)
