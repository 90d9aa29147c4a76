"""Exact means over a dataset, whatever the sizes of its batches."""

from collections.abc import Iterable, Iterator, Mapping

import keras
import numpy as np
import tensorflow as tf
from scipy import optimize

from beam_jobs.common.errors import UserError
from train.engine import feed, models

type Metrics = Mapping[str, models.PerExample | keras.Metric]

# `TemperedLoss` looks at no more logits than this.
MAX_LOGITS = 2_000_000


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


class TemperedLoss:
    """A classifier's loss once its logits are scaled down by the factor that suits them best.

    The plain loss rises when a model grows too sure of itself, even while it gets more answers
    right. Calibration mends that afterwards, so it should not count against an epoch.
    """

    def __init__(self, loss: models.PerExample) -> None:
        self._loss, self._batches = loss, list[feed.Batch]()

    def watch(self, results: Iterable[feed.Batch]) -> Iterator[feed.Batch]:
        """Passes on what `mean_scores` takes."""
        size = 0
        for batch in results:
            if size < MAX_LOGITS:
                self._batches.append(batch)
                size += np.size(batch[0])
            yield batch

    def result(self) -> float:
        logits, labels, weights = (tf.concat(part, 0) for part in zip(*self._batches, strict=True))

        def mean(log_scale: float) -> float:
            losses = models.per_example(self._loss, labels, logits * float(np.exp(log_scale)))
            return float(np.average(losses, weights=np.float64(weights)))

        # Logits are never scaled up, or every epoch with no mistake would have a loss of 0.
        best = optimize.minimize_scalar(mean, bounds=(-4, 0), options={"xatol": 0.01})
        return min(float(best.fun), mean(0))
