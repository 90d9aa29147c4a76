"""Optimizers and schedules by name."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops
from keras.optimizers import schedules

WARM_UP_SHARE = 0.1


@dataclasses.dataclass
class _Linear(schedules.LearningRateSchedule):
    peak: float
    warm_up: int
    decay: int

    def __call__(self, step: Any) -> Any:
        step = ops.cast(step, "float32")
        rising, falling = (step + 1) / self.warm_up, 1 - (step - self.warm_up) / self.decay
        return self.peak * ops.clip(ops.minimum(rising, falling), 0.0, 1.0)


def create_schedule(name: str, peak: float, total_steps: int) -> Any:
    if name == "constant":
        return peak
    warm_up = max(1, round(WARM_UP_SHARE * total_steps))
    decay = max(1, total_steps - warm_up)
    if name == "linear":
        return _Linear(peak, warm_up, decay)
    return schedules.CosineDecay(peak / warm_up, decay, warmup_target=peak, warmup_steps=warm_up)


def create_optimizer(
    name: str, schedule: Any, variables: Sequence[Any], *, weight_decay: float, clip_norm: float
) -> keras.Optimizer:
    options = {"momentum": 0.9} if name == "sgd" else {}
    # AdamW is Adam with decoupled decay, which Keras gives every optimizer.
    kind = {"nadam": keras.optimizers.Nadam, "sgd": keras.optimizers.SGD}.get(name)
    optimizer = (kind or keras.optimizers.Adam)(
        schedule,
        weight_decay=None if name == "adam" else weight_decay or None,
        global_clipnorm=clip_norm or None,
        **options,
    )
    # Biases and the scales of normalization layers are not decayed.
    optimizer.exclude_from_weight_decay([v for v in variables if len(v.shape) < 2])
    return optimizer
