"""How one file lays out its table: the names of the columns, and where the rows start."""

import collections
import dataclasses
import difflib
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from beam_jobs.common.errors import NeedsReadFlag, UserError, did_you_mean
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources.database import SNAPSHOT_NAME

MAX_COLUMNS = 10_000
HEAD_LINES = 100
NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")


@dataclasses.dataclass(frozen=True)
class Layout:
    path: str
    format: Literal["delimited", "json_lines", "parquet", "workbook"] = "delimited"
    names: tuple[str, ...] = ()  # Empty for an empty file.
    width: int = 0  # Cells in a typical row: more than the names, if rows end in a delimiter.
    skip_lines: int = 0
    encoding: str = "utf-8"
    delimiter: str = ""  # Only delimited text has one.
    keys: tuple[str, ...] = ()  # What a Parquet or JSON Lines file calls each column.
    size: int = 0  # As text, if the format tells.

    def __post_init__(self) -> None:
        check_width(self.title, len(self.names))

    @property
    def title(self) -> str:
        """What messages call it."""
        return "The query's result" if self.path.endswith(f"/{SNAPSHOT_NAME}") else self.path


class Row(NamedTuple):
    """One of the first rows that are not blank."""

    cells: list[str]
    end_line: int


def check_width(path: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{path} has over {MAX_COLUMNS:,} columns, which is the limit.")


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


def with_header(
    layout: Layout, rows: list[Row], options: ReadOptions, expected: Sequence[str]
) -> Layout:
    """Names `expected` in the header tell it from titles above it."""
    if not rows:
        return layout
    check_width(layout.path, filled_width(rows[0].cells))
    keys = {name_key(name) for name in options.header or expected}
    index = header_index(rows, keys)
    header, skip_lines, body = rows[index].cells, rows[index].end_line, rows[index + 1 :]
    named = keys.intersection(map(name_key, header))
    if options.header:
        if named != keys:
            skip_lines, body = 0, rows
        header = list(options.header)
        if body and usual_width(body) < len(header):
            raise UserError(
                f"--header names {len(header)} columns, but {layout.path} has {usual_width(body)}."
            )
    elif data := _data_up_to_header(rows[: index + 1], expected, bool(named)):
        raise NeedsReadFlag(
            f"{layout.path} seems to have no header: line {data.end_line} holds numbers, not "
            "names.\nAdd one, or name the columns in order with --header=first,second,..."
        )
    width = usual_width(body) if body else len(header)
    # A column with no name and no values is only a delimiter at the end of each line.
    count = max(filled_width(cells[: len(header)]) for cells in (header, *(r.cells for r in body)))
    if width < count or 2 * sum(filled_width(row.cells) > count for row in body) > len(body):
        width = count
    names = unique_names(header[:count])
    return dataclasses.replace(layout, names=names, width=width, skip_lines=skip_lines)


def usual_width(rows: list[Row]) -> int:
    # On a tie the later rows win, since titles come first.
    return collections.Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def filled_width(cells: list[str]) -> int:
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def header_index(rows: list[Row], keys: set[str]) -> int:
    width = usual_width(rows)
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


def _data_up_to_header(rows: list[Row], expected: Sequence[str], named: bool) -> Row | None:
    """A row that would be lost by taking the last of `rows` for the header."""
    header = rows[-1].cells
    for row in rows[:-1]:
        if len(header) == sum(map(bool, row.cells)) > 2 and is_data(row.cells):
            return row
    misspelt = not named and any(nearest_name(name, header) for name in expected[:10])
    return rows[-1] if is_data(header) and not (named or misspelt) else None


def is_data(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    counting = numbers == [str(index) for index in range(len(numbers))] and len(numbers) > 2
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers)
    return not (counting or years)


def unique_names(header: Sequence[str]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    repeats: collections.Counter[str] = collections.Counter()
    for index, cell in enumerate(header, 1):
        base = name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"unnamed_{index}"
        while name in names:
            repeats[base] += 1
            name = f"{base}_{repeats[base] + 1}"
        names[name] = None
    return tuple(names)
