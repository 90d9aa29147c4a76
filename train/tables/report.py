"""The report of a table model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from beam_jobs.tables.schema import Schema
from train import report
from train.report import charts
from train.report.classes import by_class
from train.runs.folder import ModelFolder
from train.scoring.outcomes import Scores
from train.tables import encoding
from train.tables.model import Arrays, Predictor

SAMPLE_ROWS = 2000
# Importance runs the model once for each column, so a wide table gets a smaller sample.
IMPORTANCE_CELLS = 50_000
MIN_IMPORTANCE_ROWS = 100


class Results(NamedTuple):
    outputs: np.ndarray
    targets: np.ndarray
    sample: Arrays  # At most SAMPLE_ROWS rows, in random order.
    sample_targets: np.ndarray


def render(
    folder: ModelFolder, predictor: Predictor, scores: Mapping[str, Scores], results: Results
) -> str:
    schema, classes = predictor.schema, None
    if schema.task == "classification":
        classes = by_class(schema.class_names, results.targets, results.outputs.argmax(1))
        pictures = _reliability(results)
    else:
        pictures = _errors(results, predictor.outputs(results.sample))
    rows = importance_rows(schema)
    return report.render(
        __package__,
        "report.html",
        folder,
        scores,
        schema=schema,
        classes=classes,
        fit=pictures,
        importance=importance(predictor, results, rows),
        importance_rows=min(rows, len(results.sample_targets)),
    )


def importance_rows(schema: Schema) -> int:
    return max(MIN_IMPORTANCE_ROWS, IMPORTANCE_CELLS // len(schema.features))


def importance(predictor: Predictor, results: Results, rows: int) -> list[tuple[str, float]]:
    """How much the RMSE, or the loss for classes, rises when a column is shuffled. Most first."""
    schema, targets = predictor.schema, results.sample_targets[:rows]
    sample = {name: values[:rows] for name, values in results.sample.items()}

    def error(arrays: Arrays) -> float:
        outputs = np.float64(predictor.outputs(arrays))
        if schema.task == "regression":
            return float(np.sqrt(np.mean((outputs - targets) ** 2)))
        return float(-special.log_softmax(outputs, 1)[np.arange(len(targets)), targets].mean())

    rises, plain = {}, error(sample)
    for kind, columns in encoding.by_array(schema).items():
        for place, column in enumerate(columns):
            shuffled = sample[kind].copy()
            shuffled[:, place] = np.roll(shuffled[:, place], 1)  # The order is already random.
            rises[column.name] = error(sample | {kind: shuffled}) - plain
    return sorted(rises.items(), key=lambda item: -item[1])


def _errors(results: Results, sample_outputs: np.ndarray) -> dict[str, str]:
    actual, pictures = results.sample_targets.astype(float), dict[str, str]()
    alpha = 0.7 if len(actual) < 300 else 0.3
    dots: dict[str, Any] = {"color": charts.TEST, "alpha": alpha, "markersize": 4}
    with charts.chart(pictures, "Predicted against actual") as axes:
        axes.plot(actual, sample_outputs, ".", markeredgewidth=0, **dots)
        axes.axline((actual[0], actual[0]), slope=1, color="grey", linewidth=1)
        axes.set(xlabel="actual", ylabel="predicted")
        axes.locator_params("x", nbins=5)
    with charts.chart(pictures, "Residuals by prediction") as axes:
        axes.plot(sample_outputs, actual - sample_outputs, ".", markeredgewidth=0, **dots)
        axes.axhline(0, color="grey", linewidth=1)
        axes.set(xlabel="predicted", ylabel="actual minus predicted")
        axes.locator_params("x", nbins=5)
    with charts.chart(pictures, "Residuals") as axes:
        residuals = np.float64(results.targets) - results.outputs
        reach = float(np.quantile(np.abs(residuals), 0.99, method="higher")) or 1.0
        counts, edges = np.histogram(residuals.clip(-reach, reach), 41, (-reach, reach))
        axes.stairs(counts, edges, fill=True, color=charts.TEST)
        axes.set(xlabel="actual minus predicted (the ends hold the rest)", ylabel="rows")
        axes.locator_params("x", nbins=5)
    return pictures


def _reliability(results: Results) -> dict[str, str]:
    confidence = special.softmax(results.outputs, 1).max(1)
    right = results.outputs.argmax(1) == results.targets
    groups = np.array_split(np.argsort(confidence), np.clip(len(right) // 30, 1, 10))
    pictures: dict[str, str] = {}
    with charts.chart(pictures, "Accuracy by confidence") as axes:
        axes.axline((1, 1), slope=1, color="grey", linewidth=1)
        means = [[values[rows].mean() for rows in groups] for values in (confidence, right)]
        axes.plot(*means, "o-", color=charts.TEST, clip_on=False)
        axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    return pictures
