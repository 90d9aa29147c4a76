"""The table task."""

import contextlib
import os
import re
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.options import ReadOptions, TableOptions
from beam_jobs.tables.schema import Schema
from beam_jobs.tables.sources import database, discover
from train.runs.datasets import Dataset
from train.runs.folder import ModelFolder
from train.runs.settings import RunOptions
from train.runs.task import Predictor, Scored, Task, Trainable, TrainedOn, Training
from train.tables.settings import TableSettings

if TYPE_CHECKING:
    from beam_jobs.ingest import Job
    from train.tables.training import TableTraining


class TableTask(Task[Schema]):
    noun = "rows"
    settings = TableSettings
    ingest_options = TableOptions
    predict_options = evaluate_options = ReadOptions

    def dataset_name(self, input: str) -> str:
        """For "data/Sales 2026.csv" it is `sales_2026`."""
        if database.is_database(input):  # Its last part is the database's name.
            input = re.sub(r"\?.*", "", database.without_password(input).rpartition("@")[2])
        for part in reversed(input.rstrip("/").split("/")):
            if not re.search(r"[*?]", part):
                stem = discover.stem(re.sub(r"\.(db|sqlite3?)$", "", part.lower()))
                words = re.findall(r"[a-z0-9]+", stem)
                if not stem.isascii():  # Names in another script must not all become one.
                    words.append(f"{zlib.crc32(os.fsencode(stem)):08x}")
                return "_".join(words if words and words[0][0].isalpha() else ["table", *words])
        return "table"

    def as_paths(self, inputs: Any, scratch: str) -> list[str]:
        from train.tables.in_memory import as_paths

        return as_paths(inputs, scratch)

    def ingest_job(self, input: str, options: TableOptions) -> Job:
        from beam_jobs.tables.job import TableJob

        return TableJob(input, options)

    def import_training(self) -> None:
        super().import_training()
        import train.tables.training  # noqa: F401

    def training(
        self, dataset: Dataset[Schema], settings: TableSettings, options: RunOptions
    ) -> Training:
        from train.tables.training import TableTraining

        return TableTraining(dataset, settings)

    def alongside(self, training: TableTraining) -> contextlib.AbstractContextManager[None]:
        return training.growing_trees()

    def refitting(self, training: TableTraining) -> Trainable | None:
        return training.refitting()

    def predictor(self, folder: ModelFolder[Schema]) -> Predictor:
        from train.tables.prediction import RowPredictor

        return RowPredictor(folder)

    def score_split(
        self, folder: ModelFolder[Schema], dataset: Dataset[Schema], split: str
    ) -> Scored:
        from train.tables.evaluation import score_split

        return score_split(folder, dataset, split)

    def score_input(
        self,
        folder: ModelFolder[Schema],
        input: str,
        options: ReadOptions,
        trained_on: TrainedOn | None,
    ) -> Scored:
        from train.tables.evaluation import score_input

        return score_input(folder, input, options, trained_on)

    def identify(self, dataset: Dataset[Schema], splits: Sequence[str]) -> TrainedOn:
        from train.tables.identity import identify

        return identify(dataset, splits)

    def export(self, folder: ModelFolder[Schema], format: str, output: str) -> None:
        from train.tables.export import export

        export(folder, format, output)
