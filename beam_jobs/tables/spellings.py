"""One category written in several ways: within a table, or after Excel or pandas has retyped it."""

import collections
import decimal
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.labels import plain_spelling
from beam_jobs.tables import cells, dates

_MAX_TIDIED = 1000  # Among more values, such as ids, case may well have a meaning.
_SLIPS = 0.2
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?")


def find_spellings(
    sample: pa.StringArray, missing: cells.Missing, words: bool
) -> tuple[dict[str, str], str]:
    """Other spellings -> the commonest, for true and false and perhaps for other `words`.

    Also gives an example, in words, of the latter.
    """
    distinct, counted = pc.value_counts(cells.read_categories(sample, {}, missing)).flatten()
    if len(distinct) > _MAX_TIDIED:
        return {}, ""
    counts = collections.Counter(dict(zip(distinct.to_pylist(), counted.to_pylist(), strict=True)))
    usual: dict[str, str] = {}
    spellings, example = {}, ""
    for value in sorted(counts, key=lambda value: (-counts[value], value)) if words else ():
        if re.search(r"[^\W\d_]{3}", key := plain_spelling(value).casefold()):
            commonest = usual.setdefault(key, value)
            if counts[value] <= _SLIPS * counts[commonest] and key not in ("true", "false"):
                spellings[value] = commonest
                example = example or f"{value!r} are taken as {commonest!r}"
    for forms in cells.BOOLEANS:
        if counts[commonest := max(forms, key=counts.__getitem__)]:
            spellings |= {form: commonest for form in forms if form != commonest}
    return spellings, example


class Vocabulary:
    """Finds the trained value that a retyped one stands for: Leeds for LEEDS, and 007 for 7.0."""

    def __init__(self, values: Sequence[str]) -> None:
        """Of two values that are alike, the earlier is chosen."""
        self._values = pa.array(values, pa.string())
        self._by_key: dict[object, str] = {}

    def match(self, text: pa.StringArray) -> tuple[pa.StringArray, pa.BooleanArray]:
        """The values as trained, and which are new. Missing is "", and never new."""
        unknown = pc.and_not(pc.not_equal(text, ""), pc.is_in(text, self._values))
        if not unknown.true_count:
            return text, unknown
        if not self._by_key:
            pairs = zip(_keys(self._values), self._values.to_pylist(), strict=True)
            self._by_key = dict(reversed(list(pairs)))
        distinct = text.filter(unknown).unique()
        pairs = zip(_keys(distinct), distinct.to_pylist(), strict=True)
        found = {value: self._by_key[key] for key, value in pairs if key in self._by_key}
        new = pc.and_not(unknown, pc.is_in(text, pa.array(found, pa.string())))
        return cells.respell(text, found), new


def _keys(values: pa.StringArray) -> list[object]:
    """Equal for the spellings that a round trip through Excel or pandas gives one value."""
    # A model of format version 1 has its dates as categories.
    order = dates.settle_order(dates.count_dates(values), values) or ""
    days = dates.iso_text(dates.read_dates(values, order)).to_pylist()

    def key(value: str, day: str) -> object:
        word = plain_spelling(value).casefold()
        word = {"true": "1", "false": "0"}.get(word, word)
        return decimal.Decimal(word.replace(",", ".")) if _NUMBER.fullmatch(word) else day or word

    return list(map(key, values.to_pylist(), days, strict=True))
