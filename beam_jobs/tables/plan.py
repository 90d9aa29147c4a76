"""From a survey of all the data to what will be stored, and how it will be split."""

import dataclasses
import math

import numpy as np
import pyarrow as pa

from beam_jobs.common.errors import UserError
from beam_jobs.options import TableOptions
from beam_jobs.tables.convert import convert
from beam_jobs.tables.infer import roles
from beam_jobs.tables.infer.survey import Survey
from beam_jobs.tables.infer.types import infer_types
from beam_jobs.tables.schema import Schema
from beam_jobs.tables.sources.read import Block
from beam_jobs.tables.sources.table import Table

BUCKET_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class Plan:
    schema: Schema  # As yet without statistics.
    decimals: dict[int, str]  # Each file's decimal mark.
    files: dict[int, tuple[str, str]]  # Each file's name and split.
    own_splits: frozenset[str]  # Those of validation and test that the files bring.
    identity: list[str]  # Rows equal in these columns are one row. Empty if repeats are chance.
    buckets: int  # Each is mixed in memory, and becomes a shard of every split.
    found: int
    input_bytes: int
    notes: list[str]


def make_plan(survey: Survey, table: Table) -> Plan:
    if not survey.found:
        raise UserError(f"{table.input} has a header but no rows.")
    names = table.names
    *sampled, files, _, _ = survey.sampled().columns
    text = dict(zip(names, sampled, strict=False))
    types = infer_types(survey, text, table.options)
    marks = np.array([types.decimals[file] for file in files.to_pylist()])
    sample = _convert_sample(text, marks, types.schema)
    schema = _with_exclusions(types.schema, sample, table.options)

    rows = survey.rows.total()
    # Rows that differ only in an id are one row to the model, so the narrower identity is first.
    seen = [column.name for column in schema.columns if not column.excluded]
    identity = next(
        (c for c in (seen, names) if not roles.repeats_by_chance(sample, c, schema.target, rows)),
        [],
    )
    own_splits = set(+survey.rows) - {"train"} if survey.rows["train"] else set()
    return Plan(
        schema=dataclasses.replace(schema, chance_repeats=not identity),
        decimals=types.decimals,
        files={index: (file.name, file.split) for index, file in survey.files.items()},
        own_splits=frozenset(own_splits),
        identity=identity,
        buckets=max(1, math.ceil((types.size + 28 * rows) / BUCKET_BYTES)),
        found=survey.found,
        input_bytes=table.size,
        notes=types.notes,
    )


def _convert_sample(
    text: dict[str, pa.Array], decimals: np.ndarray, schema: Schema
) -> dict[str, pa.Array]:
    places = {name: index for index, name in enumerate(text)}
    parts = []
    for mark in ".,":
        rows = np.flatnonzero(decimals == mark)
        block = Block([column.take(rows) for column in text.values()], rows, {})
        values = convert(block, places, schema.columns, schema, mark)
        parts.append(pa.record_batch(values).filter(block.usable()))
    return dict(zip(text, pa.concat_batches(parts).columns, strict=True))


def _with_exclusions(schema: Schema, sample: roles.Sample, options: TableOptions) -> Schema:
    reasons = {column.name: column.excluded for column in schema.columns if column.excluded}
    reasons |= roles.find_exclusions(sample, schema)
    reasons = {name: reason for name, reason in reasons.items() if name not in options.keep}
    if len(reasons) == len(schema.columns) - 1:
        # A column that restates the target stays if there is no other input.
        reasons = {name: reason for name, reason in reasons.items() if "target" not in reason}
    columns = [dataclasses.replace(c, excluded=reasons.get(c.name, "")) for c in schema.columns]
    return dataclasses.replace(schema, columns=columns)
