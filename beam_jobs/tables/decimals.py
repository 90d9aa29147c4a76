"""Whether 1,234 is a little over one or over a thousand, from what other cells show."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError
from beam_jobs.tables.cells import contains, number_forms

_PLAIN_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
_PROBE = 16


class Marks(NamedTuple):
    """How many cells of a column show each thing. They add up as arrays."""

    cells: int = 0  # That are not empty.
    point: int = 0  # 1.5 and 1,234.5
    comma: int = 0
    # Those of the above that end in three digits, as the unclear ones do: 0.125 and 1,234,567
    alike_point: int = 0
    alike_comma: int = 0
    unclear_point: int = 0  # 1.234
    unclear_comma: int = 0  # 1,234


def count_marks(cells: pa.Array) -> Marks:
    if not pa.types.is_string(cells.type):
        return Marks()
    filled = int(np.count_nonzero(pc.binary_length(cells).to_numpy()))
    if not contains(cells, ","):
        if not contains(cells, "."):
            return Marks(filled)
        # Most columns of fractions are spared Arrow's patterns.
        plain = sum(bool(_PLAIN_POINT.fullmatch(cell)) for cell in cells[:_PROBE].to_pylist())
        if plain >= _PROBE // 4:
            return Marks(filled, filled * plain // min(len(cells), _PROBE))
    distinct, counts = pc.value_counts(cells).flatten()
    text, point, comma = number_forms(distinct)

    def matches(pattern: str) -> np.ndarray:
        return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)

    proofs, alike = [point & ~comma, comma & ~point], matches(r"[.,]\d{3}$")
    unclear = [point & comma & matches(mark) for mark in (r"\.", ",")]
    kinds = np.array([*proofs, *(proof & alike for proof in proofs), *unclear])
    return Marks(filled, *(kinds @ counts.to_numpy()).tolist())


def own_mark(marks: Marks) -> str:
    """The decimal mark that a column proves, if any. A few odd cells prove nothing."""
    is_point = marks.point > marks.comma
    lead, alike = (
        abs(marks.point - marks.comma),
        marks.alike_point if is_point else marks.alike_comma,
    )
    is_common = 20 * lead > marks.cells and lead >= min(3, marks.cells / 4)
    settles_its_own = (marks.unclear_point or marks.unclear_comma) and (alike or lead > 10)
    return ("." if is_point else ",") if lead and (is_common or settles_its_own) else ""


def likely_mark(marks: Marks) -> str:
    """For a column seen alone. Unless it proves a mark, 1.234 and 1,234 are whole numbers."""
    return own_mark(marks) or ("," if marks.unclear_point > marks.unclear_comma else ".")


def shown_mark(columns: Iterable[Marks], delimiter: str) -> str:
    """The decimal mark that most of a file's number columns prove, if any."""
    columns = list(columns)
    votes = [own_mark(marks) for marks in columns]
    if lead := votes.count(".") - votes.count(","):
        return "." if lead > 0 else ","
    # A few cells are enough where they agree with the custom that goes with the delimiter.
    point, comma = sum(marks.point for marks in columns), sum(marks.comma for marks in columns)
    if delimiter == ";":
        return "," if comma > point else ""
    return "." if point > comma else ""


def assumed_mark(path: str, delimiter: str, columns: Mapping[str, Marks]) -> str:
    """The decimal mark of a file when nothing proves it. Fails where the guess could be wrong."""
    for name, marks in columns.items():
        comma = marks.unclear_comma and delimiter not in (",", "")
        if (comma or (marks.unclear_point and delimiter == ";")) and not own_mark(marks):
            example = "1,234" if comma else "1.234"
            raise UserError(
                f"{path}: numbers such as {example} in column {name!r} could hold a decimal mark "
                "or a thousands separator. Pass --decimal=comma or --decimal=point."
            )
    return "."
