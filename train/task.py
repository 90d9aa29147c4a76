"""What photos and tables each provide. `train.images` and `train.tables` both have these modules:

training    Job(dataset, settings), made in the strategy's scope
evaluation  score_split(folder, dataset, split) and score_input(folder, input), giving a Scored
prediction  predict(folder, inputs, output)
export      export(folder, format, output)

For tables, score_input and predict also take ReadOptions.
"""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from beam_jobs.common.errors import UserError
from train.datasets import Kind
from train.folder import ModelFolder
from train.quiet import import_tensorflow

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from train.engine import Part

Scores = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Scored:
    scores: dict[str, Scores]  # By split. Each has `count` and `loss`.
    report: str
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)  # For run.json.


class Job(Protocol):
    model: "keras.Model"  # The part that trains. It gets what `batches` gives.
    loss: Callable[[Any, Any], Any]
    metrics: Mapping[str, Callable[[Any, Any], Any]]
    validation: "tf.data.Dataset | Callable[[], tf.data.Dataset]"
    steps_per_epoch: int
    steps_per_call: int
    xla: bool | None

    def batches(self, part: "Part") -> "tf.data.Dataset": ...

    def finish(self, folder: ModelFolder) -> Scored:
        """On the chief, once `model` has its best weights: saves the whole model and scores it."""


def task_module(kind: Kind, name: str) -> Any:
    import_tensorflow()
    return importlib.import_module(f"train.{'images' if kind == 'images' else 'tables'}.{name}")


def import_own(path: str, flag: str) -> Any:
    """The user's own module or function, from a flag such as --loss=my_code.focal."""
    import_tensorflow()
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import --{flag}={path}: {error}") from error


def print_scores(scores: Mapping[str, Scores]) -> None:
    for split, own in scores.items():
        if "accuracy" in own:
            low, high = own["accuracy_interval"]
            text = f"accuracy {own['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"
        else:
            text = f"RMSE {own['rmse']:.6g}, MAE {own['mae']:.6g}"
        left_out = own.get("recrops_left_out")
        aside = f", leaving out {left_out:,} that re-crop training photos" if left_out else ""
        print(f"{split.capitalize()}: {text} on {own['count']:,}{aside}")
