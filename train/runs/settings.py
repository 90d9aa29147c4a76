"""The settings that decide a model's weights. Each task adds its own, and fills in the defaults."""

import dataclasses
import math
from typing import Any, Self

from beam_jobs.common.settings import setting
from train.runs.datasets import Dataset


def within(value: float, low: int, high: int) -> int:
    return min(high, max(low, round(value)))


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """These may change between the parts of a run."""

    replicas: int = setting(
        None, "How many GPUs to use or, with none, logical CPU devices. Default: all.", low=1
    )
    xla: bool = setting(
        None, "Whether XLA compiles the training step. Default: on GPUs, and for tables."
    )
    checkpoint_seconds: float = setting(
        120.0, "The longest time between checkpoints. Each epoch has one too."
    )
    cache_gb: float = setting(
        4.0, "Photos: the disk space for frozen blocks' outputs, kept between runs. 0 keeps none."
    )
    direct_num_workers: int = setting(0, "Threads for ingesting --input. 0 takes every core.")


@dataclasses.dataclass(frozen=True)
class Settings:
    epochs: int = setting(None, "Passes over the training data.", low=1)
    batch_size: int = setting(None, "Examples a step, over all devices together.", low=1)
    learning_rate: float = setting(None, "The schedule's peak.")
    schedule: str = setting(
        "cosine",
        "Cosine and linear warm up for a tenth of the run, and then fall to 0.",
        choices=("cosine", "linear", "constant"),
    )
    optimizer: str = setting(
        "adamw", "SGD has momentum 0.9.", choices=("adamw", "adam", "nadam", "sgd")
    )
    weight_decay: float = setting(0.0, "Decoupled weight decay. Plain Adam has none.")
    clip_norm: float = setting(0.0, "If not 0, the largest global norm of a gradient.")
    accumulate: int = setting(1, "Works through a batch in this many pieces, for memory.", low=1)
    patience: int = setting(0, "If not 0, stops after this many epochs without improvement.")
    dropout: float = setting(0.0, "The dropout rate.", high=0.99)
    label_smoothing: float = setting(0.0, "For classification.", high=0.99)
    class_weights: str = setting("", "'balanced', or a list such as 'tree=2,plank=0.5'.")
    average_decay: float = setting(0.0, "If not 0, keeps a moving average of the weights.", high=1)
    loss: str = setting("", "Import path of your own loss(labels, outputs), a value an example.")
    model_builder: str = setting("", "Import path of your own function that builds the model.")
    precision: str = setting(
        "auto",
        "'auto' takes the fastest for the device and the model.",
        choices=("auto", "float32", "mixed_bfloat16", "mixed_float16"),
    )
    seed: int = setting(0, "Decides initial weights, order and dropout.", high=2**31 - 1)

    def suited_to(self, dataset: Dataset) -> Self:
        """With whatever is None filled in. Raises UserError for what cannot work."""
        raise NotImplementedError

    def spread_over(self, replicas: int, dataset: Dataset) -> Self:
        """`suited_to`, with a default batch on each of the replicas.

        The default rate and epochs then rise with the root of their number, so that the fewer
        steps still move the weights as far.
        """
        alone = self.suited_to(dataset)
        if self.batch_size or replicas == 1:
            return alone
        growth = math.sqrt(replicas)
        return dataclasses.replace(
            alone,
            batch_size=alone.batch_size * replicas,
            learning_rate=(
                round(alone.learning_rate * growth, 6)
                if self.learning_rate is None
                else self.learning_rate
            ),
            epochs=self.epochs or math.ceil(alone.epochs * growth),
        )

    def _filled(self, suited: dict[str, Any]) -> Self:
        unset = {name: value for name, value in suited.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **unset)

    def unused(self) -> set[str]:
        """The settings that the others leave without effect. A report does not list them."""
        idle = {"weight_decay": self.optimizer == "adam", "label_smoothing": bool(self.loss)}
        return {name for name, is_idle in idle.items() if is_idle}

    def outside_files(self) -> str:
        """A digest of any files that the settings name, so that a change to them is noticed."""
        return ""
