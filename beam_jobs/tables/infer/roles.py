"""What a sample of rows says of the columns: ids, restated targets, and chance repeats."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables.hashing import hash_rows
from beam_jobs.tables.schema import Column, Schema

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])id|^index|^idx|^unnamed[:_ ]*\d+|^row[ _]?(no|number))$|[a-z]I[dD]$"
)
_NEARLY_UNIQUE = 0.9
_ENOUGH_ROWS = 10

Sample = Mapping[str, pa.Array]


def find_exclusions(sample: Sample, schema: Schema) -> dict[str, str]:
    """Column -> why a model should not use it."""
    # Otherwise a file with every row in it twice would seem to have no unique column.
    distinct = np.unique(hash_rows(sample, list(sample), {}), return_index=True)[1]
    target = sample[schema.target].take(distinct)
    reasons = {}
    for column in schema.features:
        values = sample[column.name].take(distinct)
        present = _present(values)
        values, labels = values.filter(present), target.filter(present)
        if len(values) < _ENOUGH_ROWS:
            continue
        if _is_id(column, values):
            reasons[column.name] = "is nearly unique, like an id"
        elif 2 * len(values) > len(target) and _restates(values, labels, schema):
            reasons[column.name] = "restates the target"
    return reasons


def is_nearly_unique(values: pa.Array) -> bool:
    return len(values) >= _ENOUGH_ROWS and len(values.unique()) >= _NEARLY_UNIQUE * len(values)


def repeats_by_chance(sample: Sample, names: Sequence[str], target: str, rows: int) -> bool:
    """Whether these columns have so few values that equal rows are separate observations."""
    size = len(sample[target])
    if size < 2:
        return False
    counts = {name: pc.value_counts(sample[name]).field("counts").to_numpy() for name in names}
    # The twins that a row would have if the columns were independent.
    alike = [np.sum(count * (count - 1)) / (size * (size - 1)) for count in counts.values()]
    if rows * np.prod(alike) >= 0.5:
        return True
    # Columns that follow from each other, such as one-hot ones, make far more twins than that.
    coarse = all(len(count) <= 32 for name, count in counts.items() if name != target)
    return coarse and size >= 4 * len(np.unique(hash_rows(sample, names, {})))


def _present(values: pa.Array) -> pa.BooleanArray:
    if pa.types.is_string(values.type):
        return pc.not_equal(values, "")
    return pc.invert(pc.is_null(values, nan_is_null=True))


def _is_id(column: Column, values: pa.Array) -> bool:
    if column.kind == "number":  # Measures are often unique too, so the name has to agree.
        return (
            bool(_ID_NAME.search(column.name))
            and not (values.to_numpy() % 1).any()
            and is_nearly_unique(values)
        )
    return is_nearly_unique(values)


def _restates(values: pa.Array, target: pa.Array, schema: Schema) -> bool:
    levels, classes = len(values.unique()), len(target.unique())
    if levels == classes and 1 < classes <= len(values) / 3:
        pairs = hash_rows({"a": values, "b": target}, ["a", "b"], {})
        if len(np.unique(pairs)) == classes:
            return True
    if schema.task == "classification" or pa.types.is_string(values.type) or classes < 20:
        return False
    # The target in other units or on another scale, perhaps rounded: it rises or falls with it.
    if levels < classes / 2:
        return False
    x, y = values.to_numpy(), target.to_numpy()
    return any((np.diff(side[np.lexsort((side, y))]) >= 0).all() for side in (x, -x))
