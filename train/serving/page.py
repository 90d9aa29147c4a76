"""The page on which to try a model."""

import datetime
from typing import Any

from beam_jobs.common import page
from beam_jobs.tables.schema import Column, Schema
from train.model import Model
from train.runs.folder import METRICS
from train.scoring.summary import summarize

MAX_CHOICES = 200


def render(model: Model, max_megabytes: int) -> str:
    schema = model.record.schema
    is_table = isinstance(schema, Schema)
    scores = list(model.scores.items())[-1:] if model.folder.has(METRICS) else []
    return page.render(
        [__package__],
        "try.html",
        title=f"Predict {schema.target}" if is_table else "Classify a photo",
        summary=summarize(dict(scores)) if scores else "",
        fields=[_field(column) for column in schema.features] if is_table else [],
        labels=[] if is_table else schema.labels,
        max_megabytes=max_megabytes,
    )


def _field(column: Column) -> dict[str, Any]:
    """It starts with a usual value, so that a user need only change what they care about."""
    field = {"name": column.name, "value": "", "range": "", "choices": [], "kind": column.kind}
    if column.kind == "category" or not column.quantiles:
        usual = next(iter(column.vocabulary), "")
        return field | {"value": usual, "choices": sorted(column.vocabulary[:MAX_CHOICES])}
    show = _date if column.kind == "date" else _number
    low, middle, high = (show(column.quantiles[at]) for at in (0, len(column.quantiles) // 2, -1))
    return field | {"value": middle, "range": f"{low} to {high}"}


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e18 else f"{value:.6g}"


def _date(seconds: float) -> str:
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(seconds))
    return moment.isoformat(" ").removesuffix(" 00:00:00")
