"""The table job."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.common import files
from beam_jobs.dataset.draft import Contents, Draft
from beam_jobs.dataset.manifest import Manifest
from beam_jobs.ingest import Job, Results, origin_digest
from beam_jobs.options import TableOptions
from beam_jobs.tables.schema import Schema
from beam_jobs.tables.sources.discover import find_tables

if TYPE_CHECKING:
    from beam_jobs.tables.sources.table import Table


class TableJob(Job):
    kind, noun, version = "table", "rows", 2

    def __init__(self, input: str, options: TableOptions) -> None:
        self._input, self._options = input, options
        self._listing: tuple[str, list[files.File]] | None = None

    @property
    def places(self) -> Sequence[str]:
        return [self._input]

    @property
    def origin(self) -> str:
        return f"{files.real_path(self._input)}\n{self._options.target}"

    def describe_source(self, draft: Draft) -> Iterable[object]:
        self._listing = folder, found = find_tables(self._input)
        return [folder, self._options, *found]

    def continues(self, present: Manifest, path: str) -> bool:
        if present.origin:
            return present.origin == origin_digest(self)
        # Format version 1 did not record its input, so the columns have to tell.
        from beam_jobs.tables.sources.table import open_table

        assert isinstance(present.schema, Schema)
        table = open_table(self._input, *find_tables(self._input), self._options)
        stored = [column.name for column in present.schema.columns]
        return (table.options.target, table.names) == (present.schema.target, stored)

    def progress(self) -> tuple[int | None, str]:
        return 3 * self._table.size, "B"  # The job goes over the rows three times.

    def expand(self, pipeline: Any, draft: Draft) -> Mapping[str, Any]:
        from beam_jobs.tables.pipeline import expand

        return expand(pipeline, self._table, draft.scratch)

    def finish(self, results: Results, draft: Draft) -> Contents:
        from beam_jobs.tables import report
        from beam_jobs.tables.statistics import describe

        (plan,), (tallies,) = results.own["plan"], results.own["tallies"]
        statistics = describe(tallies, plan)
        schema = dataclasses.replace(plan.schema, columns=statistics["train"])
        outcome = report.Outcome(draft.name, plan, statistics, results, self._options.ignore)
        return Contents(schema, _tfds_info(schema), report.page(outcome), report.summary(outcome))

    @functools.cached_property
    def _table(self) -> "Table":
        from beam_jobs.tables.sources.table import Table, open_table

        if self._listing is None:  # A dry run reads nothing from a bucket.
            return Table(self._input, self._options)
        return open_table(self._input, *self._listing, self._options)


def _tfds_info(schema: Schema) -> dict[str, Any]:
    import numpy as np
    import tensorflow_datasets as tfds

    features = {}
    for column in schema.columns:
        if column.name == schema.target and schema.task == "classification":
            features[column.name] = tfds.features.ClassLabel(names=schema.class_names)
        elif column.dtype == "string":
            features[column.name] = tfds.features.Text()
        else:
            encoding = "bytes" if column.dtype == "float64" else "none"  # A float_list is 32 bits.
            dtype = np.dtype(column.dtype).type
            features[column.name] = tfds.features.Tensor(shape=(), dtype=dtype, encoding=encoding)
    inputs = {column.name: column.name for column in schema.features}
    return {
        "features": tfds.features.FeaturesDict(features),
        "supervised_keys": (inputs, schema.target) if inputs else None,
        "description": f"A table for the {schema.task} of {schema.target}.",
    }
