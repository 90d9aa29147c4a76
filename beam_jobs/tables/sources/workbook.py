"""Excel and OpenDocument workbooks. A row's line is its number in the sheet."""

import contextlib
import functools
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources.block import (
    CELL_BYTES,
    Block,
    Chunk,
    Span,
    cell_text,
    from_values,
    is_blank,
    rows_per_chunk,
)
from beam_jobs.tables.sources.layout import HEAD_LINES, Layout, Row, with_header
from beam_jobs.tables.sources.streams import WORKBOOKS, open_bytes, split_inside

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def list_sheets(path: str) -> dict[str, bool]:
    """Each sheet of cells, and whether it is shown. None for text under a workbook's name."""
    with open_bytes(path) as stream:
        if not stream.read(4).startswith(SIGNATURES):
            return {}
    with _opened(path, _content(path)) as book:
        return _sheets(book)


def find_layout(path: str, options: ReadOptions, expected: Sequence[str]) -> Layout:
    sheet = _sheet(path)
    texts = ([cell_text(cell).strip() for cell in row] for row in _rows(sheet))
    filled = (Row(cells, line) for line, cells in enumerate(texts, 1) if any(cells))
    rows = list(itertools.islice(filled, HEAD_LINES))
    empty = Layout(path, "workbook", size=sheet.height * sheet.width * CELL_BYTES)
    return with_header(empty, rows, options, expected)


def chunks(layout: Layout, span: Span) -> Iterator[Chunk]:
    sheet = _sheet(layout.path)
    line, end = layout.skip_lines + 1, sheet.end[0] + 2
    rest = itertools.islice(_rows(sheet, layout.skip_lines), layout.skip_lines, None)
    step = rows_per_chunk(end - line, layout.width)
    while rows := list(itertools.islice(rest, step)):
        size = len(rows) * layout.width * CELL_BYTES
        yield Chunk(rows, line, len(rows), size, line + len(rows) == end)
        line += len(rows)


def parse(chunk: Chunk, layout: Layout, keep_empty: bool) -> Block:
    cells, named = list(map(from_values, zip(*chunk.data, strict=True))), len(layout.names)
    block = Block(cells[:named], chunk.line + np.arange(chunk.lines), {})
    for column in cells[named:]:
        block.reject(~is_blank(column), f"has more cells than the header's {named}")
    return block if keep_empty else block.without(block.blank_rows())


def _rows(sheet: Any, skip: int | None = None) -> Iterator[list[Any]]:
    """From the sheet's first row. Past `skip` rows, a cell merged downwards fills its rows."""
    if not sheet.height:
        return
    merges: dict[int, list[tuple[int, int]]] = {}
    with contextlib.suppress(_library().MergedCellsNotSupported, _library().MergedCellsNotLoaded):
        for (top, column), (bottom, _) in sheet.merged_cell_ranges if skip is not None else ():
            if top >= skip and 0 <= column - sheet.start[1] < sheet.width:
                merges.setdefault(top, []).append((column - sheet.start[1], bottom))
    running: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(sheet.iter_rows(empty_as_none=True)):
        running = {at: merge for at, merge in running.items() if merge[0] >= number}
        for place, (_, value) in running.items():
            row[place] = value
        running |= {place: (bottom, row[place]) for place, bottom in merges.get(number, ())}
        yield row


def _sheets(book: Any) -> dict[str, bool]:
    library = _library()
    return {
        sheet.name: sheet.visible == library.SheetVisibleEnum.Visible
        for sheet in book.sheets_metadata
        if sheet.typ == library.SheetTypeEnum.WorkSheet
    }


def _sheet(path: str) -> Any:
    path, name = split_inside(path, WORKBOOKS)
    return _parsed_sheet(path, name, _content(path))


@functools.lru_cache(1)
def _parsed_sheet(path: str, name: str, content: bytes) -> Any:
    """A job reads a sheet several times, and parsing it is most of the cost."""
    with _opened(path, content) as book:
        name = name or next(iter(_sheets(book)), "")
        return book.get_sheet_by_name(name, load_merged_cells=not path.lower().endswith(".ods"))


def _content(path: str) -> bytes:
    with open_bytes(path) as stream:
        return stream.read()


@contextlib.contextmanager
def _opened(path: str, content: bytes) -> Iterator[Any]:
    library = _library()
    try:
        yield library.CalamineWorkbook.from_filelike(io.BytesIO(content))
    except library.PasswordError as error:
        raise UserError(f"{path} is locked with a password. Save a copy without one.") from error
    except (library.CalamineError, OSError) as error:
        if "Cell limit" in str(error):
            raise UserError(
                f"{path} spans too many cells ({error}). Delete any that lie far from the table, "
                "or save the table as CSV."
            ) from error
        raise UserError(f"{path} is a damaged or incomplete workbook: {error}") from error


def _library() -> Any:
    import python_calamine

    return python_calamine
