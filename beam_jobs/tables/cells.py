"""A column of text as numbers or as categories."""

import enum
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
BOOLEANS = (("true", "True", "TRUE"), ("false", "False", "FALSE"))
_MISSING = pa.array(MISSING)
# Among numbers, in any letter case. "None" or "-" can be a real category.
_NO_NUMBER = pa.array(
    [token.lower() for token in MISSING]
    + ["none", "nil", "missing", "n.a.", ".", "-", "--", "\u2013", "\u2014", "-nan"]
    + ["nat", "0000-00-00", "0000-00-00 00:00:00"]
    + [sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")]
    + ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
)
_FORM = r"^[+-]?((\d+|[1-9]\d{0,2}(T\d{2,3})*T\d{3})(D\d*)?|D\d+)([eE][+-]?\d+)?$"
_WITH_POINT = _FORM.replace("T", ",").replace("D", r"\.")
_WITH_COMMA = _FORM.replace("T", r"\.").replace("D", ",")
_BARE = r"^[+-]?[\d.,]*$"
_NOT_DECORATED = rf"{_BARE}|[A-Za-z/:]|\d-\d"  # Or a word, a time or a date.
_SPACED = r"^[(+-]?[1-9]\d{0,2}([ '\x{2019}]\d{3})+([.,]\d+)?[)-]?$"
_UNITS = " \xa0\u202f%$¢£¥" + "".join(map(chr, range(0x20A0, 0x20C0)))  # The currency signs.
_PLAIN_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
_PROBE = 64


class Marks(enum.IntFlag):
    """What some numbers show of their decimal mark."""

    POINT = enum.auto()
    COMMA = enum.auto()
    UNCLEAR_POINT = enum.auto()  # 1.234
    UNCLEAR_COMMA = enum.auto()  # 1,234


class Numbers(NamedTuple):
    values: np.ndarray  # float64. NaN where missing or stray.
    stray: np.ndarray  # Where a cell is neither a number nor missing.
    text: pa.StringArray  # Plainly written, and null where `values` is NaN for want of digits.


def read_numbers(cells: pa.StringArray, decimal: str) -> Numbers:
    """`decimal` only settles cells such as 1,234. The others can be read in just one way."""
    missing = pc.is_in(cells, _MISSING)
    text = pc.if_else(missing, None, cells) if missing.true_count else cells
    stray = np.zeros(len(cells), bool)
    try:
        if decimal == ",":
            if _contains(text, "."):
                raise pa.ArrowInvalid
            text = pc.replace_substring(text, ",", ".")
        text[:_PROBE].cast(pa.float64())  # Arrow is slow to fail on a whole column.
        values = text.cast(pa.float64())
    except pa.ArrowInvalid:
        encoded = cells.dictionary_encode()
        plain, is_stray = _plain(encoded.dictionary, decimal)
        text, values = plain.take(encoded.indices), plain.cast(pa.float64()).take(encoded.indices)
        stray = is_stray[encoded.indices.to_numpy()]
    numbers = values.to_numpy(zero_copy_only=False)
    if (huge := np.abs(numbers) > np.finfo(np.float32).max).any():
        infinite = _mask(pc.match_substring(cells, "inf", ignore_case=True))
        numbers, stray = np.where(huge, np.nan, numbers), stray | (huge & ~infinite)
    return Numbers(numbers, stray, text)


def exact_integers(numbers: Numbers) -> np.ndarray | None:
    """The values as int64 with every digit, if all are whole and fit."""
    if not (np.isfinite(numbers.values).all() and (numbers.values % 1 == 0).all()):
        return None
    if np.abs(numbers.values).max(initial=0) < 2**53:
        return numbers.values.astype(np.int64)
    try:
        return numbers.text.cast(pa.decimal128(38, 0)).cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def find_marks(cells: pa.StringArray) -> Marks:
    if not (_contains(cells, ".") or _contains(cells, ",")):
        return Marks(0)
    if any(
        map(_PLAIN_POINT.fullmatch, cells[:8].to_pylist())
    ):  # Spares compiling Arrow's patterns.
        return Marks.POINT
    marks = _marks(cells[:_PROBE])
    return marks if marks & (Marks.POINT | Marks.COMMA) else _marks(cells.unique())


def shown_mark(columns: Iterable[Marks]) -> str:
    """The decimal mark that most of a file's number columns prove, if any."""
    lead = sum((Marks.POINT in marks) - (Marks.COMMA in marks) for marks in columns)
    return "." if lead > 0 else "," if lead < 0 else ""


def assumed_mark(path: str, delimiter: str, columns: Mapping[str, Marks]) -> str:
    """The decimal mark of a file when nothing proves it. Fails where the guess could be wrong."""
    for name, marks in columns.items():
        comma = Marks.UNCLEAR_COMMA in marks and delimiter != ","
        if comma or (Marks.UNCLEAR_POINT in marks and delimiter == ";"):
            example = "1,234" if comma else "1.234"
            raise UserError(
                f"{path}: numbers such as {example} in column {name!r} could hold a decimal mark "
                "or a thousands separator. Pass --decimal=comma or --decimal=point."
            )
    return "."


def read_categories(cells: pa.StringArray, spellings: Mapping[str, str]) -> pa.StringArray:
    """Trimmed text in one Unicode form. Missing is ""."""
    text = pc.utf8_trim_whitespace(cells)
    text = _rewrite(text, _mask(pc.invert(pc.ascii_is_printable(text))), _one_form)
    if spellings:
        text = _rewrite(text, _mask(pc.is_in(text, pa.array(spellings))), spellings.__getitem__)
    return pc.if_else(pc.is_in(text, _MISSING), "", text)


def blank_missing_dates(cells: pa.StringArray) -> pa.StringArray:
    missing = pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(cells)), _NO_NUMBER)
    return pc.if_else(missing, "", cells)


def read_labels(cells: pa.StringArray, spellings: Mapping[str, str]) -> pa.StringArray:
    """Categories without line breaks, since TFDS keeps class names one to a line."""
    text = read_categories(cells, spellings)
    odd = _mask(pc.invert(pc.ascii_is_printable(text)))
    return _rewrite(text, odd, lambda name: " ".join(name.splitlines()))


def number_labels(values: np.ndarray) -> pa.StringArray:
    """Class names for numbers, the same however each was written."""
    distinct, places = np.unique(values + 0.0, return_inverse=True)
    names = ["" if np.isnan(v) else repr(v).removesuffix(".0") for v in distinct.tolist()]
    return pa.array(names, pa.string()).take(places)


def _one_form(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\r\n", "\n")


def _mask(flags: pa.BooleanArray) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def _contains(text: pa.StringArray, character: str) -> bool:
    # Searching the buffer is far quicker than searching each cell. A slice may see too much.
    data = text.buffers()[2]
    return data is not None and bool((np.frombuffer(data, np.uint8) == ord(character)).any())


def _rewrite(
    text: pa.StringArray, where: np.ndarray, change: Callable[[str], str]
) -> pa.StringArray:
    if not where.any():
        return text
    chosen = text.filter(where).dictionary_encode()
    changed = pa.array(map(change, chosen.dictionary.to_pylist()), pa.string())
    return pc.replace_with_mask(text, pa.array(where), changed.take(chosen.indices))


def _undecorate(cells: pa.StringArray) -> pa.StringArray:
    """Drops currency and percent signs and spaces between thousands, and puts a minus in front."""
    text = pc.utf8_trim(cells, _UNITS)
    if pc.match_substring_regex(text, _BARE).false_count:
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
        text = pc.replace_substring_regex(text, rf"^([(+-])[{_UNITS}]+|[{_UNITS}]+(\))$", r"\1\2")
        if (spaced := pc.match_substring_regex(text, _SPACED)).true_count:
            text = pc.if_else(spaced, pc.replace_substring_regex(text, "[ '\u2019]", ""), text)
        text = pc.replace_substring_regex(text, r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2")
    return pc.if_else(pc.equal(text, ""), cells, text)


def _forms(cells: pa.StringArray) -> tuple[pa.StringArray, np.ndarray, np.ndarray]:
    """Undecorated cells, and which are numbers with a decimal point, and with a decimal comma."""
    text = pc.utf8_trim_whitespace(cells)
    odd = pc.invert(pc.match_substring_regex(text, _NOT_DECORATED))
    if odd.true_count:
        text = pc.replace_with_mask(text, odd, _undecorate(text.filter(odd)))
    point, comma = (pc.match_substring_regex(text, form) for form in (_WITH_POINT, _WITH_COMMA))
    return text, _mask(point), _mask(comma)


def _marks(cells: pa.StringArray) -> Marks:
    text, point, comma = _forms(cells)
    both = text.filter(point & comma)
    seen = (
        (point & ~comma).any(),
        (comma & ~point).any(),
        _contains(both, "."),
        _contains(both, ","),
    )
    return Marks(sum(mark for mark, present in zip(Marks, seen, strict=True) if present))


def _plain(cells: pa.StringArray, decimal: str) -> tuple[pa.StringArray, np.ndarray]:
    text, point, comma = _forms(cells)
    missing = _mask(pc.is_in(pc.ascii_lower(text), _NO_NUMBER))
    text = pc.if_else(point | comma, text, None)
    plain = pc.replace_substring(text, ",", "")
    if (by_comma := comma if decimal == "," else comma & ~point).any():
        swapped = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        plain = pc.if_else(by_comma, swapped, plain)
    return plain, ~(point | comma | missing)
