"""New rows for a trained model, read as ingest would read them. Needs no Beam."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables import cells
from beam_jobs.tables.convert import convert
from beam_jobs.tables.schema import Schema
from beam_jobs.tables.sources.discover import find_tables
from beam_jobs.tables.sources.layout import Layout, find_layout, match_names, nearest_name
from beam_jobs.tables.sources.non_data import parse_data
from beam_jobs.tables.sources.read import chunks


@dataclasses.dataclass(frozen=True)
class Rows:
    """Consecutive rows of one file. Blank lines are not rows."""

    path: str
    lines: np.ndarray
    # Every column of `RowStream.names` -> its cells as written (an Arrow array: `.to_pylist()`).
    # A column that this file lacks is absent.
    cells: dict[str, pa.StringArray]
    # The model's features, and the target if asked for -> an array of the column's dtype. Text is
    # an object array of str. An int64 column comes as float64 if a cell is missing or fractional.
    values: dict[str, np.ndarray]
    # Row -> why it cannot be used. Its values are then placeholders: NaN, "", 0, or class -1.
    errors: dict[int, str]

    def __len__(self) -> int:
        return len(self.lines)


class RowStream:
    """Iterates over blocks of `Rows`, in input order. Making one checks every file's header.

    Args:
        inputs: Files, folders or globs.
        with_target: Whether the target is needed. If not, it may be absent, empty or anything.

    Attributes:
        names: The columns of all the files, in the order and spelling first met.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        schema: Schema,
        options: ReadOptions | None = None,
        *,
        with_target: bool = False,
    ) -> None:
        self._schema, self._options = schema, options or ReadOptions()
        self._columns = schema.features + [schema.target_column] * with_target
        self._layouts: list[Layout] = []
        self.names: list[str] = []
        expected = [column.name for column in schema.columns]
        for folder, found in map(find_tables, inputs):
            for file in found:
                layout = find_layout(f"{folder}/{file.name}", self._options, expected)
                if layout.names:
                    self._places(layout)
                    self._layouts.append(layout)
                    known = set(match_names(self.names, layout.names).values())
                    self.names += [n for i, n in enumerate(layout.names) if i not in known]
        if not self._layouts:
            raise UserError(f"{', '.join(inputs)} is empty.")

    def __iter__(self) -> Iterator[Rows]:
        for layout in self._layouts:
            places, shown = self._places(layout), match_names(self.names, layout.names)
            decimal = self._options.decimal_mark or self._decimal_mark(layout, places)
            for chunk in chunks(layout):
                if block := parse_data(chunk, layout):
                    values = convert(block, places, self._columns, self._schema, decimal)
                    yield Rows(
                        layout.path,
                        block.lines,
                        {name: block.cells[shown[name]] for name in self.names if name in shown},
                        {name: v.to_numpy(zero_copy_only=False) for name, v in values.items()},
                        {row: f"The row {why}." for row, why in sorted(block.errors.items())},
                    )

    def _places(self, layout: Layout) -> dict[str, int]:
        places = match_names([column.name for column in self._schema.columns], layout.names)
        if missing := [column.name for column in self._columns if column.name not in places]:
            unused = [name for i, name in enumerate(layout.names) if i not in places.values()]
            listed = ", ".join(map(repr, missing[:10])) + ", ..." * (len(missing) > 10)
            raise UserError(
                f"{layout.path} lacks the column{'s' * (len(missing) > 1)} {listed}."
                + nearest_name(missing[0], unused)
            )
        return places

    def _decimal_mark(self, layout: Layout, places: dict[str, int]) -> str:
        """Reads ahead until the file proves its mark, which is mostly in its first rows."""
        numeric = [column for column in self._columns if column.kind == "number"]
        marks = {column.name: cells.Marks(0) for column in numeric}
        for chunk in chunks(layout) if marks else ():
            block = parse_data(chunk, layout)
            for name in marks:
                marks[name] |= cells.find_marks(block.cells[places[name]].filter(block.usable()))
            if shown := cells.shown_mark(marks.values()):
                return shown
        trained = self._schema.decimal_marks
        known = trained.get(layout.delimiter)
        if layout.width == 1 and len(set(trained.values())) == 1:  # One column has no delimiter.
            (known,) = set(trained.values())
        return known or cells.assumed_mark(layout.path, layout.delimiter, marks)
