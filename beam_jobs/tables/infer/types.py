"""Each column's type, and the task, from what the survey counted."""

import collections
import dataclasses
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.rejected import too_many
from beam_jobs.options import TableOptions, Task
from beam_jobs.tables import cells, dates
from beam_jobs.tables.cells import Marks
from beam_jobs.tables.infer import roles
from beam_jobs.tables.infer.survey import COUNTS, MAX_LABELS, Survey, Surveyed
from beam_jobs.tables.schema import MAX_CLASSES, Column, Dtype, Schema

MAX_PLAIN_CLASSES = 20
MAX_NAMED_CLASSES = 1000
_CLASS_NAME = re.compile(r"class|label|categor|species", re.IGNORECASE)


class Types(NamedTuple):
    schema: Schema  # A column is excluded only if it is empty, and has no statistics yet.
    decimals: dict[int, str]  # Each file's decimal mark.
    size: int  # The bytes that the typed rows take.
    notes: list[str]


def infer_types(survey: Survey, text: dict[str, pa.Array], options: TableOptions) -> Types:
    """`text` is the sample of each stored column."""
    names = list(text)
    tallies = {
        name: dict(zip(COUNTS, row, strict=True))
        for name, row in zip(names, np.asarray(survey.counts).tolist(), strict=True)
    }
    orders = _date_orders(
        dict(zip(names, np.asarray(survey.dates), strict=True)), tallies, text, options
    )
    numeric = [n for n in names if n not in orders and _is_number(n, tallies[n], text[n], options)]
    is_number = set(numeric)
    marks = {
        index: {
            n: Marks(m) for n, m in zip(names, file.marks.tolist(), strict=True) if n in is_number
        }
        for index, file in survey.files.items()
    }
    decimals, proven = _decimal_marks(survey.files, marks, options.decimal_mark)
    for file, own in marks.items():
        unclear = Marks.UNCLEAR_POINT if decimals[file] == "." else Marks.UNCLEAR_COMMA
        for name in numeric:
            tallies[name]["fractions"] += unclear in own[name]

    columns = [
        Column(
            name,
            "number",
            _dtype(tallies[name], name == options.target),
            "" if tallies[name]["numbers"] or name == options.target else "is empty",
        )
        if name in is_number
        else Column(name, "date", "string", date_order=orders[name])
        if name in orders
        else Column(name, "category", "string", spellings=_spellings(text[name]))
        for name in names
    ]
    schema = Schema(options.target, "regression", [], columns, proven)
    schema = _with_task(schema, survey, text[options.target], set(decimals.values()), options)
    rows = survey.rows.total()
    size = sum(4 * rows if name in is_number else tallies[name]["bytes"] for name in names)
    return Types(schema, decimals, size, _notes(schema, tallies, text, options))


def _date_orders(
    counts: dict[str, np.ndarray],
    tallies: dict[str, dict[str, int]],
    text: dict[str, pa.Array],
    options: TableOptions,
) -> dict[str, str]:
    """The date columns, each with what comes first in its dates."""
    orders = {}
    for name, own in counts.items():
        filled = tallies[name]["numbers"] + tallies[name]["stray"]
        stray = filled - own.max() if tallies[name]["stray"] else 1000 * (filled - own.max())
        named = name in (options.target, *options.numbers, *options.categories)
        if own.any() and not named and 4 * stray <= own.max() and not too_many(stray, filled):
            orders[name] = options.date_order or dates.settle_order(own, text[name])
    shown = set(filter(None, orders.values()))
    for name in orders:
        if orders[name] is None and len(shown) != 1:
            raise UserError(
                f"Dates such as {max(text[name].to_pylist(), key=len)!r} in column {name!r} could "
                "start with the day or the month. Pass --date_order=day or --date_order=month."
            )
    return {name: min(shown) if order is None else order for name, order in orders.items()}


def _is_number(name: str, tally: dict[str, int], text: pa.Array, options: TableOptions) -> bool:
    if name in options.numbers or (name == options.target and options.task == "regression"):
        if tally["stray"] and not tally["numbers"]:
            flag = "--numbers" if name in options.numbers else "--task=regression"
            raise UserError(f"{flag} needs numbers, but {name!r} holds only text.")
        return True
    if name in options.categories:
        return False
    if not tally["fractions"] and (tally["codes"] or _loses_digits(tally)):
        return False
    if not tally["stray"]:
        return bool(tally["numbers"]) or not any(cells.read_categories(text, {}).to_pylist())
    # A few words among measures are slips. Among a few whole numbers, they are more codes.
    stray, numbers = tally["stray"], tally["numbers"]
    few = 4 * stray <= numbers and (name == options.target or not too_many(stray, stray + numbers))
    distinct = len(text.unique())
    return few and (tally["fractions"] > 0 or distinct > min(100, max(12, len(text) / 2)))


def _loses_digits(tally: dict[str, int]) -> bool:
    return bool(tally["huge"] and (tally["missing"] or tally["unfit"]))


def _dtype(tally: dict[str, int], is_target: bool) -> Dtype:
    if tally["fractions"] or not tally["large"]:
        return "float32"
    return "float64" if tally["unfit"] or (tally["missing"] and not is_target) else "int64"


def _decimal_marks(
    files: Mapping[int, Surveyed], marks: dict[int, dict[str, Marks]], given: str
) -> tuple[dict[int, str], dict[str, str]]:
    """Each file's mark, and the mark of each delimiter whose files prove just one."""
    shown = {index: given or cells.shown_mark(marks[index].values()) for index in sorted(files)}
    by_delimiter: dict[str, set[str]] = collections.defaultdict(set)
    for index, mark in shown.items():
        by_delimiter[files[index].delimiter] |= set(mark)
    proven = {key: found.pop() for key, found in by_delimiter.items() if len(found) == 1}
    decimals = {
        index: mark
        or proven.get(files[index].delimiter)
        or cells.assumed_mark(files[index].path, files[index].delimiter, marks[index])
        for index, mark in shown.items()
    }
    return decimals, proven


def _spellings(text: pa.Array) -> dict[str, str]:
    """A spreadsheet rewrites true as TRUE, so all spellings become the commonest."""
    counts = collections.Counter(cell.strip() for cell in text.to_pylist())
    spellings: dict[str, str] = {}
    for forms in cells.BOOLEANS:
        if counts[usual := max(forms, key=counts.__getitem__)]:
            spellings |= {form: usual for form in forms if form != usual}
    return spellings


def _with_task(
    schema: Schema, survey: Survey, sampled: pa.Array, decimals: set[str], options: TableOptions
) -> Schema:
    target, written = schema.target_column, pa.array(survey.labels, pa.string())
    numeric = target.kind == "number"
    if numeric:
        values = np.concatenate([cells.read_numbers(written, mark).values for mark in decimals])
        values = np.unique(values[np.isfinite(values)])
        if (options.task or _task(target.name, values, survey, options)) == "regression":
            return schema
        names = cells.number_labels(values).to_pylist()
    else:
        names = sorted(set(cells.read_labels(written, target.spellings).to_pylist()), key=_natural)
        if not options.task and len(names) > MAX_PLAIN_CLASSES and roles.is_nearly_unique(sampled):
            raise UserError(
                f"The target {target.name!r} is text that hardly ever repeats, such as "
                f"{names[-1][:40]!r}. If it should be numbers, pass --task=regression to list the "
                "rows where it is not. If these are classes, pass --task=classification."
            )
    if len(names) > MAX_CLASSES or len(written) > MAX_LABELS:
        raise UserError(
            f"The target {target.name!r} has over {MAX_CLASSES:,} classes, which is the limit. "
            "If it is a measure, pass --task=regression."
        )
    label = dataclasses.replace(target, kind="category", dtype="int64")
    return dataclasses.replace(
        schema,
        task="classification",
        class_names=names,
        numeric_classes=numeric,
        columns=[label if column is target else column for column in schema.columns],
    )


def _natural(name: str) -> tuple[list[str], str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


def _task(name: str, values: np.ndarray, survey: Survey, options: TableOptions) -> Task:
    """Whole numbers that are few, or many under a name such as "label", are classes."""
    limit = MAX_NAMED_CLASSES if _CLASS_NAME.search(name) else MAX_PLAIN_CLASSES
    few = 1 < len(values) <= min(limit, max(2, survey.rows.total() / 2))
    classes = few and not (values % 1).any() and name not in options.numbers
    return "classification" if classes else "regression"


def _notes(
    schema: Schema,
    tallies: dict[str, dict[str, int]],
    text: dict[str, pa.Array],
    options: TableOptions,
) -> list[str]:
    notes = []
    if schema.numeric_classes and not options.task:
        notes.append(
            f"{schema.target} holds {len(schema.class_names)} different whole numbers, taken as "
            "classes. If they are amounts, pass --task=regression."
        )
    elif (
        schema.task == "regression"
        and not (options.task or tallies[schema.target]["fractions"])
        and len(text[schema.target].unique()) <= MAX_NAMED_CLASSES
    ):
        notes.append(
            f"{schema.target} holds whole numbers, taken as amounts. If they are classes, pass "
            "--task=classification."
        )
    for column in schema.columns:
        name, tally = column.name, tallies[column.name]
        if (
            column.kind == "number" or (name == schema.target and schema.numeric_classes)
        ) and tally["stray"]:
            notes.append(
                f"{name} is numbers but for {tally['stray']:,} of its cells, whose rows are "
                "rejected. If they are all codes, name it in --categories."
            )
        elif (
            column.kind == "category"
            and 0 < tally["stray"] < tally["numbers"]
            and name not in options.categories
        ):
            strays = text[name].filter(cells.read_numbers(text[name], ".").stray)
            example = f", such as {strays[0].as_py()[:40]!r}" if len(strays) else ""
            notes.append(
                f"{name} is taken as categories, since {tally['stray']:,} of its cells are not "
                f"numbers{example}. To reject those rows instead, name it in --numbers."
            )
    return notes
