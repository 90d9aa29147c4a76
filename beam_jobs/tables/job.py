"""CSV files in, a published dataset out."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from beam_jobs.dataset import progress
from beam_jobs.dataset.current import describe_source, is_current
from beam_jobs.dataset.draft import Draft
from beam_jobs.dataset.manifest import dataset_path
from beam_jobs.dataset.runner import Runner
from beam_jobs.errors import UserError
from beam_jobs.tables.discover import find_tables
from beam_jobs.tables.options import TableOptions
from beam_jobs.tables.schema import Schema


def ingest(
    input: str,
    options: TableOptions,
    name: str,
    data_dir: str | None,
    beam_flags: Sequence[str] = (),
) -> None:
    """Builds the dataset unless it is current, and prints a summary."""
    runner = Runner(beam_flags)
    draft = Draft(dataset_path(data_dir, name))
    if runner.dry_run:
        from beam_jobs.tables.pipeline import wire

        runner.run(lambda pipeline: wire(pipeline, [], options, draft.scratch), draft.scratch)
        return
    folder, found = find_tables(input)
    runner.check_reachable(folder, draft.path)
    source = describe_source(found, {"folder": folder, **dataclasses.asdict(options)})
    if is_current(draft.path, source):
        draft.sweep()
        print(f"{draft.path} is up to date.")
        return

    from beam_jobs.tables import report
    from beam_jobs.tables.sources import open_sources

    sources, options = open_sources(folder, found, options)  # Before the slow imports.

    from beam_jobs.tables.pipeline import wire
    from beam_jobs.tables.spill import load_rejects
    from beam_jobs.tables.statistics import describe

    with draft:
        wiring = functools.partial(wire, sources=sources, options=options, scratch=draft.scratch)
        with progress.bar("Reading, sorting, writing", 3 * sum(s.size for s in sources), "B"):
            results = runner.run(wiring, draft.scratch)
        (plan,), (tallies,), unusable = results["plan"], results["tallies"], results["unusable"]
        shards = [shard for written, _ in results["written"] for shard in written]
        shared = [part for _, parts in results["written"] for part in parts]
        draft.check_rejected(
            load_rejects(unusable),
            unusable=sum(part.rows for part in unusable),
            total=plan.found,
            noun="rows",
        )
        statistics = describe(tallies, plan)
        if "train" not in statistics:
            example = next(load_rejects(unusable + shared))
            raise UserError(f"No row is left to train on. For example:\n  {example}")
        schema = dataclasses.replace(plan.schema, columns=statistics["train"])
        outcome = report.Outcome(
            draft.name, plan, statistics, shards, unusable, shared, options.ignore
        )
        draft.publish(
            kind="table",
            source=source,
            shards=shards,
            rejected=load_rejects(unusable + shared),
            found=plan.found,
            details=schema.to_details(),
            info=_tfds_info(schema),
            report=report.page(outcome),
        )
    print(report.summary(outcome, draft.path))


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
