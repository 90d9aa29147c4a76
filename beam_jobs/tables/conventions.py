"""The decimal marks and orders of dates in a file of new rows.

Each search reads ahead until the file shows the answer, which is mostly in its first rows. Training
settles what the file does not.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables import dates, decimals
from beam_jobs.tables.decimals import Marks
from beam_jobs.tables.schema import Column, Schema
from beam_jobs.tables.sources.layout import Layout
from beam_jobs.tables.sources.read import chunks, parse


def as_written(
    columns: Sequence[Column],
    layout: Layout,
    places: Mapping[str, int],
    schema: Schema,
    options: ReadOptions,
) -> list[Column]:
    """The columns, each with the `decimal` or `date_order` that this file uses."""
    numeric = [
        c for c in columns if c.kind == "number" or (c.dtype == "int64" and schema.numeric_classes)
    ]
    dated = [column for column in columns if column.kind == "date"]
    marks = dict.fromkeys((column.name for column in numeric), options.decimal_mark)
    orders = dict.fromkeys((column.name for column in dated), options.date_order)
    if numeric and not options.decimal:
        marks = _decimal_marks(numeric, layout, places, schema)
    if dated and not options.date_order:
        orders = _date_orders(dated, layout, places)
    return [
        dataclasses.replace(c, decimal=marks.get(c.name, ""), date_order=orders.get(c.name, ""))
        for c in columns
    ]


def _decimal_marks(
    columns: Sequence[Column], layout: Layout, places: Mapping[str, int], schema: Schema
) -> dict[str, str]:
    marks, shown = {column.name: Marks() for column in columns}, ""
    for chunk in chunks(layout):
        block = parse(chunk, layout)
        own, usable = {name: block.cells[places[name]] for name in marks}, pa.array(block.usable())
        for name, cells in own.items():
            more = decimals.count_marks(cells.filter(usable))
            marks[name] = Marks._make(np.add(marks[name], more).tolist())
        shown = decimals.shown_mark(marks.values(), layout.delimiter)
        if shown or not any(pa.types.is_string(cells.type) for cells in own.values()):
            break
    trained = schema.decimal_marks
    usual = shown or trained.get(layout.delimiter)
    if not shown and layout.width == 1 and len(set(trained.values())) == 1:
        (usual,) = set(trained.values())  # One column has no delimiter.
    usual = usual or decimals.assumed_mark(layout.title, layout.delimiter, marks)
    return {c.name: decimals.own_mark(marks[c.name]) or c.decimal or usual for c in columns}


def _date_orders(
    columns: Sequence[Column], layout: Layout, places: Mapping[str, int]
) -> dict[str, str]:
    trained = {column.name: column.date_order for column in columns}
    shown: dict[str, str] = {}
    unclear: dict[str, pa.StringArray] = {}
    for chunk in chunks(layout):
        block = parse(chunk, layout)
        for name in trained.keys() - shown.keys():
            text = block.column(places[name])
            if not (counts := dates.count_dates(text)).any():
                continue
            if trained[name] and counts[dates.ORDERS.index(trained[name])] == counts.max():
                order = trained[name] if counts[0] != counts[1] else None
                order = "" if counts[-1] == counts.max() else order
            else:
                order = dates.settle_order(counts, text)
            if order is None:
                unclear[name] = text
            else:
                shown[name] = order
        if len(shown) == len(trained):
            break
    # A program that has respelt one column has respelt them all.
    changed = {order for name, order in shown.items() if order not in ("", trained[name])}
    respelt = changed.pop() if len(changed) == 1 else ""
    orders = {name: shown.get(name) or respelt or trained[name] for name in trained}
    for name in trained:
        if name in unclear and not orders[name]:
            raise UserError(dates.ask_for_order(name, unclear[name]))
    return orders
