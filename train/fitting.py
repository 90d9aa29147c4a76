"""`train.fit`: from an input, or a prepared dataset, to a trained model."""

import dataclasses
import hashlib
import itertools
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import OtherRecords, UserError
from beam_jobs.common.settings import as_arguments
from beam_jobs.dataset.manifest import data_root
from beam_jobs.tables.sources import database
from beam_jobs.tables.sources.discover import list_input
from train.model import Model
from train.runs import datasets, ingest, options
from train.runs.folder import ModelFolder
from train.runs.run import run
from train.runs.settings import RunOptions, Settings
from train.runs.task import Task
from train.tasks import TASKS

SETTINGS = [task.settings for task in TASKS.values()]
INGEST_OPTIONS = [task.ingest_options for task in TASKS.values()]


def fit(
    input: Any = None,
    *,
    model_dir: files.PathLike | None = None,
    dataset: str | None = None,
    data_dir: files.PathLike | None = None,
    **flags: Any,
) -> Model:
    """Ingests `input` unless that is done, trains or resumes, and prints the scores.

    Args:
        input: The path of photos. With `target`, a table's path, a database's URL or a
            DataFrame. If None, `dataset` is ready.
        model_dir: Where the model goes. By default, a new folder: `model`, `model_2` and so on.
        dataset: The dataset's name. By default, one that replaces no other data.
        data_dir: Where datasets are kept. By default, TFDS's folder.
        **flags: Any other flag of `train.main`, such as `target="price"` or `epochs=3`.
    """
    given = options.checked(flags, [RunOptions, *SETTINGS, *INGEST_OPTIONS])
    how = RunOptions(**options.split_off(given, RunOptions)[0])
    folder: ModelFolder = ModelFolder(model_dir or _new_folder())
    root = data_root(data_dir)
    if input is None:
        data, data_flags = _prepared(root, dataset, given), list[str]()
    elif isinstance(input, str | os.PathLike):
        input = input if database.is_database(input) else files.absolute(input)
        data, data_flags = _ingested(input, root, dataset, given, folder)
    else:
        data, data_flags = _ingested_from_memory(input, root, dataset, given, folder), []
    task = TASKS[data.kind]
    run(task, data, _settings(task, given), folder, how, data_flags)
    if data_flags and getattr(data.schema, "unlabelled", None):
        _advise_on_unlabelled(input, data.schema.unlabelled, folder, given)
    return Model(folder)


def _new_folder() -> str:
    names = itertools.chain(["model"], (f"model_{number}" for number in itertools.count(2)))
    return next(itertools.filterfalse(os.path.lexists, names))


def _settings(task: Task, given: Mapping[str, Any]) -> Settings:
    own, rest = options.split_off(given, task.settings)
    known = options.fields_of(task.ingest_options, RunOptions)
    if foreign := [f"--{name}" for name in rest if name not in known]:
        raise UserError(f"This dataset holds {task.noun}. Drop {', '.join(foreign)}.")
    return task.settings(**own)


def _prepared(root: str, name: str | None, given: Mapping[str, Any]) -> datasets.Dataset:
    name = name or datasets.WORKED_CASE
    if (
        name == datasets.WORKED_CASE
        and "target" not in given
        and not files.is_remote(root)
        and not datasets.exists(root, name)
    ):
        import tfds_yoga

        tfds_yoga.YogaPose(data_dir=root).download_and_prepare()
    dataset = datasets.open_dataset(root, name)
    own_target = ("target", getattr(dataset.schema, "target", None))
    for flag in options.fields_of(*INGEST_OPTIONS):
        if flag in given and (flag, given[flag]) != own_target:
            raise UserError(f"--{flag} changes how data is ingested, so it needs --input.")
    return dataset


def _ingested(
    input: str, root: str, name: str | None, given: Mapping[str, Any], folder: ModelFolder
) -> tuple[datasets.Dataset, list[str]]:
    """The dataset, and the flags that build it."""
    is_query = database.is_database(input)
    if not is_query and files.is_inside(folder.path, input):
        raise UserError("--model_dir lies inside --input, so it would be read as data. Move it.")
    task = TASKS["table" if "target" in given or is_query else "images"]
    _settings(task, given)
    values = options.split_off(given, task.ingest_options)[0]
    if values.get("labels"):
        values["labels"] = files.absolute(values["labels"])
    threads = given.get("direct_num_workers", 0)
    request = ingest.Request(task, input, task.ingest_options(**values), root, name, threads)
    if present := folder.run_so_far():  # Other records would be refused, so must replace nothing.
        request = dataclasses.replace(
            request, name=name or present.dataset, only=present.fingerprint
        )
    try:
        name = ingest.ingest(
            request, (lambda: None) if present and present.finished else task.import_training
        )
    except OtherRecords:
        raise folder.holds_another_run(
            "it trained on other records than --input gives now (to go on with those, drop --input)"
        ) from None
    data_flags = [f"--input={database.without_password(input)}", *as_arguments(request.options)]
    return datasets.open_dataset(root, name), data_flags


def _ingested_from_memory(
    rows: Any, root: str, name: str | None, given: Mapping[str, Any], folder: ModelFolder
) -> datasets.Dataset:
    if "target" not in given:
        raise UserError(
            "For a DataFrame, name the column to predict with target=. Photos go by path."
        )
    task = TASKS["table"]
    with tempfile.TemporaryDirectory() as scratch:
        paths = task.as_paths(rows, scratch)
        if len(paths) != 1:
            raise UserError("Give one input: a DataFrame, a file, a folder or a glob.")
        if not (name or folder.run_so_far()):  # Only its content can tell it from another.
            content = outputs.digest(paths[0]), options.split_off(given, task.ingest_options)[0]
            name = f"frame_{hashlib.sha256(repr(content).encode()).hexdigest()[:12]}"
        return _ingested(paths[0], root, name, given, folder)[0]


def _advise_on_unlabelled(
    input: str, names: Sequence[str], folder: ModelFolder, given: Mapping[str, Any]
) -> None:
    """Such as the test.csv of a Kaggle competition."""
    owner = TASKS["table"].predict_options
    read_flags = as_arguments(owner(**options.split_off(given, owner)[0]))
    paths = [f"{list_input(input).folder}/{name}" for name in names]
    arguments = shlex.join([f"--model_dir={folder.path}", *read_flags, *paths])
    print(f"To predict {', '.join(names)}, run:\n  python -m train.predict {arguments}")
