"""From a profile of all the data to what will be stored, and how it will be split."""

import dataclasses
import math
import shlex
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from beam_jobs.common.errors import UserError
from beam_jobs.options import TableOptions
from beam_jobs.tables import hashing, splits
from beam_jobs.tables.convert import convert
from beam_jobs.tables.ignored import read_ignored, type_ignored
from beam_jobs.tables.infer import entities, roles, split_column, times
from beam_jobs.tables.infer.profiling import Profile
from beam_jobs.tables.infer.repeats import repeats_by_chance
from beam_jobs.tables.infer.sample import Sample
from beam_jobs.tables.infer.types import Types, infer_types
from beam_jobs.tables.schema import Column, Schema
from beam_jobs.tables.sources.block import Block
from beam_jobs.tables.sources.table import Table
from beam_jobs.tables.splits import Splitter

BUCKET_BYTES = 16 << 20
GROUP_NUMBER = "numbers the groups"
_EXTRA_ROW_BYTES = 29


@dataclasses.dataclass(frozen=True)
class Plan:
    schema: Schema  # As yet without statistics.
    decimals: dict[int, str]  # Each file's decimal mark.
    files: dict[int, str]  # Each file's name.
    splitter: Splitter
    ignored: list[Column]  # Those that the split needs, though they are not stored.
    groups: str  # The column of the input whose values are the independent units, if any.
    identity: list[str]  # Rows equal in these columns are copies. Empty if repeats are chance.
    buckets: int  # Each is mixed in memory, and becomes a shard of every split.
    found: int
    input_bytes: int
    notes: list[str]


def make_plan(profile: Profile, table: Table) -> Plan:
    if not profile.found:
        raise UserError(f"{table.input} has a header but no rows.")
    options = table.options
    types, ignored, sample = _typed_sample(profile, table)
    if len(classes := types.schema.class_names) == 1:
        raise UserError(
            f"{options.target} has only one class, {classes[0]!r}, so there is nothing to learn. "
            "Add rows of another class, or check --target."
        )

    counters = roles.find_counters(sample)
    reasons = {column.name: column.excluded for column in types.schema.columns if column.excluded}
    reasons |= roles.find_exclusions(sample.distinct(counters)) | dict.fromkeys(
        counters, roles.COUNTER
    )
    ids = [name for name, reason in reasons.items() if reason != roles.RESTATED]
    dated = {column.name for column in (*types.schema.columns, *ignored) if column.kind == "date"}
    entity = entities.find_entity(sample.distinct(ids), counters)
    # A test file whose targets are all blank is for predicting, and is no split.
    files = {n: f.split if profile.rows[f.split] else "train" for n, f in profile.files.items()}
    splitter, entity = _choose_split(sample, entity, files, dated, options)
    if splitter.named_by:
        reasons[splitter.named_by] = "names each row's split"
    if splitter.by == "group":
        names = entities.other_names(sample, splitter.column) + [splitter.column] * (
            options.split_by != "auto"
        )
        reasons |= dict.fromkeys(names, "names the groups that are held out")
    schema = _with_exclusions(types.schema, reasons, options)

    # Rows that differ only in an id are one row to the model, so the narrower identity is first.
    seen = [column.name for column in schema.columns if not column.excluded]
    whole = [name for name in table.names if name != splitter.named_by]
    identity = next((own for own in (seen, whole) if not repeats_by_chance(sample, own)), [])
    splitter = splits.with_cuts(splitter, sample, _row_hashes(sample, identity, files))

    groups = splitter.column if splitter.by == "group" else entity or splitter.column
    if splitter.clock and splitter.clock.finer and not entity:  # Years alone are too few.
        groups = ""
    used = (
        splitter.named_by,
        splitter.column,
        groups,
        *(splitter.clock.finer if splitter.clock else ()),
    )
    needed = [column for column in ignored if column.name in used]
    stored_groups = groups
    if groups in table.ignored:  # Intervals need the groups, so a number stands in for each.
        stand_in = Column(f"{groups} (numbered)", "number", "int64", GROUP_NUMBER)
        schema, stored_groups = (
            dataclasses.replace(schema, columns=[*schema.columns, stand_in]),
            stand_in.name,
        )
    return Plan(
        schema=dataclasses.replace(
            schema, split=splits.describe(splitter, stored_groups), chance_repeats=identity != seen
        ),
        decimals=types.decimals,
        files={index: file.name for index, file in profile.files.items()},
        splitter=splitter,
        ignored=needed,
        groups=groups,
        identity=identity,
        buckets=max(
            1, math.ceil((types.size + _EXTRA_ROW_BYTES * profile.rows.total()) / BUCKET_BYTES)
        ),
        found=profile.found,
        input_bytes=table.size,
        notes=_split_notes(splitter, sample, entity) + types.notes,
    )


def _typed_sample(profile: Profile, table: Table) -> tuple[Types, list[Column], Sample]:
    sampled = profile.sampled()
    *columns, files, lines, _ = sampled.take(np.lexsort(sampled.columns[-2:-4:-1])).columns
    text = dict(zip([*table.names, *table.ignored], columns, strict=True))
    types = infer_types(profile, {name: text[name] for name in table.names}, table.options)
    ignored = [type_ignored(name, text[name], table.options.date_order) for name in table.ignored]

    places = {name: index for index, name in enumerate(text)}
    marks = np.array([types.decimals[file] for file in files.to_pylist()])
    parts, kept = [], []
    for mark in ".,":
        rows = np.flatnonzero(marks == mark)
        block = Block([column.take(rows) for column in columns], rows, {})
        values = convert(block, places, types.schema.columns, types.schema, mark)
        values |= read_ignored(block, places, ignored)
        parts.append(pa.record_batch(values).filter(block.usable()))
        kept.append(rows[block.usable()])
    rows = np.concatenate(kept)
    typed = pa.concat_batches(parts).take(np.argsort(rows))
    rows.sort()
    values = {name: typed[name] for name in text}
    share = len(sampled) / max(1, profile.rows.total())
    return (
        types,
        ignored,
        Sample(types.schema, values, files.to_numpy()[rows], lines.to_numpy()[rows], share),
    )


def _choose_split(
    sample: Sample,
    entity: str | None,
    files: dict[int, str],
    dated: set[str],
    options: TableOptions,
) -> tuple[Splitter, str | None]:
    """Also gives the entity, if there is one, though time or the user's own splits may decide."""
    asked = options.split_by
    if asked == "folder" and asked not in sample.values:
        raise UserError("--split_by=folder is for photos. For a table, name a column.")
    if asked == options.target:
        raise UserError(f"{asked!r} is the target, so --split_by cannot name it.")
    if asked == "random" or len(sample) < 2:
        return splits.with_own_splits(sample, files, ""), None
    named_by = split_column.find_split_column(sample, options.keep)
    if asked != "auto" and split_column.split_names(asked, sample.values[asked]):
        asked, named_by = "auto", asked
    splitter = splits.with_own_splits(sample, files, named_by)
    if asked == "auto":
        clock = times.find_time(sample, dated, entity)
        return splits.with_rule(splitter, sample, clock, entity), entity
    if asked in dated or times.is_time(asked, sample.values[asked]):
        return dataclasses.replace(splitter, clock=times.Clock(asked, asked in dated)), entity
    return dataclasses.replace(splitter, entity=asked), asked


def _with_exclusions(schema: Schema, reasons: dict[str, str], options: TableOptions) -> Schema:
    others = [column.name for column in schema.columns if column.name != schema.target]
    reasons = {
        name: reasons[name] for name in others if name in reasons and name not in options.keep
    }
    # A column that restates the target stays if it is the only input.
    if len(reasons) == len(others):
        reasons = {name: reason for name, reason in reasons.items() if reason != roles.RESTATED}
    columns = [dataclasses.replace(c, excluded=reasons.get(c.name, "")) for c in schema.columns]
    return dataclasses.replace(schema, columns=columns)


def _row_hashes(sample: Sample, identity: list[str], files: Iterable[int]) -> np.ndarray:
    """What `shuffle` will rank these rows by. Their places are right if the sample is whole."""
    if identity:
        return hashing.hash_content(sample.values, identity, sample.schema)
    numbers, counts = np.unique(sample.files, return_counts=True)
    pairs = zip(np.searchsorted(sorted(files), numbers).tolist(), counts.tolist(), strict=True)
    return np.concatenate(
        [hashing.hash_places((file, 0), np.arange(count)) for file, count in pairs]
    )


def _split_notes(splitter: Splitter, sample: Sample, entity: str | None) -> list[str]:
    notes = [
        f"{name} may hold your own splits, but was not followed. To follow it, make its cells "
        "train, validation and test, and leave out --split_by."
        for name in sample.candidates
        if split_column.is_named_like_one(name) and name != splitter.named_by
    ]
    if "test" in splitter.own and entity and splitter.by == "random":
        notes.append(
            f"Your test split shares values of {entity} with train, so it says little of new ones."
        )
    if entity and splitter.by == "time":
        notes.append(
            f"One {entity} can lie in several splits. To score new ones instead, pass "
            f"--split_by={shlex.quote(entity)}"
        )
    if splitter.own and splitter.column and "validation" not in splitter.own:
        notes.append(f"Validation is held out by {splitter.column}, as your test split is.")
    return notes
