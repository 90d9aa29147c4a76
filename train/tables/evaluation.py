"""Scores a table model on stored or new rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables.schema import Schema
from train.runs.datasets import Dataset
from train.runs.folder import ModelFolder
from train.runs.task import Scored
from train.scoring.outcomes import Outcomes, Scores
from train.scoring.scores import score
from train.tables import inputs, report
from train.tables.model import Predictor, target_scale

Block = tuple[Mapping[str, Any], Any]  # Columns and targets.


def score_split(folder: ModelFolder, dataset: Dataset, split: str) -> Scored:
    return score_splits(folder, Predictor.load(folder), dataset, [split])


def score_splits(
    folder: ModelFolder, predictor: Predictor, dataset: Dataset, splits: Sequence[str]
) -> Scored:
    """The report explains the last split."""
    outcomes, scores = {}, {}
    for split in splits:
        results = _run(predictor, inputs.read_split(dataset, predictor.schema, split))
        outcomes[split] = _outcomes(predictor.schema, results)
        scores[split] = _score(predictor.schema, outcomes[split], split)
    return Scored(outcomes, scores, report.render(folder, predictor, scores, results))


def score_input(folder: ModelFolder, input: str, options: ReadOptions | None = None) -> Scored:
    from beam_jobs.tables.new_rows import RowStream  # Training has no use for Arrow.

    predictor = Predictor.load(folder)
    left_out, first_reason = 0, ""

    def usable_blocks() -> Iterator[Block]:
        nonlocal left_out, first_reason
        total = 0
        for rows in RowStream([input], predictor.schema, options, with_target=True):
            total, left_out = total + len(rows), left_out + len(rows.errors)
            if rows.errors and not first_reason:
                row = min(rows.errors)
                first_reason = f" {rows.path}, line {rows.lines[row]}: {rows.errors[row]}"
            if len(rows.errors) < len(rows):
                values = {k: np.delete(v, list(rows.errors)) for k, v in rows.values.items()}
                yield values, values[predictor.schema.target]
        if left_out == total:
            raise UserError(f"{input} has no row that can be scored.{first_reason}")

    results = _run(predictor, usable_blocks())
    outcomes = _outcomes(predictor.schema, results)
    scores = {"input": _score(predictor.schema, outcomes, "input") | {"rows_left_out": left_out}}
    if left_out:
        print(f"Rows left out because they cannot be scored: {left_out:,}.{first_reason}")
    return Scored({"input": outcomes}, scores, report.render(folder, predictor, scores, results))


def _run(predictor: Predictor, blocks: Iterable[Block]) -> report.Results:
    random = np.random.default_rng(0)
    outputs, targets = [], []
    # The rows with the lowest random keys are a fair sample, even of a sorted file.
    sample: dict[str, np.ndarray] = {}
    for columns, target in blocks:
        arrays = predictor.arrays(columns)
        outputs.append(predictor.outputs(arrays))
        targets.append(np.asarray(target))
        new = arrays | {"target": targets[-1], "key": random.random(len(target))}
        both = {k: np.concatenate([sample[k], v]) for k, v in new.items()} if sample else new
        kept = np.argsort(both["key"])[: report.SAMPLE_ROWS]
        sample = {name: values[kept] for name, values in both.items()}
    sampled = {name: sample[name] for name in arrays}
    return report.Results(
        np.concatenate(outputs), np.concatenate(targets), sampled, sample["target"]
    )


def _outcomes(schema: Schema, results: report.Results) -> Outcomes:
    if schema.class_names:
        constant = np.equal(schema.class_names, schema.target_column.vocabulary[0]).astype(float)
    else:
        constant = np.array(schema.target_column.mean)
    return Outcomes(results.targets, results.outputs, np.arange(len(results.targets)), constant)


def _score(schema: Schema, outcomes: Outcomes, split: str) -> Scores:
    scores = score(outcomes, schema.split.sentence if split == "test" else "")
    if not schema.class_names:
        scores["loss"] = (scores["rmse"] / target_scale(schema)[1]) ** 2
    return scores
