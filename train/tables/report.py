"""The report of a table model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from train import report
from train.report import charts
from train.report.classes import by_class
from train.runs.folder import ModelFolder
from train.scoring import classes
from train.scoring.outcomes import Outcomes, Scores
from train.scoring.ranking import Ranking
from train.tables import importance
from train.tables.model import Predictor
from train.tables.rows import Rows
from train.tables.settings import TableSettings

SAMPLE_ROWS = 2000
THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Results(NamedTuple):
    outcomes: Outcomes
    sample: Rows  # At most SAMPLE_ROWS rows that the model did not train on, in random order.


def render(
    folder: ModelFolder, predictor: Predictor, scores: Mapping[str, Scores], results: Results
) -> str:
    schema, outcomes = predictor.schema, results.outcomes
    values: dict[str, Any] = {}
    record = folder.record()
    unused = TableSettings(**record.settings).unused() if record else ()
    if schema.class_names:
        values["classes"] = by_class(
            schema.class_names, outcomes.targets, outcomes.outputs.argmax(1)
        )
        pictures = _reliability(outcomes)
    else:
        pictures = _errors(outcomes)
    if len(schema.class_names) == 2 and (ranking := classes.positive_ranking(outcomes)).has_both:
        pictures |= _curves(ranking)
        values["positive"] = schema.class_names[classes.positive_class(outcomes)]
        values["thresholds"] = _thresholds(ranking)
    return report.render(
        __package__,
        "report.html",
        folder,
        scores,
        unused,
        schema=schema,
        tree_share=predictor.tree_share,
        fit=pictures,
        importance=importance.importance(predictor, results.sample),
        importance_rows=importance.rows_used(predictor, results.sample),
        **{"thresholds": ()} | values,
    )


def _curves(ranking: Ranking) -> dict[str, str]:
    pictures: dict[str, str] = {}
    shown = np.unique(np.linspace(0, len(ranking.hits) - 1, charts.MAX_POINTS, dtype=int))
    recall, rate = ranking.recall[shown], ranking.false_alarm_rate[shown]
    with charts.chart(pictures, "ROC curve") as axes:
        axes.axline((0, 0), slope=1, color="grey", linewidth=1)
        axes.plot([0, *rate], [0, *recall], color=charts.TEST, clip_on=False)
        axes.set(xlabel="false alarm rate", ylabel="recall", xlim=(0, 1), ylim=(0, 1))
    with charts.chart(pictures, "Precision by recall") as axes:
        axes.axhline(ranking.precision[-1], color="grey", linewidth=1)
        axes.step(recall, ranking.precision[shown], color=charts.TEST, clip_on=False)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
    return pictures


def _thresholds(ranking: Ranking) -> list[dict[str, float]]:
    """A row for each threshold that flags anything."""
    counts = np.searchsorted(-ranking.thresholds, -special.logit(THRESHOLDS), "right")
    return [
        {
            "probability": threshold,
            "flagged": int(ranking.hits[count - 1] + ranking.false_alarms[count - 1]),
            "precision": ranking.precision[count - 1],
            "recall": ranking.recall[count - 1],
            "false_alarm_rate": ranking.false_alarm_rate[count - 1],
        }
        for threshold, count in zip(THRESHOLDS, counts, strict=True)
        if count
    ]


def _errors(outcomes: Outcomes) -> dict[str, str]:
    shown = np.random.default_rng(0).permutation(len(outcomes.targets))[:SAMPLE_ROWS]
    predicted = outcomes.outputs[shown]
    actual, pictures = outcomes.targets[shown].astype(float), dict[str, str]()
    alpha = 0.7 if len(actual) < 300 else 0.3
    dots: dict[str, Any] = {"color": charts.TEST, "alpha": alpha, "markersize": 4}
    with charts.chart(pictures, "Predicted against actual") as axes:
        axes.plot(actual, predicted, ".", markeredgewidth=0, **dots)
        axes.axline((actual[0], actual[0]), slope=1, color="grey", linewidth=1)
        axes.set(xlabel="actual", ylabel="predicted")
        axes.locator_params("x", nbins=5)
    with charts.chart(pictures, "Residuals by prediction") as axes:
        axes.plot(predicted, actual - predicted, ".", markeredgewidth=0, **dots)
        axes.axhline(0, color="grey", linewidth=1)
        axes.set(xlabel="predicted", ylabel="actual minus predicted")
        axes.locator_params("x", nbins=5)
    with charts.chart(pictures, "Residuals") as axes:
        residuals = np.float64(outcomes.targets) - outcomes.outputs
        reach = float(np.quantile(np.abs(residuals), 0.99, method="higher")) or 1.0
        counts, edges = np.histogram(residuals.clip(-reach, reach), 41, (-reach, reach))
        axes.stairs(counts, edges, fill=True, color=charts.TEST)
        axes.set(xlabel="actual minus predicted (the ends hold the rest)", ylabel="rows")
        axes.locator_params("x", nbins=5)
    return pictures


def _reliability(outcomes: Outcomes) -> dict[str, str]:
    confidence = special.softmax(outcomes.outputs, 1).max(1)
    right = outcomes.outputs.argmax(1) == outcomes.targets
    groups = np.array_split(np.argsort(confidence), np.clip(len(right) // 30, 1, 10))
    pictures: dict[str, str] = {}
    with charts.chart(pictures, "Accuracy by confidence") as axes:
        axes.axline((1, 1), slope=1, color="grey", linewidth=1)
        means = [[values[rows].mean() for rows in groups] for values in (confidence, right)]
        axes.plot(*means, "o-", color=charts.TEST, clip_on=False)
        axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    return pictures
