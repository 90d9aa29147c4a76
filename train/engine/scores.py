"""Exact means over a dataset, whatever the sizes of its batches."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import keras
import numpy as np

from beam_jobs.common.errors import UserError
from train.engine import feed, models

Metrics: TypeAlias = Mapping[str, models.PerExample | keras.Metric]


def mean_scores(results: Iterable[feed.Batch], metrics: Metrics) -> dict[str, float]:
    """`results` are batches of outputs, labels and weights, with no padding."""
    stateful = {name: own for name, own in metrics.items() if isinstance(own, keras.Metric)}
    sums = {name: 0.0 for name in metrics if name not in stateful}
    total_weight = 0.0
    for metric in stateful.values():
        metric.reset_state()
    for outputs, labels, weights in results:
        total_weight += np.sum(weights, dtype=np.float64)
        for name in sums:
            values = models.per_example(metrics[name], labels, outputs)
            sums[name] += np.sum(values * weights, dtype=np.float64)
        for metric in stateful.values():
            metric.update_state(labels, outputs, weights)
    if not total_weight:
        raise UserError("There are no examples to score.")
    means = {name: float(total / total_weight) for name, total in sums.items()}
    return means | {name: float(metric.result()) for name, metric in stateful.items()}
