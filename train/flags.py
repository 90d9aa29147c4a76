"""Flags that several commands share."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from beam_jobs.common import settings
from beam_jobs.common.errors import UserError
from beam_jobs.tables.sources.database import without_password
from train.model import Model, load
from train.runs.options import fields_of
from train.tasks import TASKS


def define_settings() -> None:
    """A flag for each setting of any task, with each task's default in its help."""
    for field in fields_of(*(task.settings for task in TASKS.values())).values():
        settings.define_flag(field, f"{field.metadata['help']} Default: {_defaults(field)}.")


def define_model() -> None:
    """The flags that `open_model` reads."""
    place: dict[str, Any] = {"module_name": sys.argv[0]}
    flags.DEFINE_string("model_dir", None, "The folder from train.main.", required=True, **place)
    flags.DEFINE_list("imports", [], "Modules that register Keras layers of your own.", **place)


def define_reading(*classes: type) -> None:
    """The flags that say how to read new data."""
    settings.define_flags(*classes)
    text = "Tables: not needed, but allowed if it is the model's own."
    flags.DEFINE_string("target", None, text, module_name=sys.argv[0])


def open_model() -> Model:
    return load(flags.FLAGS.model_dir, flags.FLAGS.imports)


def refuse_arguments(arguments: Sequence[str], advice: str = "") -> None:
    if arguments:
        raise UserError(f"{without_password(arguments[0])!r} is not a flag. {advice}".strip())


def _defaults(field: dataclasses.Field) -> str:
    return ", ".join(
        f"{'suited to the data and model' if value is None else repr(value)} for {task.noun}"
        for task in TASKS.values()
        if (value := getattr(task.settings, field.name, ...)) is not ...
    )
