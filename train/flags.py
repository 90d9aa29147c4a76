"""Makes a flag of each setting."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from absl import flags

from beam_jobs.common.errors import UserError
from beam_jobs.common.settings import define_flag
from train.datasets import Kind
from train.images.settings import PhotoSettings
from train.settings import Settings
from train.tables.settings import TableSettings

_CLASSES: dict[Kind, type[Settings]] = {"images": PhotoSettings, "table": TableSettings}
_NOUNS: dict[Kind, str] = {"images": "photos", "table": "tables"}
_FIELDS = {
    field.name: field
    for fields in map(dataclasses.fields, (Settings, PhotoSettings, TableSettings))
    for field in fields
    if field.metadata
}


def _shown(default: Any) -> str:
    return "suited to the data and model" if default is None else repr(default)


def _define(field: dataclasses.Field) -> None:
    about = field.metadata
    defaults = [
        f"{_shown(getattr(owner, field.name))} for {_NOUNS[kind]}"
        for kind, owner in _CLASSES.items()
        if hasattr(owner, field.name)
    ]
    text = f"{about['help']} Default: {', '.join(defaults)}."
    define_flag(field, text)


for _field in _FIELDS.values():
    _define(_field)


def given() -> dict[str, Any]:
    """The settings that the command line and its flagfiles give."""
    values = {name: flags.FLAGS[name].value for name in _FIELDS}
    return {name: value for name, value in values.items() if value is not None}


def settings_for(kind: Kind, values: Mapping[str, Any]) -> Settings:
    owner = _CLASSES[kind]
    if foreign := [f"--{name}" for name in values if not hasattr(owner, name)]:
        raise UserError(f"This dataset holds {_NOUNS[kind]}. Drop {', '.join(foreign)}.")
    return owner(**values)
