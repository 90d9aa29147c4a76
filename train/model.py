"""`train.load`, and the trained model that it and `train.fit` give."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from train.runs import datasets, options
from train.runs.folder import METRICS, REPORT, ModelFolder, Record, as_json
from train.runs.imports import import_own, import_tensorflow
from train.runs.task import Predictions, Predictor, Task
from train.tasks import TASKS

if TYPE_CHECKING:
    import pandas as pd

    from train.scoring.outcomes import Scores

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
        return json.loads(files.read_bytes(self.folder.path / METRICS))

    def predict(self, inputs: Any, **flags: Any) -> "pd.DataFrame":
        """A row for each example, with the columns of `train.predict`."""
        from train.runs import predictions

        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        return predictions.as_frame(self.stream([os.fspath(path) for path in paths], **flags))

    def write_predictions(
        self, inputs: Sequence[files.PathLike], output: files.PathLike, **flags: Any
    ) -> None:
        """Streams the predictions for files, folders or globs to a CSV file, in flat memory."""
        from train.runs import predictions

        stream = self.stream([os.fspath(path) for path in inputs], **flags)
        predictions.write(stream, os.fspath(output), self.task.noun)

    def stream(self, inputs: Sequence[str], **flags: Any) -> Predictions:
        """The predictions for files, folders or globs, a block at a time."""
        read = self._options(self.task.predict_options, flags)
        return self._predictor.predict(inputs, read)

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
            output: A folder for the scores and the report.
        """
        from train.scoring.summary import summarize

        record, read = self.record, self._options(self.task.evaluate_options, flags)
        for name in (METRICS, REPORT) if output else ():
            outputs.check_replaceable(f"{files.absolute(output or '')}/{name}")
        if input is not None:
            import_tensorflow()
            scored = self.task.score_input(self.folder, os.fspath(input), read)
        else:
            dataset = datasets.open_dataset(data_dir or record.data_dir, record.dataset)
            if dataset.fingerprint != record.fingerprint:
                raise UserError(
                    f"{record.dataset} has changed since the model was trained, so its splits may "
                    "hold training data. Score new data with --input."
                )
            import_tensorflow()
            scored = self.task.score_split(self.folder, dataset, split)
        print(summarize(scored.scores))
        if output:
            for name, text in ((METRICS, as_json(scored.scores)), (REPORT, scored.report)):
                with outputs.writing(f"{files.absolute(output)}/{name}") as file:
                    file.write(text.encode(errors="backslashreplace"))
            print(f"Report: {os.fspath(output).rstrip('/')}/{REPORT}")
        return scored.scores

    def export(
        self, output: files.PathLike, format: str = "saved_model", *, quantize: bool = False
    ) -> None:
        """Writes the model for serving, once its own runtime has given the same answers."""
        if format not in FORMATS:
            raise UserError(f"--format takes one of {', '.join(FORMATS)}, not {format!r}.")
        if quantize and format != "litert":
            raise UserError("--quantize goes with --format=litert.")
        import_tensorflow()
        self.task.export(self.folder, f"{format}{'_quantized' * quantize}", os.fspath(output))

    @functools.cached_property
    def _predictor(self) -> Predictor:
        import_tensorflow()
        return self.task.predictor(self.folder)

    def _options(self, owner: type, flags: Mapping[str, Any]) -> Any:
        own, rest = options.split_off(options.checked(flags, READ_OPTIONS), owner)
        for name, value in rest.items():
            if (name, value) != ("target", getattr(self.record.schema, "target", None)):
                raise UserError(f"--{name} does not apply to this trained model. Drop it.")
        return owner(**own)
