"""New rows for a trained model, read as ingest would read them. Needs no Beam."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError, first_few, quote_few
from beam_jobs.options import ReadOptions
from beam_jobs.tables import cells, dates
from beam_jobs.tables.conventions import as_written
from beam_jobs.tables.convert import convert, quote
from beam_jobs.tables.schema import MAX_VOCABULARY, Column, Schema
from beam_jobs.tables.sources import database
from beam_jobs.tables.sources.block import Block
from beam_jobs.tables.sources.discover import is_doubtful, list_input
from beam_jobs.tables.sources.layout import Layout, match_names, nearest_name
from beam_jobs.tables.sources.non_data import parse_data
from beam_jobs.tables.sources.read import chunks, find_layout
from beam_jobs.tables.spellings import Vocabulary

# A value is far outside the training range once it is past either end by this share of the range.
FAR = 0.5


@dataclasses.dataclass(frozen=True)
class Rows:
    """Consecutive rows of one file. A row of empty cells is a row, but a blank line is not."""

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
    # Usable row -> what in it is unlike the training rows, so that its prediction is less sure.
    warnings: dict[int, str]

    def __len__(self) -> int:
        return len(self.lines)


class RowStream:
    """Iterates over blocks of `Rows`, in input order. Making one checks every file's header.

    Args:
        inputs: Files, folders, globs or databases' URLs.
        with_target: Whether the target is needed. If not, it may be absent, empty or anything.

    Attributes:
        names: The columns of all the files, in the order and spelling first met.
        paths: The tables that the inputs stand for, which no output may replace.
        remarks: Sentences for the user, which name the files that are not.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        schema: Schema,
        options: ReadOptions | None = None,
        *,
        with_target: bool = False,
    ) -> None:
        self._options = options = options or ReadOptions()
        if options.missing is not None:
            schema = dataclasses.replace(schema, missing=list(options.missing))
        self._schema, self._with_target = schema, with_target
        self._columns = schema.features + [schema.target_column] * with_target
        self._vocabularies: dict[str, Vocabulary] = {}
        self._snapshots: list[database.Snapshot] = []
        self.paths: list[str] = []
        self.remarks: list[str] = []
        self._layouts = [layout for input in inputs for layout in self._find_layouts(input)]
        self.names: list[str] = []
        for layout in self._layouts:
            self._places(layout)
            known = set(match_names(self.names, layout.names).values())
            self.names += [name for at, name in enumerate(layout.names) if at not in known]

    def __iter__(self) -> Iterator[Rows]:
        for layout in self._layouts:
            places, shown = self._places(layout), match_names(self.names, layout.names)
            columns = as_written(self._columns, layout, places, self._schema, self._options)
            for chunk in chunks(layout):
                if block := parse_data(chunk, layout, keep_empty=not self._with_target):
                    written = {n: block.column(shown[n]) for n in self.names if n in shown}
                    values, warnings = self._convert(block, places, columns)
                    yield Rows(
                        layout.title,
                        block.lines,
                        written,
                        {name: v.to_numpy(zero_copy_only=False) for name, v in values.items()},
                        {row: f"The row {why}." for row, why in sorted(block.errors.items())},
                        {
                            row: " ".join(w)
                            for row, w in sorted(warnings.items())
                            if row not in block.errors
                        },
                    )

    def _find_layouts(self, input: str) -> list[Layout]:
        if database.is_database(input):
            self._snapshots.append(database.Snapshot(input, self._options.query))
            input = self._snapshots[-1].path
        folder, found, others = list_input(input)
        expected = [column.name for column in self._schema.columns]
        layouts, failures = [], []
        for file in found:
            layout = None
            try:
                layout = find_layout(f"{folder}/{file.name}", self._options, expected)
                if layout.names:
                    self._places(layout)
                    layouts.append(layout)
            except UserError as error:
                if not (is_doubtful(file.name) or (layout and self._is_other_table(layout))):
                    raise
                failures.append(error)
                others.append(file.name)
        if not layouts:
            raise failures[0] if failures else UserError(f"{input} is empty.")
        if others:
            self.remarks.append(f"Not read, since it does not hold these rows: {first_few(others)}")
        self.paths += [f"{folder}/{file.name}" for file in found]
        return layouts

    def _is_other_table(self, layout: Layout) -> bool:
        """Such as a Kaggle folder's sample submission or, for scoring, its unlabelled rows."""
        inputs = match_names([column.name for column in self._schema.features], layout.names)
        count = len(self._schema.features)
        return 2 * len(inputs) < count or len(inputs) == count

    def _places(self, layout: Layout) -> dict[str, int]:
        places = match_names([column.name for column in self._schema.columns], layout.names)
        if missing := [column.name for column in self._columns if column.name not in places]:
            unused = [name for i, name in enumerate(layout.names) if i not in places.values()]
            raise UserError(
                f"{layout.title} lacks the column{'s' * (len(missing) > 1)} {quote_few(missing)}."
                + nearest_name(missing[0], unused)
            )
        return places

    def _convert(
        self, block: Block, places: dict[str, int], columns: list[Column]
    ) -> tuple[dict[str, pa.Array], dict[int, list[str]]]:
        schema = self._schema
        if self._with_target and schema.class_names and not schema.numeric_classes:
            place, target = places[schema.target], schema.target_column
            labels = cells.read_labels(block.column(place), target.spellings, schema.missing)
            block.cells[place], _ = self._vocabulary(target.name, schema.class_names).match(labels)
        values = convert(block, places, columns, schema, ".")
        warnings = collections.defaultdict(list)
        for column in schema.features:
            name = column.name
            if column.kind == "category":
                values[name], new = self._vocabulary(name, column.vocabulary).match(values[name])
                odd = new.to_numpy(zero_copy_only=False)
                is_whole = len(column.vocabulary) < MAX_VOCABULARY
                why = "was not seen in training" if is_whole else "was rare or unseen in training"
                found = [(odd, why)]
            else:
                found = [(_is_far(values[name], column), "is far outside the training range")]
            if column.unit == "%":  # A spreadsheet keeps 12% as 0.12.
                bare = pc.match_substring_regex(block.column(places[name]), r"^\s*-?0?[.,]\d+\s*$")
                found.append((bare.to_numpy(zero_copy_only=False), "is read as under 1%"))
            for odd, why in (pair for pair in found if pair[0].any()):
                written = block.column(places[name]).filter(odd).to_pylist()
                for row, cell in zip(np.flatnonzero(odd).tolist(), written, strict=True):
                    warnings[row].append(f"{name}: {quote(cell.strip())} {why}.")
        return values, warnings

    def _vocabulary(self, name: str, values: Sequence[str]) -> Vocabulary:
        if name not in self._vocabularies:
            self._vocabularies[name] = Vocabulary(values)
        return self._vocabularies[name]


def _is_far(values: pa.Array, column: Column) -> np.ndarray:
    if not column.quantiles:
        return np.zeros(len(values), bool)
    numbers = dates.seconds(values) if column.kind == "date" else values.to_numpy()
    low, high = column.quantiles[0], column.quantiles[-1]
    reach = FAR * (high - low)
    return (numbers < np.float64(low - reach)) | (numbers > np.float64(high + reach))
