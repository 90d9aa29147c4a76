"""The photo task."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.images.schema import PhotoSchema
from beam_jobs.options import PhotoOptions
from train.images.settings import PhotoSettings, PredictOptions
from train.runs.datasets import WORKED_CASE, Dataset
from train.runs.folder import ModelFolder
from train.runs.settings import RunOptions
from train.runs.task import Predictor, Scored, Task, TrainedOn, Training

if TYPE_CHECKING:
    from beam_jobs.ingest import Job
    from train.images.training import PhotoTraining


class PhotoTask(Task[PhotoSchema]):
    noun = "photos"
    settings = PhotoSettings
    ingest_options = evaluate_options = PhotoOptions
    predict_options = PredictOptions

    def dataset_name(self, input: str) -> str:
        return WORKED_CASE

    def as_paths(self, inputs: Any, scratch: str) -> list[str]:
        from train.images.in_memory import as_paths

        return as_paths(inputs, scratch)

    def ingest_job(self, input: str, options: PhotoOptions) -> Job:
        from beam_jobs.images.job import PhotoJob

        return PhotoJob(input, options)

    def import_training(self) -> None:
        super().import_training()
        import keras_hub  # noqa: F401

        import train.images.training  # noqa: F401

    def training(
        self, dataset: Dataset[PhotoSchema], settings: PhotoSettings, options: RunOptions
    ) -> Training:
        from train.images.training import PhotoTraining

        return PhotoTraining(dataset, settings, options)

    def alongside(self, training: PhotoTraining) -> contextlib.AbstractContextManager[None]:
        return training.inspecting()

    def predictor(self, folder: ModelFolder[PhotoSchema]) -> Predictor:
        from train.images.prediction import PhotoPredictor

        return PhotoPredictor(folder)

    def score_split(
        self, folder: ModelFolder[PhotoSchema], dataset: Dataset[PhotoSchema], split: str
    ) -> Scored:
        from train.images.evaluation import score_split

        return score_split(folder, dataset, split)

    def score_input(
        self,
        folder: ModelFolder[PhotoSchema],
        input: str,
        options: PhotoOptions,
        trained_on: TrainedOn | None,
    ) -> Scored:
        from train.images.evaluation import score_input

        return score_input(folder, input, options, trained_on)

    def identify(self, dataset: Dataset[PhotoSchema], splits: Sequence[str]) -> TrainedOn:
        from train.images.identity import identify

        return identify(dataset, splits)

    def export(self, folder: ModelFolder[PhotoSchema], format: str, output: str) -> None:
        from train.images.export import export

        export(folder, format, output)
