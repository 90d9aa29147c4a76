"""Columns that --ignore keeps out of the dataset. They may still hold splits, times or groups."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables import cells, dates
from beam_jobs.tables.schema import Column
from beam_jobs.tables.sources.block import Block


def type_ignored(name: str, text: pa.StringArray, date_order: str) -> Column:
    counts = dates.count_dates(text)
    if counts.any() and counts.max() >= 0.95 * pc.match_substring_regex(text, r"\d").true_count:
        order = date_order or dates.settle_order(counts, text)
        if order is not None:
            return Column(name, "date", "string", date_order=order)
    numbers = cells.read_numbers(text, ".")
    if (
        numbers.stray.any()
        or np.abs(numbers.values[np.isfinite(numbers.values)]).max(initial=0) > 2**53
    ):
        return Column(name, "category", "string")
    return Column(name, "number", "float64")


def read_ignored(
    block: Block, places: Mapping[str, int], columns: Iterable[Column]
) -> dict[str, pa.Array]:
    """A cell that does not fit its column counts as missing, and rejects no row."""
    values = {}
    for column in columns:
        text = block.column(places.get(column.name))
        if column.kind == "number":
            values[column.name] = pa.array(cells.read_numbers(text, ".").values)
        elif column.kind == "date":
            values[column.name] = dates.iso_text(dates.read_dates(text, column.date_order))
        else:
            values[column.name] = cells.read_categories(text, {})
    return values
