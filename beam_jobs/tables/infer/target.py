"""The task, and the classes, from the target's cells."""

import collections
import dataclasses
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.common.errors import UserError
from beam_jobs.common.labels import check_na, merge_spellings, natural_order
from beam_jobs.options import TableOptions
from beam_jobs.tables import cells
from beam_jobs.tables.convert import quote
from beam_jobs.tables.infer.profiling import Profile
from beam_jobs.tables.schema import MAX_CLASSES, Schema

MAX_PLAIN_CLASSES = 20
MAX_NAMED_CLASSES = 1000
_CLASS_NAME = re.compile(r"class|label|categor|species", re.IGNORECASE)


def with_task(
    schema: Schema,
    profile: Profile,
    text: Mapping[str, pa.Array],
    marks: set[str],
    options: TableOptions,
) -> tuple[Schema, list[str]]:
    """Also gives notes. `text` is the sample, and `marks` are the files' decimal marks."""
    target = schema.target_column
    numeric, spellings = target.kind == "number", target.spellings
    if numeric:
        written = pa.array({label for _, label in profile.labels}, pa.string())
        readings = [cells.read_numbers(written, target.decimal or m, schema.missing) for m in marks]
        values = np.unique(np.concatenate([reading.values for reading in readings]))
        values = values[~np.isnan(values)]
        is_whole = bool(len(values)) and not (values % 1).any()
        if options.task == "regression" or not (
            options.task or (is_whole and _are_few(values, profile, options))
        ):
            note = (
                f"{target.name} holds whole numbers, taken as amounts. If they are classes, pass "
                "--task=classification."
            )
            return schema, [note] * (
                is_whole and not options.task and len(values) <= MAX_NAMED_CLASSES
            )
        names = cells.number_labels(values).to_pylist()
        note = (
            f"{target.name} holds {len(names)} different whole numbers, taken as classes. If they "
            "are amounts, pass --task=regression."
        )
        notes = [note] * (not options.task)
    else:
        _check_repeats(target.name, text[target.name], options)
        spellings, notes = _merged_spellings(profile.labels, spellings, options)
        names = natural_order({spellings.get(label, label) for _, label in profile.labels})
        _check_na(schema, profile, text, names)
        notes += [
            f"{target.name} is {word!r} in {count:,} rows, which is taken as missing. If it is a "
            "class, pass --missing= so that only empty cells are."
            for word, count in sorted(profile.unlabelled.items())
            if word and schema.missing is None
        ]
    if len(names) > MAX_CLASSES or profile.too_many_labels:
        raise UserError(
            f"The target {target.name!r} has over {MAX_CLASSES:,} classes, which is the limit. "
            "If it is a measure, pass --task=regression."
        )
    label = dataclasses.replace(target, kind="category", dtype="int64", spellings=spellings)
    columns = [label if column is target else column for column in schema.columns]
    classes = {"class_names": names, "numeric_classes": numeric, "columns": columns}
    return dataclasses.replace(schema, task="classification", **classes), notes


def _are_few(values: np.ndarray, profile: Profile, options: TableOptions) -> bool:
    """Whole numbers that are few, or many under a name such as "label", are classes."""
    limit = MAX_NAMED_CLASSES if _CLASS_NAME.search(options.target) else MAX_PLAIN_CLASSES
    few = 1 < len(values) <= min(limit, max(2, profile.rows.total() / 2))
    return few and options.target not in options.numbers


def _check_repeats(name: str, sampled: pa.Array, options: TableOptions) -> None:
    distinct = len(sampled.unique())
    if not options.task and distinct > MAX_PLAIN_CLASSES and distinct >= 0.9 * len(sampled):
        raise UserError(
            f"The target {name!r} is text that hardly ever repeats, such as "
            f"{quote(pc.max(sampled).as_py())}. If it should be numbers, pass --task=regression to "
            "list the rows where it is not. If these are classes, pass --task=classification."
        )


def _merged_spellings(
    labels: Mapping[tuple[str, str], int], booleans: Mapping[str, str], options: TableOptions
) -> tuple[dict[str, str], list[str]]:
    """Each spelling that joins another class -> the name of that, and notes."""
    spellings = {} if options.class_case == "keep" else booleans
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for (split, label), count in labels.items():
        counts[split, spellings.get(label, label)] += count
    merged, notes = merge_spellings(counts, options.class_case)
    return {old: merged.get(new, new) for old, new in spellings.items()} | merged, notes


def _check_na(
    schema: Schema, profile: Profile, text: Mapping[str, pa.Array], names: list[str]
) -> None:
    count = profile.unlabelled["NA"]
    if not count or schema.missing is not None:
        return
    numbers = (text[column.name] for column in schema.columns if column.kind == "number")
    means_missing = any(pc.equal(column, "NA").true_count for column in numbers)
    check_na(schema.target, count, profile.rows.total(), names, means_missing)
