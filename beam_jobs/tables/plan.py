"""From a survey of all the data to what will be stored, and how it will be split."""

import collections
import dataclasses
import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from beam_jobs.dataset.rejected import too_many
from beam_jobs.errors import UserError
from beam_jobs.tables import cells, roles
from beam_jobs.tables.cells import Marks
from beam_jobs.tables.convert import convert
from beam_jobs.tables.options import TableOptions, Task
from beam_jobs.tables.read import Block
from beam_jobs.tables.schema import MAX_CLASSES, Column, Dtype, Schema
from beam_jobs.tables.sources import Source
from beam_jobs.tables.survey import COUNTS, MAX_LABELS, Survey

BUCKET_BYTES = 16 << 20
MAX_PLAIN_CLASSES = 20
MAX_NAMED_CLASSES = 1000
_CLASS_NAME = re.compile(r"class|label|categor|species", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Plan:
    schema: Schema  # As yet without statistics.
    decimals: list[str]  # Each file's decimal mark.
    own_splits: frozenset[str]  # Those of validation and test that the files bring.
    identity: list[str]  # Rows equal in these columns are one row. Empty if repeats are chance.
    buckets: int  # Each is mixed in memory, and becomes a shard of every split.
    found: int
    notes: list[str]


def make_plan(survey: Survey, sources: Sequence[Source], options: TableOptions) -> Plan:
    if not survey.found:
        raise UserError(f"{sources[0].layout.path} has a header but no rows.")
    names = list(sources[0].places)
    tallies = {
        name: dict(zip(COUNTS, row, strict=True))
        for name, row in zip(names, np.asarray(survey.counts).tolist(), strict=True)
    }
    *sampled, files, _ = survey.sampled().columns
    text = dict(zip(names, sampled, strict=True))
    numeric = [name for name in names if _is_number(name, tallies[name], text[name], options)]
    marks = {
        file: {name: Marks(m) for name, m in zip(names, row.tolist(), strict=True)}
        for file, row in survey.marks.items()
    }
    decimals, proven = _decimal_marks(sources, marks, numeric, options.read.decimal)
    for file, own in marks.items():
        unclear = Marks.UNCLEAR_POINT if decimals[file] == "." else Marks.UNCLEAR_COMMA
        for name in numeric:
            tallies[name]["fractions"] += unclear in own[name]

    is_number = set(numeric)
    columns = [
        Column(name, "number", _dtype(tallies[name], name == options.target))
        if name in is_number
        else Column(name, "category", "string", spellings=_spellings(text[name]))
        for name in names
    ]
    schema = Schema(options.target, "regression", [], columns, proven)
    schema = _with_task(schema, survey, text[options.target], set(decimals), options)
    sample = _convert_sample(text, np.array(decimals)[files.to_numpy()], schema)
    schema = _with_exclusions(schema, sample, tallies, options)

    rows = survey.rows.total()
    # Rows that differ only in an id are one row to the model, so the narrower identity is first.
    seen = [column.name for column in schema.columns if not column.excluded]
    identity = next(
        (c for c in (seen, names) if not roles.repeats_by_chance(sample, c, schema.target, rows)),
        [],
    )
    size = sum(4 * rows if name in is_number else tallies[name]["bytes"] for name in names)
    own_splits = set(+survey.rows) - {"train"} if survey.rows["train"] else set()
    return Plan(
        schema=schema,
        decimals=decimals,
        own_splits=frozenset(own_splits),
        identity=identity,
        buckets=max(1, math.ceil((size + 28 * rows) / BUCKET_BYTES)),
        found=survey.found,
        notes=_notes(schema, tallies, text, options),
    )


def _is_number(name: str, tally: dict[str, int], text: pa.Array, options: TableOptions) -> bool:
    if name in options.numbers or (name == options.target and options.task == "regression"):
        if tally["stray"] and not tally["numbers"]:
            flag = "--numbers" if name in options.numbers else "--task=regression"
            raise UserError(f"{flag} needs numbers, but {name!r} holds only text.")
        return True
    if name in options.categories:
        return False
    if not tally["fractions"] and (tally["codes"] or _loses_digits(tally)):
        return False
    if not tally["stray"]:
        return bool(tally["numbers"]) or not any(cells.read_categories(text, {}).to_pylist())
    # A few words among measures are slips. Among a few whole numbers, they are more codes.
    stray, numbers = tally["stray"], tally["numbers"]
    few = 4 * stray <= numbers and (name == options.target or not too_many(stray, stray + numbers))
    distinct = len(text.unique())
    return few and (tally["fractions"] > 0 or distinct > min(100, max(12, len(text) / 2)))


def _loses_digits(tally: dict[str, int]) -> bool:
    return bool(tally["huge"] and (tally["missing"] or tally["unfit"]))


def _dtype(tally: dict[str, int], is_target: bool) -> Dtype:
    if tally["fractions"] or not tally["large"]:
        return "float32"
    return "float64" if tally["unfit"] or (tally["missing"] and not is_target) else "int64"


def _decimal_marks(
    sources: Sequence[Source], marks: dict[int, dict[str, Marks]], numeric: list[str], given: str
) -> tuple[list[str], dict[str, str]]:
    """Each file's mark, and the mark of each delimiter whose files prove just one."""
    own = [{n: marks[s.index][n] for n in numeric} if s.index in marks else {} for s in sources]
    shown = [given or cells.shown_mark(columns.values()) for columns in own]
    by_delimiter: dict[str, set[str]] = collections.defaultdict(set)
    for source, mark in zip(sources, shown, strict=True):
        by_delimiter[source.layout.delimiter] |= set(mark)
    proven = {key: found.pop() for key, found in by_delimiter.items() if len(found) == 1}
    decimals = [
        mark
        or proven.get(source.layout.delimiter)
        or cells.assumed_mark(source.layout.path, source.layout.delimiter, columns)
        for source, mark, columns in zip(sources, shown, own, strict=True)
    ]
    return decimals, proven


def _spellings(text: pa.Array) -> dict[str, str]:
    """A spreadsheet rewrites true as TRUE, so all spellings become the commonest."""
    counts = collections.Counter(cell.strip() for cell in text.to_pylist())
    spellings: dict[str, str] = {}
    for forms in cells.BOOLEANS:
        if counts[usual := max(forms, key=counts.__getitem__)]:
            spellings |= {form: usual for form in forms if form != usual}
    return spellings


def _with_task(
    schema: Schema, survey: Survey, sampled: pa.Array, decimals: set[str], options: TableOptions
) -> Schema:
    target, written = schema.target_column, pa.array(survey.labels, pa.string())
    numeric = target.kind == "number"
    if numeric:
        values = np.concatenate([cells.read_numbers(written, mark).values for mark in decimals])
        values = np.unique(values[np.isfinite(values)])
        if (options.task or _task(target.name, values, survey, options)) == "regression":
            return schema
        names = cells.number_labels(values).to_pylist()
    else:
        names = sorted(set(cells.read_labels(written, target.spellings).to_pylist()), key=_natural)
        if not options.task and len(names) > MAX_PLAIN_CLASSES and roles.is_nearly_unique(sampled):
            raise UserError(
                f"The target {target.name!r} is text that hardly ever repeats, such as "
                f"{names[-1][:40]!r}. If it should be numbers, pass --task=regression to list the "
                "rows where it is not. If these are classes, pass --task=classification."
            )
    if len(names) > MAX_CLASSES or len(written) > MAX_LABELS:
        raise UserError(
            f"The target {target.name!r} has over {MAX_CLASSES:,} classes, which is the limit. "
            "If it is a measure, pass --task=regression."
        )
    label = dataclasses.replace(target, kind="category", dtype="int64")
    return dataclasses.replace(
        schema,
        task="classification",
        class_names=names,
        numeric_classes=numeric,
        columns=[label if column is target else column for column in schema.columns],
    )


def _natural(name: str) -> tuple[list[str], str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


def _task(name: str, values: np.ndarray, survey: Survey, options: TableOptions) -> Task:
    """Whole numbers that are few, or many under a name such as "label", are classes."""
    limit = MAX_NAMED_CLASSES if _CLASS_NAME.search(name) else MAX_PLAIN_CLASSES
    few = 1 < len(values) <= min(limit, max(2, survey.rows.total() / 2))
    classes = few and not (values % 1).any() and name not in options.numbers
    return "classification" if classes else "regression"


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


def _with_exclusions(
    schema: Schema, sample: roles.Sample, tallies: dict[str, dict[str, int]], options: TableOptions
) -> Schema:
    reasons = roles.find_exclusions(sample, schema)
    for column in schema.features:
        if column.kind == "number" and not tallies[column.name]["numbers"]:
            reasons[column.name] = "is empty"
    reasons = {name: reason for name, reason in reasons.items() if name not in options.keep}
    if len(reasons) == len(schema.features):
        # With nothing else to learn from, a column that settles the target is the lesson.
        reasons = {name: reason for name, reason in reasons.items() if "target" not in reason}
    columns = [dataclasses.replace(c, excluded=reasons.get(c.name, "")) for c in schema.columns]
    return dataclasses.replace(schema, columns=columns)


def _notes(
    schema: Schema,
    tallies: dict[str, dict[str, int]],
    text: dict[str, pa.Array],
    options: TableOptions,
) -> list[str]:
    notes = []
    if schema.numeric_classes and not options.task:
        notes.append(
            f"{schema.target} holds {len(schema.class_names)} different whole numbers, taken as "
            "classes. If they are amounts, pass --task=regression."
        )
    elif (
        schema.task == "regression"
        and not (options.task or tallies[schema.target]["fractions"])
        and len(text[schema.target].unique()) <= MAX_NAMED_CLASSES
    ):
        notes.append(
            f"{schema.target} holds whole numbers, taken as amounts. If they are classes, pass "
            "--task=classification."
        )
    for column in schema.columns:
        name, tally = column.name, tallies[column.name]
        if (
            column.kind == "number" or (name == schema.target and schema.numeric_classes)
        ) and tally["stray"]:
            notes.append(
                f"{name} is numbers but for {tally['stray']:,} of its cells, whose rows are "
                "rejected. If they are all codes, name it in --categories."
            )
        elif 0 < tally["stray"] < tally["numbers"] and name not in options.categories:
            strays = text[name].filter(cells.read_numbers(text[name], ".").stray)
            example = f", such as {strays[0].as_py()[:40]!r}" if len(strays) else ""
            notes.append(
                f"{name} is taken as categories, since {tally['stray']:,} of its cells are not "
                f"numbers{example}. To reject those rows instead, name it in --numbers."
            )
    return notes
