"""Flags as keyword arguments, checked as the command line would check them."""

import dataclasses
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from beam_jobs.common.errors import UserError, did_you_mean


def fields_of(*classes: type) -> dict[str, dataclasses.Field]:
    """The flags of these dataclasses, each as the class that first describes it has it."""
    owners = [base for owner in classes for base in owner.__mro__ if dataclasses.is_dataclass(base)]
    fields: dict[str, dataclasses.Field] = {}
    for field in (field for owner in owners for field in dataclasses.fields(owner)):
        if field.metadata:
            fields.setdefault(field.name, field)
    return fields


def checked(values: Mapping[str, Any], classes: Iterable[type]) -> dict[str, Any]:
    """`values` in the types that their fields have. None stands for the default."""
    fields = fields_of(*classes)
    for name in values.keys() - fields:
        raise UserError(f"There is no flag {name!r}.{did_you_mean(name, fields)}")
    return {name: _typed(fields[name], x) for name, x in values.items() if x is not None}


def split_off(values: Mapping[str, Any], owner: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that are fields of `owner`, and the rest."""
    names = fields_of(owner)
    return (
        {name: value for name, value in values.items() if name in names},
        {name: value for name, value in values.items() if name not in names},
    )


def _typed(field: dataclasses.Field, value: Any) -> Any:
    about = field.metadata
    if field.type is bool:
        wanted, fits = "True or False", value in (True, False)
    elif field.type in (int, float):
        kind = numbers.Integral if field.type is int else numbers.Real
        wanted = f"a {'whole ' * (field.type is int)}number from {about['low']} to {about['high']}"
        fits = isinstance(value, kind) and about["low"] <= value <= about["high"]
    elif field.type in (tuple[str, ...], tuple[str, ...] | None):
        items = filter(None, value.split(",")) if isinstance(value, str) else value
        return tuple(map(str, items))
    else:
        value = _text(value)
        wanted = f"one of {', '.join(about['choices'])}"
        fits = value in about["choices"] or not about["choices"]
    if not fits:
        raise UserError(f"--{field.name} takes {wanted}, not {value!r}.")
    return field.type(value) if field.type in (bool, int, float) else value


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
