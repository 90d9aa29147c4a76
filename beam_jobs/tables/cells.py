"""A column of text as numbers or as categories."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.labels import MISSING

# The cells that count as missing, if the user has named them. An empty cell always does.
Missing = Sequence[str] | None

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
_CURRENCIES = "$¢£¥\uffe0\uffe1\uffe5\uffe6" + "".join(map(chr, range(0x20A0, 0x20C0)))
_UNITS = f" \xa0\u202f%{_CURRENCIES}"
_PROBE = 64


class Numbers(NamedTuple):
    values: np.ndarray  # float64. NaN where missing or stray.
    stray: np.ndarray  # Where a cell is neither a number nor missing.
    # With every digit: plain text, or the source's own type. Null where there is no number.
    exact: pa.Array


def read_numbers(cells: pa.Array, decimal: str, missing: Missing = None) -> Numbers:
    """`decimal` only settles cells such as 1,234. The others can be read in just one way."""
    if pa.types.is_string(cells.type):
        numbers = _parse_numbers(cells, decimal, missing)
    else:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        numbers = Numbers(values, np.zeros(len(cells), bool), cells)
    values, stray, exact = numbers
    if missing:  # -999 also stands for -999.0.
        marked = _parse_numbers(pa.array(missing), decimal, ()).values
        values = np.where(np.isin(values, marked), np.nan, values)
    if (huge := np.abs(values) > np.finfo(np.float32).max).any():
        values, stray = np.where(huge, np.nan, values), stray | (huge & np.isfinite(values))
    return Numbers(values, stray, exact)


def exact_integers(numbers: Numbers) -> np.ndarray | None:
    """The values as int64 with every digit, if all are whole and fit."""
    if not (np.isfinite(numbers.values).all() and (numbers.values % 1 == 0).all()):
        return None
    if np.abs(numbers.values).max(initial=0) < 2**53:
        return numbers.values.astype(np.int64)
    try:
        return numbers.exact.cast(pa.decimal128(38, 0)).cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def read_units(cells: pa.Array) -> pa.StringArray | None:
    """Each cell's currency or percent sign, or null. None if there are plainly none."""
    if not pa.types.is_string(cells.type) or not _may_have_units(cells):
        return None
    (signs,) = pc.extract_regex(cells, f"(?P<sign>[%{_CURRENCIES}])").flatten()
    return pc.utf8_normalize(signs, "NFKC")


def read_categories(
    cells: pa.StringArray, spellings: Mapping[str, str], missing: Missing = None
) -> pa.StringArray:
    """Trimmed text in one Unicode form. Missing is ""."""
    text = pc.utf8_trim_whitespace(cells)
    text = _rewrite(text, _mask(pc.invert(pc.ascii_is_printable(text))), _one_form)
    return respell(pc.if_else(pc.is_in(text, _tokens(missing)), "", text), spellings)


def read_labels(
    cells: pa.StringArray, spellings: Mapping[str, str], missing: Missing = None
) -> pa.StringArray:
    """Categories without line breaks, since TFDS keeps class names one to a line."""
    text = read_categories(cells, {}, missing)
    odd = _mask(pc.invert(pc.ascii_is_printable(text)))
    return respell(_rewrite(text, odd, lambda name: " ".join(name.splitlines())), spellings)


def respell(text: pa.StringArray, spellings: Mapping[str, str]) -> pa.StringArray:
    if not spellings:
        return text
    return _rewrite(text, _mask(pc.is_in(text, pa.array(spellings))), spellings.__getitem__)


def blank_missing_dates(cells: pa.StringArray, missing: Missing = None) -> pa.StringArray:
    return pc.if_else(_is_no_number(pc.utf8_trim_whitespace(cells), missing), "", cells)


def number_labels(values: np.ndarray) -> pa.StringArray:
    """Class names for numbers, the same however each was written."""
    distinct, places = np.unique(values + 0.0, return_inverse=True)
    names = ["" if np.isnan(v) else repr(v).removesuffix(".0") for v in distinct.tolist()]
    return pa.array(names, pa.string()).take(places)


def number_forms(cells: pa.StringArray) -> tuple[pa.StringArray, np.ndarray, np.ndarray]:
    """Undecorated cells, and which are numbers with a decimal point, and with a decimal comma."""
    text = pc.utf8_trim_whitespace(cells)
    odd = pc.invert(pc.match_substring_regex(text, _NOT_DECORATED))
    if odd.true_count:
        text = pc.replace_with_mask(text, odd, _undecorate(text.filter(odd)))
    point, comma = (pc.match_substring_regex(text, form) for form in (_WITH_POINT, _WITH_COMMA))
    return text, _mask(point), _mask(comma)


def contains(text: pa.StringArray, character: str) -> bool:
    return bool((_bytes(text) == ord(character)).any())


def _one_form(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\r\n", "\n")


def _mask(flags: pa.BooleanArray) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def _may_have_units(text: pa.StringArray) -> bool:
    return contains(text, "$") or contains(text, "%") or _highest(text) > 127


def _highest(text: pa.StringArray) -> int:
    return int(_bytes(text).max(initial=0))


def _bytes(text: pa.StringArray) -> np.ndarray:
    """Searching these is far quicker than searching each cell."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(0, np.uint8)
    start, end = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return np.frombuffer(data, np.uint8)[start:end]


def _tokens(missing: Missing) -> pa.StringArray:
    return _MISSING if missing is None else pa.array(["", *missing])


def _is_no_number(text: pa.StringArray, missing: Missing) -> pa.BooleanArray:
    if missing is None:
        return pc.is_in(pc.ascii_lower(text), _NO_NUMBER)
    return pc.is_in(text, _tokens(missing))


def _parse_numbers(cells: pa.StringArray, decimal: str, missing: Missing) -> Numbers:
    text, stray = cells, np.zeros(len(cells), bool)
    # Every usual word for a missing cell has a character that comes after the digits.
    if missing or _highest(cells) > ord("9") or not pc.min(pc.binary_length(cells)).as_py():
        text = pc.if_else(pc.is_in(cells, _tokens(missing)), None, cells)
    try:
        if decimal == ",":
            if contains(text, "."):
                raise pa.ArrowInvalid
            text = pc.replace_substring(text, ",", ".")
        text[:_PROBE].cast(pa.float64())  # Arrow is slow to fail on a whole column.
        values = text.cast(pa.float64())
    except pa.ArrowInvalid:
        encoded = cells.dictionary_encode()
        plain, is_stray = _plain(encoded.dictionary, decimal, missing)
        text, values = plain.take(encoded.indices), plain.cast(pa.float64()).take(encoded.indices)
        stray = is_stray[encoded.indices.to_numpy()]
    return Numbers(values.to_numpy(zero_copy_only=False), stray, text)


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


def _plain(
    cells: pa.StringArray, decimal: str, missing: Missing
) -> tuple[pa.StringArray, np.ndarray]:
    text, point, comma = number_forms(cells)
    absent = _mask(_is_no_number(text, missing))
    text = pc.if_else(point | comma, text, None)
    plain = pc.replace_substring(text, ",", "")
    if (by_comma := comma if decimal == "," else comma & ~point).any():
        swapped = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        plain = pc.if_else(by_comma, swapped, plain)
    return plain, ~(point | comma | absent)
