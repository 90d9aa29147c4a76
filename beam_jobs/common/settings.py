"""A setting is declared once, as a dataclass field, and becomes a flag. Imports nothing slow."""

import dataclasses
import math
import sys
from typing import Any

from absl import flags


def setting(
    default: Any,
    help: str = "",
    *,
    choices: tuple[str, ...] = (),
    low: float = 0,
    high: float = math.inf,
) -> Any:
    """A field that is also a flag. A subclass that only changes the default gives no `help`."""
    about = {"help": help, "choices": choices, "low": low, "high": high} if help else {}
    return dataclasses.field(default=default, metadata=about)


def define_flags(*classes: type) -> None:
    """Makes the command's flags. A name that is already a flag stays as it is."""
    for field in (field for owner in classes for field in dataclasses.fields(owner)):
        if field.metadata and field.name not in flags.FLAGS:
            default = f" Default: {field.default}." if field.default else ""
            define_flag(field, field.metadata["help"] + default)


def define_flag(field: dataclasses.Field, text: str) -> None:
    """The flag's own default is None, so that `given` can tell what the user said."""
    about = field.metadata
    bounds = about["low"], about["high"] if math.isfinite(about["high"]) else None
    place: dict[str, Any] = {"module_name": sys.argv[0]}  # --help shows the command's own flags.
    if about["choices"]:
        flags.DEFINE_enum(field.name, None, about["choices"], text, **place)
    elif field.type is bool:
        flags.DEFINE_bool(field.name, None, text, **place)
    elif field.type is int:
        flags.DEFINE_integer(field.name, None, text, *bounds, **place)
    elif field.type is float:
        flags.DEFINE_float(field.name, None, text, *bounds, **place)
    elif field.type in (tuple[str, ...], tuple[str, ...] | None):
        flags.DEFINE_list(field.name, None, text, **place)
    else:
        flags.DEFINE_string(field.name, None, text, **place)


def given(*classes: type) -> dict[str, Any]:
    """The settings of these classes that the command line and its flagfiles give."""
    names = [field.name for owner in classes for field in dataclasses.fields(owner)]
    values = {name: flags.FLAGS[name].value for name in names if name in flags.FLAGS}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }


def as_arguments(settings: Any) -> list[str]:
    """The flags that give these settings to another command. Defaults are left out."""
    listed = flags.CsvListSerializer(",").serialize
    return [
        f"--{field.name}={listed([*value]) if isinstance(value, tuple) else value}"
        for field in dataclasses.fields(settings)
        if (value := getattr(settings, field.name)) != field.default
    ]
