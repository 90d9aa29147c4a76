"""The table job."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.draft import Contents, Draft
from beam_jobs.dataset.manifest import Manifest
from beam_jobs.ingest import Job, Results, origin_digest
from beam_jobs.options import TableOptions
from beam_jobs.tables.schema import Column, Schema
from beam_jobs.tables.sources import database
from beam_jobs.tables.sources.discover import Listing, list_input

if TYPE_CHECKING:
    from beam_jobs.tables.sources.table import Table


class TableJob(Job):
    kind, noun, version = "table", "rows", 2

    def __init__(self, input: str, options: TableOptions) -> None:
        self._input, self._options = input, options
        self._is_query = database.is_database(input)
        if options.query and not self._is_query:
            raise UserError("--query needs a database as --input, such as sqlite:///shop.db.")
        self._snapshot: database.Snapshot | None = None
        self._listing: Listing | None = None

    @property
    def places(self) -> Sequence[str]:
        return [] if self._is_query else [self._input]

    @property
    def origin(self) -> str:
        if self._is_query:
            url = database.without_password(self._input)
            return f"{url}\n{self._options.query}\n{self._options.target}"
        return f"{files.real_path(self._input)}\n{self._options.target}"

    def describe_source(self, draft: Draft) -> Iterable[object]:
        if self._is_query:  # Only its rows tell whether a query's result has changed.
            self._snapshot = database.Snapshot(self._input, self._options.query)
            self._listing = list_input(self._snapshot.path)
            return [self.origin, self._options, outputs.digest(self._snapshot.path)]
        self._listing = list_input(self._input)
        return [self._listing.folder, self._options, *self._listing.tables]

    def continues(self, present: Manifest, path: str) -> bool:
        if present.origin or self._is_query:
            return present.origin == origin_digest(self)
        # Format version 1 did not record its input, so the columns have to tell.
        from beam_jobs.tables.sources.table import open_table

        assert isinstance(present.schema, Schema)
        table = open_table(self._input, list_input(self._input), self._options)
        stored = [column.name for column in present.schema.columns]
        return (table.options.target, table.names) == (present.schema.target, stored)

    def progress(self) -> tuple[int | None, str]:
        return 3 * self._table.size, "B"  # The job goes over the rows three times.

    def expand(self, pipeline: Any, draft: Draft) -> Mapping[str, Any]:
        from beam_jobs.runtime.options import has_remote_workers
        from beam_jobs.tables.pipeline import expand

        table = self._table
        if self._snapshot and has_remote_workers(pipeline.options):  # They cannot see TMPDIR.
            table = dataclasses.replace(table, input=f"{draft.scratch}/{database.SNAPSHOT_NAME}")
            files.copy_file(self._snapshot.path, table.input)
        return expand(pipeline, table, draft.scratch)

    def finish(self, results: Results, draft: Draft) -> Contents:
        from beam_jobs.tables import report

        (plan,) = results.own["plan"]
        statistics: dict[str, list[Column]] = {}
        for _, split, column in sorted(results.own["statistics"]):
            statistics.setdefault(split, []).append(column)
        schema = dataclasses.replace(plan.schema, columns=statistics["train"])
        outcome = report.Outcome(draft.name, plan, statistics, results, self._options.ignore)
        return Contents(schema, _tfds_info(schema), report.page(outcome), report.summary(outcome))

    @functools.cached_property
    def _table(self) -> Table:
        from beam_jobs.tables.sources.table import Table, open_table

        if self._listing is None:  # A dry run reads nothing from a bucket.
            return Table(database.without_password(self._input), self._options)
        input = self._snapshot.path if self._snapshot else self._input
        return open_table(input, self._listing, self._options)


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
