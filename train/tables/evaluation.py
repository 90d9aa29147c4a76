"""Scores a table model: at the end of its run, on a stored split, or on new rows."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.options import ReadOptions
from beam_jobs.tables.new_rows import RowStream
from beam_jobs.tables.schema import Schema
from beam_jobs.tables.sources import database
from beam_jobs.tables.sources.layout import match_names
from train.runs.datasets import Dataset
from train.runs.folder import ModelFolder
from train.runs.task import Scored, TrainedOn
from train.scoring.outcomes import TARGET, Outcomes, Scores
from train.scoring.scores import is_near_perfect, score
from train.scoring.summary import TRAINED_ON_UNKNOWN
from train.tables import identity, report
from train.tables.encoding import class_counts
from train.tables.identity import Columns
from train.tables.importance import importance
from train.tables.model import Predictor
from train.tables.prediction import answers_of, header
from train.tables.rows import Rows

CROSS_VALIDATION = "cross_validation"
NAMED_COLUMNS = 5


@dataclasses.dataclass(frozen=True)
class _Run:
    """The model's pass over some blocks of rows."""

    chosen: np.ndarray  # Which of all their rows were scored.
    outcomes: Outcomes
    results: report.Results


def score_split(folder: ModelFolder, dataset: Dataset[Schema], split: str) -> Scored:
    return score_splits(folder, Predictor.load(folder), dataset, [split])


def score_splits(
    folder: ModelFolder,
    predictor: Predictor,
    dataset: Dataset[Schema],
    splits: Sequence[str],
    cross_validated: np.ndarray | None = None,
    notes: Sequence[str] = (),
) -> Scored:
    """The report explains the last split.

    Args:
        cross_validated: For each stored row, through SPLITS in order, the output of a model that
            did not train on it, or NaN if there is none. It gives the last of the scores.
        notes: Sentences to go with those.
    """
    schema = predictor.schema
    sources = {split: [split] for split in splits}
    runs = {
        split: _run(predictor, identity.stored_blocks(dataset, [split]), dataset.count(split))
        for split in splits
    }
    shown = runs[splits[-1]].results
    if cross_validated is not None:
        sources[CROSS_VALIDATION] = list(SPLITS)
        chosen = ~np.isnan(cross_validated.reshape(len(cross_validated), -1)[:, 0])
        run = _run(predictor, identity.stored_blocks(dataset, SPLITS), chosen)
        outcomes = dataclasses.replace(run.outcomes, outputs=cross_validated[chosen])
        runs[CROSS_VALIDATION] = dataclasses.replace(run, outcomes=outcomes)
        shown = shown._replace(outcomes=outcomes)
    scores = {split: _score(predictor, run.outcomes, split) for split, run in runs.items()}
    last = list(scores.values())[-1]
    last |= {"notes": list(notes)} if notes else {}
    _explain_if_near_perfect(predictor, shown, last)

    def rows() -> Iterator[pa.RecordBatch]:
        for split, run in runs.items():
            blocks = identity.stored_blocks(dataset, sources[split])
            own = ({c.name: _cells(schema, c.name, x) for c in schema.columns} for x in blocks)
            for block in _with_answers(predictor, own, run, "split", split):
                yield block.filter(block["prediction"].is_valid())

    page = report.render(folder, predictor, scores, shown)
    return Scored({split: run.outcomes for split, run in runs.items()}, scores, page, rows)


def score_input(
    folder: ModelFolder[Schema],
    input: str,
    options: ReadOptions | None = None,
    trained_on: TrainedOn | None = None,
) -> Scored:
    predictor = Predictor.load(folder)
    schema = predictor.schema
    stream = RowStream([input], schema, options, with_target=True)
    unused = [column.name for column in schema.columns if column.excluded]
    if schema.split.groups in match_names(unused, stream.names):
        stream = RowStream(
            [input], identity.including(schema, [schema.split.groups]), options, with_target=True
        )
    reasons, counts, notes = _choose(database.without_password(input), stream, schema, trained_on)
    run = _run(predictor, (rows.values for rows in stream), np.equal(reasons, np.array(None)))
    scores = _score(predictor, run.outcomes, "input") | counts
    if seen := np.isin(run.outcomes.groups, (trained_on or {}).get("entities", [])).sum():
        notes.append(
            f"{seen:,} of the scored rows have a {schema.split.groups} that the model trained on, "
            "so it may do worse on new ones."
        )
    scores["notes"] = [*stream.remarks, *notes, *scores.get("notes", [])]
    _explain_if_near_perfect(predictor, run.results, scores)

    def rows() -> Iterator[pa.RecordBatch]:
        own = (
            {name: rows.cells.get(name, pa.nulls(len(rows), pa.string())) for name in stream.names}
            for rows in stream
        )
        return _with_answers(predictor, own, run, "left_out", reasons)

    page = report.render(folder, predictor, {"input": scores}, run.results)
    return Scored({"input": run.outcomes}, {"input": scores}, page, rows)


def _choose(
    input: str, stream: RowStream, schema: Schema, trained_on: TrainedOn | None
) -> tuple[np.ndarray, Scores, list[str]]:
    """Why each row is left out, or None. Then how many are, as scores and as sentences."""
    hashes, errors, first = [np.zeros(0, np.uint64)], dict[int, str](), ""
    count = 0
    for rows in stream:
        hashes.append(identity.row_hashes(schema, rows.values))
        errors |= {count + row: why for row, why in rows.errors.items()}
        if rows.errors and not first:
            row = min(rows.errors)
            first = f" {rows.path}, line {rows.lines[row]}: {rows.errors[row]}"
        count += len(rows)
    if len(errors) == count:
        raise UserError(f"{input} has no row that can be scored.{first}")
    reasons = np.full(count, None, object)
    reasons[list(errors)] = list(errors.values())
    counts = {"rows_left_out": len(errors)}
    notes = [f"Rows left out because they cannot be scored: {len(errors):,}.{first}"] * bool(errors)
    if trained_on is None:
        return reasons, counts, [*notes, TRAINED_ON_UNKNOWN]
    usable = np.delete(np.arange(count), list(errors))
    trained = usable[identity.find_trained(schema, np.concatenate(hashes)[usable], trained_on)]
    if len(trained) == len(usable):
        raise UserError(f"The model trained on all {len(usable):,} usable rows of {input}.")
    reasons[trained] = "The model trained on this row."
    if len(trained):
        notes.append(f"Rows left out because the model trained on them: {len(trained):,}.")
    elif schema.chance_repeats:
        notes.append("Rows of this table repeat by chance, so any training rows here are scored.")
    return reasons, counts | {"trained_on_left_out": len(trained)}, notes


def _run(predictor: Predictor, blocks: Iterable[Columns], rows: np.ndarray | int) -> _Run:
    """`rows` says which to score, or how many there are if all are to be."""
    schema, random = predictor.schema, np.random.default_rng(0)
    chosen = rest = np.ones(rows, bool) if isinstance(rows, int) else rows
    parts = []
    # The rows with the lowest random keys are a fair sample, even of a sorted file.
    sample: dict[str, np.ndarray] = {}
    for block in blocks:
        wanted, rest = np.split(rest, [len(block[schema.target])])
        if not wanted.any():
            continue
        columns = {name: values[wanted] for name, values in block.items()}
        arrays, target = predictor.arrays(columns), columns[schema.target]
        own = {
            TARGET if name == schema.target else name: identity.hashes(schema, columns, [name])
            for name in columns
        }
        own = {name: hashes.astype(np.uint32) for name, hashes in own.items()}
        parts.append((target, predictor.outputs(arrays), identity.groups(schema, columns), own))
        new = arrays | {"target": target, "key": random.random(len(target))}
        both = {k: np.concatenate([sample[k], v]) for k, v in new.items()} if sample else new
        kept = np.argsort(both["key"])[: report.SAMPLE_ROWS]
        sample = {name: values[kept] for name, values in both.items()}
    targets, outputs, groups = (np.concatenate([part[at] for part in parts]) for at in range(3))
    hashes = {name: np.concatenate([part[3][name] for part in parts]) for name in own}
    if not len(groups):
        groups = np.arange(len(targets))
    outcomes = Outcomes(targets, outputs, groups, _constant(schema), hashes)
    results = report.Results(outcomes, Rows({k: sample[k] for k in arrays}, sample["target"]))
    return _Run(chosen, outcomes, results)


def _constant(schema: Schema) -> np.ndarray:
    if schema.class_names:
        return (counts := class_counts(schema)) / counts.sum()
    return np.array(schema.target_column.mean)


def _score(predictor: Predictor, outcomes: Outcomes, split: str) -> Scores:
    schema = predictor.schema
    scores = score(outcomes, schema.split.sentence if split in ("test", CROSS_VALIDATION) else "")
    if not schema.class_names:
        scores["loss"] = (scores["rmse"] / (schema.target_column.deviation or 1.0)) ** 2
    if predictor.intervals:
        low, high = predictor.intervals(outcomes.outputs)
        covered = (low <= outcomes.targets) & (outcomes.targets <= high)
        scores |= {
            "interval_coverage": float(covered.mean()),
            "interval_width": np.mean(high - low),
        }
    return scores


def _explain_if_near_perfect(predictor: Predictor, results: report.Results, scores: Scores) -> None:
    if not is_near_perfect(scores):
        return
    rises = importance(predictor, results.sample)
    names = [name for name, rise in rises[:NAMED_COLUMNS] if rise >= rises[0][1] / 5]
    scores["explained_by"] = names = names or [rises[0][0]]
    note = (
        f"This score is nearly perfect, and rests mostly on {', '.join(names)}. If a column is "
        f"only known once {predictor.schema.target} is, leave it out, as in "
        f"--ignore={shlex.quote(names[0])}."
    )
    scores["notes"] = [*scores.get("notes", []), note]


def _cells(schema: Schema, name: str, columns: Columns) -> pa.Array:
    if name == schema.target and schema.class_names:
        return pa.array(schema.class_names).take(columns[name])
    values = columns[name]
    return (
        identity.as_arrow(values) if values.dtype == object else pa.array(values, from_pandas=True)
    )


def _with_answers(
    predictor: Predictor,
    blocks: Iterable[Mapping[str, pa.Array]],
    run: _Run,
    name: str,
    remarks: np.ndarray | str,
) -> Iterator[pa.RecordBatch]:
    """Each row's own cells, then the model's answer, then a column `name` of remarks."""
    classes, targets = pa.array(predictor.schema.class_names), run.outcomes.targets
    answers = {"actual": classes.take(targets) if classes else pa.array(targets)}
    main, further = answers_of(predictor, run.outcomes.outputs)
    places = pa.array(np.cumsum(run.chosen) - 1, mask=~run.chosen)
    answers = {key: values.take(places) for key, values in (answers | main | further).items()}
    answers[name] = pa.array(np.broadcast_to(np.array(remarks, object), len(places)), pa.string())
    start = 0
    for cells in blocks:
        rows = slice(start, start := start + len(next(iter(cells.values()))))
        names = header(list(cells), list(answers))
        yield pa.record_batch(
            [*cells.values(), *(column[rows] for column in answers.values())], names
        )
