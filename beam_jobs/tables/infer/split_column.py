"""Finding a column in which the user has written each row's split."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import split_mentioned
from beam_jobs.tables.infer.sample import Sample, words

_NAME = re.compile(r"(data ?)?(split|subset|partition)")
_FLAG_NAME = re.compile(r"(is|in|for) ?\w+( set)?|\w+ (set|split|flag)|train")
_YES, _NO = ("1", "1.0", "true", "t", "yes", "y"), ("0", "0.0", "false", "f", "no", "n")


def as_keys(values: pa.Array) -> pa.StringArray:
    """The cells as `split_names` spells them."""
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null("")))


def find_split_column(sample: Sample, inputs: Collection[str]) -> str:
    """Its name, or "". `inputs` are columns that the user says are no such thing."""
    for name in (name for name in sample.candidates if name not in inputs):
        is_flag = is_named_like_flag(name)  # An "is_valid" that is mostly true is still a check.
        if not (is_flag or pa.types.is_string(sample.values[name].type)):
            continue
        if not (names := split_names(name, sample.values[name])):
            continue
        if names.keys().isdisjoint(_YES):
            return name
        training = pa.array([key for key, split in names.items() if split == "train"])
        if is_flag and 2 * pc.is_in(as_keys(sample.values[name]), training).true_count >= len(
            sample
        ):
            return name
    return ""


def is_named_like_flag(name: str) -> bool:
    """Whether its yes and no can mean a split. "test" alone may be a blood test."""
    return bool(split_mentioned(_bare(name)) and _FLAG_NAME.fullmatch(words(name)))


def is_named_like_one(name: str) -> bool:
    return bool(_NAME.fullmatch(words(name)))


def split_names(name: str, values: pa.Array) -> dict[str, str]:
    """Cell -> split, or nothing if the column does not hold splits. A blank cell is train."""
    distinct, counts = (field.to_pylist() for field in pc.value_counts(values).flatten())
    if len(distinct) > 20:
        return {}
    keys = as_keys(pa.array(distinct, values.type)).to_pylist()
    if (flagged := split_mentioned(_bare(name))) and {*keys} <= {"", *_YES, *_NO}:
        other = "test" if flagged == "train" else "train"
        names = dict.fromkeys(_YES, flagged) | dict.fromkeys(_NO, other)
    else:
        # "PublicTest" is a test split, so words are looked for before the letter case is lost.
        found = zip(keys, map(split_mentioned, map(str, distinct)), strict=True)
        names = {key: split for key, split in found if split}
    if "train" not in {names.get(key) for key in keys}:
        return {}
    unknown = [key and key not in names for key in keys]
    if np.dot(counts, np.array(unknown, bool)) > 0.05 * len(values):
        if is_named_like_one(name):
            raise UserError(
                f"The column {name!r} holds splits, but {keys[unknown.index(True)]!r} is not "
                "train, validation or test. Rename it, or pass --split_by=random to do without."
            )
        return {}
    return names | {"": "train"} if {names.get(key, "train") for key in keys} != {"train"} else {}


def _bare(name: str) -> str:
    return re.sub(r"^is(?=[tv])", "", words(name))
