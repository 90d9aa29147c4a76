"""Each column's type, from what the profile counted."""

import collections
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.rejected import ALWAYS_TOLERATED, MAX_SHARE, too_many
from beam_jobs.options import TableOptions
from beam_jobs.tables import cells, dates, decimals
from beam_jobs.tables.convert import quote
from beam_jobs.tables.decimals import Marks
from beam_jobs.tables.infer.profiling import Counts, FileProfile, Profile
from beam_jobs.tables.infer.target import with_task
from beam_jobs.tables.schema import Column, Dtype, Schema
from beam_jobs.tables.sources.table import UNLABELLED
from beam_jobs.tables.spellings import find_spellings

_DATE_NAME = re.compile(r"(?i:(\b|_)(date|day|datum|fecha)(\b|_))|Date|日付|日期|날짜|일자")
NOT_READ = "Not read"
_WITH_UNIT = r"^\s*([A-Z]{3}|[A-Z]{1,2}\$) ?-?\d[\d.,]*\s*$|^\s*-?\d[\d.,]* ?\pL[\pL/²³]{0,9}\s*$"


class Types(NamedTuple):
    schema: Schema  # A column is excluded only if it is empty, and has no statistics yet.
    decimals: dict[int, str]  # Each file's decimal mark.
    size: int  # The bytes that the typed rows take.
    notes: list[str]


class _Seen(NamedTuple):
    """What the profile saw of one column."""

    name: str
    counts: Counts
    dates: np.ndarray
    text: pa.StringArray  # Its sample.


def infer_types(profile: Profile, text: dict[str, pa.Array], options: TableOptions) -> Types:
    """`text` is the sample of each stored column."""
    counts = map(Counts._make, np.asarray(profile.counts).tolist())
    seen = list(map(_Seen, text, counts, np.asarray(profile.dates), text.values(), strict=True))
    orders = _date_orders(seen, options)
    numeric = {own.name for own in seen if own.name not in orders and _is_number(own, options)}
    marks = {
        index: {
            n: Marks(*m) for n, m in zip(text, file.marks.tolist(), strict=True) if n in numeric
        }
        for index, file in profile.files.items()
    }
    file_marks, proven = _decimal_marks(profile.files, marks, options.decimal_mark)

    columns, notes = [], list(_file_notes(profile))
    for own in seen:
        if own.name in orders:
            column = Column(own.name, "date", "string", date_order=orders[own.name])
        elif own.name in numeric:
            own_marks = [(marks[index][own.name], mark) for index, mark in file_marks.items()]
            column = _number_column(own, own_marks, _unit(own.name, profile, options), options)
        else:
            is_input = own.name != options.target
            spellings, merged = find_spellings(own.text, options.missing, words=is_input)
            column = Column(own.name, "category", "string", spellings=spellings)
            notes += [f"In {own.name}, rare spellings such as {merged}."] * bool(merged)
        columns.append(column)
        notes += _type_notes(column, own, options)
    schema = Schema(
        options.target,
        "regression",
        [],
        columns,
        proven,
        missing=None if options.missing is None else list(options.missing),
        unlabelled=sorted(name for (name, _), why in profile.left_out.items() if why == UNLABELLED),
    )
    schema, target_notes = with_task(schema, profile, text, set(file_marks.values()), options)
    rows = profile.rows.total()
    size = sum(4 * rows + (own.name not in numeric) * own.counts.bytes for own in seen)
    return Types(schema, file_marks, size, notes + target_notes)


def _date_orders(seen: list[_Seen], options: TableOptions) -> dict[str, str]:
    """The date columns, each with what comes first in its dates."""
    orders: dict[str, str | None] = {}
    for name, counts, read, text in seen:
        if name in (options.target, *options.numbers, *options.categories):
            continue
        if not read.any():
            orders |= {name: ""} if _holds_serials(name, counts, text) else {}
            continue
        filled = counts.numbers + counts.stray
        # Some that only the day fits first, and some that only the month does.
        if min(read[:2]) > read[-1] and max(read[:2]) < filled:
            by_day, by_month = (
                dates.read_dates(text, order).is_valid() for order in ("day", "month")
            )
            one_way = [
                text.filter(pc.and_not(a, b)) for a, b in ((by_day, by_month), (by_month, by_day))
            ]
            if min(map(len, one_way)) > max(2, len(text) / 100) and not options.date_order:
                raise UserError(
                    f"Column {name!r} has dates with the day first, such as "
                    f"{quote(one_way[0][0].as_py())}, and with the month first, such as "
                    f"{quote(one_way[1][0].as_py())}. Write them in one way, or pass "
                    f"--ignore={shlex.quote(name)}"
                )
        stray = filled - read.max()
        # Numbers are dates only if all of them are.
        if not stray or (
            counts.stray > stray and 4 * stray <= read.max() and not too_many(stray, filled)
        ):
            order = dates.settle_order(read, text)
            orders[name] = order if order == "" else options.date_order or order
    shown = set(filter(None, orders.values()))
    for name, _, _, text in seen:
        if name in orders and orders[name] is None and len(shown) != 1:
            raise UserError(dates.ask_for_order(name, text))
    return {name: min(shown) if order is None else order for name, order in orders.items()}


def _holds_serials(name: str, counts: Counts, text: pa.StringArray) -> bool:
    """Only its name tells a spreadsheet's count of days from any other number of that size."""
    if counts.stray or not counts.numbers or not _DATE_NAME.search(name):
        return False
    values = cells.read_numbers(text, ".").values
    serials = len(text) - dates.read_serials(text).null_count
    return bool(serials == np.count_nonzero(~np.isnan(values)) > 0 and np.nanmin(values) > 20_000)


def _is_number(seen: _Seen, options: TableOptions) -> bool:
    name, counts, _, text = seen
    stray, numbers, is_target = counts.stray, counts.numbers, name == options.target
    if name in options.numbers or (is_target and options.task == "regression"):
        if stray and not numbers:
            flag = "--numbers" if name in options.numbers else "--task=regression"
            raise UserError(f"{flag} needs numbers, but {name!r} holds only text.")
        return True
    if name in options.categories or _holds_codes(counts, text):
        return False
    if not stray:
        return bool(numbers) or not any(
            cells.read_categories(text, {}, options.missing).to_pylist()
        )
    if 4 * stray > numbers or (too_many(stray, stray + numbers) and not is_target):
        return False
    # A few words among measures are slips. Among a few whole numbers, more than a few are levels.
    is_measure = counts.fractions or len(text.unique()) > min(100, max(12, len(text) / 2))
    return bool(is_measure) or stray <= min(ALWAYS_TOLERATED, max(numbers / 100, numbers > 20))


def _holds_codes(counts: Counts, text: pa.StringArray) -> bool:
    """Such as 007, A12, or more digits than a number keeps. A few such cells are slips."""
    if counts.lettered > max(ALWAYS_TOLERATED if counts.fractions else 2, counts.numbers / 1000):
        return True
    if counts.fractions:
        return False
    codes = counts.padded + counts.lettered
    widths = (
        pc.binary_length(text.filter(pc.match_substring_regex(text, r"^\d+$"))) if codes else ()
    )
    is_fixed_width = counts.padded > 2 and len(set(widths)) == 1  # As postcodes are.
    loses_digits = bool(counts.huge and (counts.missing or counts.unfit))
    is_common = codes > max(MAX_SHARE * counts.numbers, counts.numbers > 10)
    return is_fixed_width or is_common or loses_digits


def _number_column(
    seen: _Seen, marks: list[tuple[Marks, str]], unit: str, options: TableOptions
) -> Column:
    """`marks` holds what the column shows in each file, with that file's decimal mark."""
    name, counts, _, text = seen
    own = {decimals.own_mark(shown) for shown, _ in marks} - {""}
    differs = any(decimals.own_mark(shown) not in ("", mark) for shown, mark in marks)
    decimal = own.pop() if len(own) == 1 and differs and not options.decimal else ""
    has_fractions = counts.fractions or any(
        shown.unclear_point if (decimal or mark) == "." else shown.unclear_comma
        for shown, mark in marks
    )
    dtype: Dtype = "float32"
    if has_fractions:
        values = cells.read_numbers(text, decimal or marks[0][1], options.missing).values
        dtype = "float64" if counts.tiny or _needs_float64(values) else "float32"
    elif counts.large:
        has_gaps = counts.missing and name != options.target
        dtype = "float64" if counts.unfit or has_gaps else "int64"
    excluded = "" if counts.numbers or name == options.target else "is empty"
    return Column(name, "number", dtype, excluded, decimal=decimal, unit=unit)


def _needs_float64(values: np.ndarray) -> bool:
    """Whether float32 would make different values equal, or blur them against their spread."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2:
        return False
    narrow = distinct.astype(np.float32)
    # 0.1 + 0.2 and 0.3 are meant to be equal.
    merged = (np.diff(narrow) == 0) & (np.diff(distinct) > 1e-13 * np.abs(distinct[1:]))
    return bool(merged.mean() > 0.01 or np.abs(narrow - distinct).max() > 1e-4 * distinct.std())


def _unit(name: str, profile: Profile, options: TableOptions) -> str:
    signs = sorted((-n, sign) for (column, sign), n in profile.units.items() if column == name)
    if not signs or name in options.numbers:
        return ""
    others, total = (-sum(count for count, _ in part) for part in (signs[1:], signs))
    if too_many(others, total) or 4 * others > total:
        raise UserError(
            f"Column {name!r} mixes currencies or units: {', '.join(sign for _, sign in signs)}. "
            f"Convert them to one, or pass --numbers={shlex.quote(name)} to drop the signs."
        )
    return signs[0][1]


def _decimal_marks(
    files: Mapping[int, FileProfile], marks: dict[int, dict[str, Marks]], given: str
) -> tuple[dict[int, str], dict[str, str]]:
    """Each file's mark, and the mark of each delimiter whose files prove just one."""
    shown = {
        index: given or decimals.shown_mark(marks[index].values(), files[index].delimiter)
        for index in sorted(files)
    }
    by_delimiter: dict[str, set[str]] = collections.defaultdict(set)
    for index, mark in shown.items():
        by_delimiter[files[index].delimiter] |= set(mark)
    proven = {key: found.pop() for key, found in by_delimiter.items() if len(found) == 1}
    chosen = {
        index: mark
        or proven.get(files[index].delimiter)
        or decimals.assumed_mark(files[index].path, files[index].delimiter, marks[index])
        for index, mark in shown.items()
    }
    return chosen, proven


def _file_notes(profile: Profile) -> Iterator[str]:
    """Every file is read or named, and every line is accounted for."""
    by_reason = collections.defaultdict(list)
    for (name, path), reason in sorted(profile.left_out.items()):
        by_reason[reason].append(path if reason == UNLABELLED else name)
    if paths := by_reason.pop(UNLABELLED, None):
        yield (
            f"{NOT_READ}, for want of the target column: {', '.join(paths)}. To predict it, train "
            f"a model and run: python -m train.predict --model_dir=MODEL {shlex.join(paths)}"
        )
    for reason, names in by_reason.items():
        yield f"{NOT_READ}, since it {reason}: {', '.join(names)}."
    if profile.others:
        yield f"{NOT_READ}, since it is hidden or in no format of a table: {profile.others}."
    if profile.tall:
        height, name, line = profile.tallest
        yield (
            f"Rows that take several lines, with a line break in quotes: {profile.tall:,}. The "
            f"longest is in {name}, from line {line} to {line + height - 1}."
        )


def _type_notes(column: Column, seen: _Seen, options: TableOptions) -> Iterator[str]:
    name, counts, _, text = seen
    if column.kind == "date" and not seen.dates.any():
        yield (
            f"{name} is taken as dates, in a spreadsheet's count of days. If it is not, name it in "
            "--numbers."
        )
    elif column.date_order and dates.straddles_turn(text, column.date_order):
        yield (
            f"{name} has two-digit years, which are read as 1950 to 2049. If that is wrong, write "
            "them with four digits."
        )
    if column.kind == "number" and cells.contains(text, "%"):
        values = cells.read_numbers(
            text.filter(pc.invert(pc.match_substring(text, "%"))), "."
        ).values
        if (values % 1 > 0).any() and np.nanmax(values) <= 1:
            yield f"{name} mixes percentages with fractions: 50% is read as 50, and 0.5 as 0.5."
    if not counts.stray or column.kind == "date" or name in options.categories:
        return
    if column.kind == "number":
        yield (
            f"{name} is numbers but for {counts.stray:,} of its cells, whose rows are rejected. "
            "If they are all codes, name it in --categories."
        )
    elif counts.stray < counts.numbers:
        strays = text.filter(cells.read_numbers(text, ".", options.missing).stray)
        example = f", such as {quote(strays[0].as_py())}" if len(strays) else ""
        yield (
            f"{name} is taken as categories, since {counts.stray:,} of its cells are not "
            f"numbers{example}. To reject those rows instead, name it in --numbers."
        )
    else:
        distinct = text.unique()
        with_unit = distinct.filter(pc.match_substring_regex(distinct, _WITH_UNIT))
        if len(with_unit) > max(20, 0.9 * len(distinct)):
            yield (
                f"{name} is taken as categories, since its cells hold a unit, as "
                f"{quote(with_unit[0].as_py())} does. To use it as numbers, remove the unit."
            )
