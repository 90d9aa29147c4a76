"""What photos and tables each provide. Imports nothing slow."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from train.runs.datasets import AnySchema, Dataset
from train.runs.folder import ModelFolder
from train.runs.imports import import_tensorflow
from train.runs.settings import RunOptions, Settings

if TYPE_CHECKING:
    import keras
    import numpy as np
    import pyarrow as pa
    import tensorflow as tf

    from beam_jobs.ingest import Job
    from train.engine import Part
    from train.scoring.outcomes import Outcomes, Scores

type TrainedOn = Mapping[str, "np.ndarray"]  # Enough to recognize the training examples.


@dataclasses.dataclass(frozen=True)
class Scored:
    """A model's results, by split. The last split is the headline."""

    outcomes: Mapping[str, Outcomes]
    scores: dict[str, Scores]
    report: str
    rows: Callable[[], Iterable[pa.RecordBatch]]  # A row for each example, for a CSV file.
    # For run.json. `refitted` says that the saved model went on to train on every split.
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)
    schema: Any = None  # That of the saved model, if it is not the dataset's.


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A row for each example, as the command, the Python API and the endpoint all give it."""

    columns: list[str]  # One of them is `error`.
    # They have those columns, as text, numbers or booleans. An empty cell is null.
    blocks: Iterator[pa.RecordBatch]
    paths: Sequence[str]  # The files that are read.
    total: int | None = None  # How many rows there will be, if that is known.
    # Lines for the terminal. They are complete once `blocks` is used up.
    remarks: list[str] = dataclasses.field(default_factory=list)


class Trainable(Protocol):
    """What the engine trains. It is made in the strategy's scope."""

    model: keras.Model  # The part that trains. It gets what `batches` gives.
    loss: Callable[[Any, Any], Any]
    metrics: Mapping[str, Callable[[Any, Any], Any]]
    gives_logits: bool
    steps_per_epoch: int
    steps_per_call: int
    xla: bool | None

    def batches(self, part: Part) -> tf.data.Dataset: ...


class Training(Trainable, Protocol):
    """The model that is validated and scored."""

    @property
    def validation(self) -> tf.data.Dataset | Callable[[], tf.data.Dataset]: ...

    def finish(self, folder: ModelFolder) -> Scored:
        """On the chief, once `model` has its best weights: saves the whole model and scores it."""


class Predictor(Protocol):
    """A loaded model. It is kept, so whatever is slow belongs in its constructor."""

    def predict(self, inputs: Sequence[str], options: Any) -> Predictions:
        """`inputs` are files, folders or globs. It prints nothing, and shows no progress."""


class Task[SchemaType: AnySchema](abc.ABC):
    """The methods import what they need. From `training` on, TensorFlow is imported by then."""

    noun: ClassVar[str]  # What an example is called, in the plural.
    # Each field of these dataclasses is a flag.
    settings: ClassVar[type[Settings]]
    ingest_options: ClassVar[type]
    predict_options: ClassVar[type]
    evaluate_options: ClassVar[type]

    @abc.abstractmethod
    def dataset_name(self, input: str) -> str:
        """The name that this input's dataset gets, unless other data has it."""

    @abc.abstractmethod
    def as_paths(self, inputs: Any, scratch: str) -> list[str]:
        """Paths stay as they are, and examples in memory are saved in the folder `scratch`."""

    @abc.abstractmethod
    def ingest_job(self, input: str, options: Any) -> Job:
        """Called in a process of its own, without TensorFlow."""

    def import_training(self) -> None:
        """Imports what `training` will need. It is called while the ingest runs."""
        import_tensorflow()

    @abc.abstractmethod
    def training(
        self, dataset: Dataset[SchemaType], settings: Any, options: RunOptions
    ) -> Training: ...

    @abc.abstractmethod
    def alongside(self, training: Any) -> contextlib.AbstractContextManager[None]:
        """The chief's own work while the engine trains. `training.finish` is called inside it."""

    def refitting(self, training: Any) -> Trainable | None:
        """A last model to train on every split, which `training.finish` then saves."""
        return None

    @abc.abstractmethod
    def predictor(self, folder: ModelFolder[SchemaType]) -> Predictor: ...

    @abc.abstractmethod
    def score_split(
        self, folder: ModelFolder[SchemaType], dataset: Dataset[SchemaType], split: str
    ) -> Scored: ...

    @abc.abstractmethod
    def score_input(
        self,
        folder: ModelFolder[SchemaType],
        input: str,
        options: Any,
        trained_on: TrainedOn | None,
    ) -> Scored: ...

    @abc.abstractmethod
    def identify(self, dataset: Dataset[SchemaType], splits: Sequence[str]) -> TrainedOn: ...

    @abc.abstractmethod
    def export(self, folder: ModelFolder[SchemaType], format: str, output: str) -> None: ...
