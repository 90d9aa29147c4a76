"""`train.load`, and the trained model that it and `train.fit` give."""

import contextlib
import functools
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from train.runs import examples, options
from train.runs.folder import METRICS, OUTCOMES, REPORT, TRAINED_ON, ModelFolder, Record, as_json
from train.runs.imports import explaining_failures, import_own, import_tensorflow
from train.runs.task import Predictions, Predictor, Scored, Task, TrainedOn
from train.tasks import TASKS

if TYPE_CHECKING:
    import pandas as pd

    from train.scoring.comparison import Comparison
    from train.scoring.outcomes import Outcomes, Scores

EACH_EXAMPLE = "predictions.csv"
FORMATS = ("saved_model", "litert", "onnx")
READ_OPTIONS = [
    owner
    for task in TASKS.values()
    for owner in (task.predict_options, task.evaluate_options, task.ingest_options)
]


def load(model_dir: files.PathLike, imports: Sequence[str] = ()) -> "Model":
    """The model in a folder. `imports` are modules that register Keras layers of your own."""
    folder: ModelFolder = ModelFolder(model_dir)
    folder.trained()
    for module in imports:
        import_own(module, "imports")
    return Model(folder)


class Model:
    """A trained model. Its weights are loaded when first needed, and then kept."""

    def __init__(self, folder: ModelFolder) -> None:
        self.folder = folder

    def __repr__(self) -> str:
        return f"train.load({str(self.folder.path)!r})"

    @functools.cached_property
    def record(self) -> Record:
        return self.folder.trained()

    @property
    def task(self) -> Task:
        return TASKS[self.record.kind]

    @property
    def scores(self) -> dict[str, "Scores"]:
        """What training wrote to metrics.json."""
        return self.folder.scores()

    def predict(self, inputs: Any, **flags: Any) -> "pd.DataFrame":
        """A row for each example, with the columns of `train.predict`.

        A photo model takes paths, PIL images, arrays and lists of these. A table model takes paths,
        a DataFrame, or rows as dicts. A path may be that of a file or a folder, or a glob.
        """
        from train.runs.predictions import as_frame

        with _scratch_folder() as scratch:
            if not (paths := self.task.as_paths(inputs, scratch)):
                raise UserError(f"There are no {self.task.noun} to predict.")
            return as_frame(self.stream(paths, **flags), inputs, scratch)

    def write_predictions(
        self,
        inputs: files.PathLike | Sequence[files.PathLike],
        output: files.PathLike,
        **flags: Any,
    ) -> None:
        """Streams the predictions for files, folders or globs to a CSV file, in flat memory."""
        from train.runs import predictions

        predictions.write(self.stream(inputs, **flags), os.fspath(output), self.task.noun)

    def stream(
        self, inputs: files.PathLike | Sequence[files.PathLike], **flags: Any
    ) -> Predictions:
        """The predictions for files, folders or globs, a block at a time."""
        read = self._options(self.task.predict_options, flags)
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        return self._predictor.predict([os.fspath(path) for path in paths], read)

    def warm_up(self) -> None:
        """Loads the weights now, and not on the first call."""
        _ = self._predictor

    def evaluate(
        self,
        input: Any = None,
        *,
        split: str = "test",
        data_dir: files.PathLike | None = None,
        output: files.PathLike | None = None,
        **flags: Any,
    ) -> dict[str, "Scores"]:
        """Prints and returns the scores on new labelled data, or else on a split of the dataset.

        Args:
            data_dir: Where the dataset is, if it has moved.
            output: A folder for the scores, the report and a row for each example.
        """
        from train.scoring.summary import summarize

        read = self._options(self.task.evaluate_options, flags)
        if output:
            for name in (METRICS, REPORT, EACH_EXAMPLE):
                outputs.check_replaceable(f"{files.absolute(output)}/{name}")
        with _scratch_folder() as scratch:
            if input is None:
                scored = self._score_split(split, data_dir)
            else:
                path = self._labelled_path(input, scratch)
                with explaining_failures():
                    trained_on = self._trained_on(data_dir)
                    scored = self.task.score_input(self.folder, path, read, trained_on)
            print(summarize(scored.scores))
            if output:
                _write_evaluation(scored, files.absolute(output))
        return scored.scores

    def compare(self, other: "Model", *, data_dir: files.PathLike | None = None) -> "Comparison":
        """This model against another, on the held-out examples that they share. Print it."""
        from train.scoring.comparison import compare

        names = [str(model.folder.path) for model in (self, other)]
        aims = [
            tuple(getattr(model.record.schema, name, "photos") for name in ("target", "task"))
            for model in (self, other)
        ]
        if aims[0] != aims[1]:
            raise UserError(f"{names[0]} and {names[1]} do not predict the same thing.")
        return compare(names, self._outcomes(data_dir), other._outcomes(data_dir))

    def export(
        self, output: files.PathLike, format: str = "saved_model", *, quantize: bool = False
    ) -> None:
        """Writes the model for serving, once its own runtime has given the same answers."""
        if format not in FORMATS:
            raise UserError(f"--format takes one of {', '.join(FORMATS)}, not {format!r}.")
        if quantize and format != "litert":
            raise UserError("--quantize goes with --format=litert.")
        import_tensorflow()
        import tensorflow as tf

        # A GPU multiplies float32 matrices in TF32, which is too coarse to check an export by.
        with tf.device("CPU:0"):
            self.task.export(self.folder, f"{format}{'_quantized' * quantize}", os.fspath(output))

    @functools.cached_property
    def _predictor(self) -> Predictor:
        import_tensorflow()
        return self.task.predictor(self.folder)

    def _labelled_path(self, input: Any, scratch: str) -> str:
        if isinstance(input, str | os.PathLike):
            return os.fspath(input)
        paths = self.task.as_paths(input, scratch) if self.record.kind == "table" else []
        if len(paths) != 1:
            raise UserError("Give labelled data as one path or, for a table model, a DataFrame.")
        return paths[0]

    def _score_split(self, split: str, data_dir: files.PathLike | None) -> Scored:
        dataset = examples.own_split(self.folder, split, data_dir)
        with explaining_failures():
            return self.task.score_split(self.folder, dataset, split)

    def _trained_on(self, data_dir: files.PathLike | None) -> TrainedOn | None:
        """Format version 1 did not keep it, but its dataset may still tell."""
        if kept := self.folder.read_arrays(TRAINED_ON):
            return kept
        dataset = examples.original_dataset(self.record, data_dir)
        return (
            self.task.identify(dataset, examples.trained_splits(self.record)) if dataset else None
        )

    def _outcomes(self, data_dir: files.PathLike | None) -> "Outcomes":
        from train.scoring.outcomes import Outcomes

        if kept := self.folder.read_arrays(OUTCOMES):
            return Outcomes.from_arrays(**kept)
        return self._score_split("test", data_dir).outcomes["test"]

    def _options(self, owner: type, flags: Mapping[str, Any]) -> Any:
        own, rest = options.split_off(options.checked(flags, READ_OPTIONS), owner)
        for name, value in rest.items():
            if (name, value) != ("target", getattr(self.record.schema, "target", None)):
                raise UserError(f"--{name} does not apply to this trained model. Drop it.")
        return owner(**own)


@contextlib.contextmanager
def _scratch_folder() -> Iterator[str]:
    """For examples in memory. A message does not name their files, which the user never saw."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            yield scratch
        except UserError as error:
            error.args = (re.sub(rf"{re.escape(scratch)}/\d+(\.parquet)?", "<input>", str(error)),)
            raise


def _write_evaluation(scored: Scored, folder: str) -> None:
    from train.runs.predictions import write_blocks

    for name, text in ((METRICS, as_json(scored.scores)), (REPORT, scored.report)):
        with outputs.writing(f"{folder}/{name}") as file:
            file.write(text.encode(errors="backslashreplace"))
    with outputs.writing(f"{folder}/{EACH_EXAMPLE}") as file:
        write_blocks(file, scored.rows())
    print(f"Each example: {folder}/{EACH_EXAMPLE}\nReport: {folder}/{REPORT}")
