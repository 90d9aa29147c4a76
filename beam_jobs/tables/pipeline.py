"""The Beam wiring. Only file names and summaries pass between the steps, never rows."""

from collections.abc import Sequence

import apache_beam as beam

from beam_jobs.dataset.cores import cores
from beam_jobs.dataset.options import local_threads
from beam_jobs.dataset.transforms import ParallelMap
from beam_jobs.tables.options import TableOptions
from beam_jobs.tables.plan import Plan, make_plan
from beam_jobs.tables.sources import Source, group_sources
from beam_jobs.tables.spill import Spill, spill_files
from beam_jobs.tables.statistics import merge_tallies
from beam_jobs.tables.store import store_bucket
from beam_jobs.tables.survey import Survey, merge_surveys, survey_files


def wire(
    pipeline: beam.Pipeline, sources: Sequence[Source], options: TableOptions, scratch: str
) -> dict[str, beam.PCollection]:
    threads = local_threads(pipeline.options)
    size = sum(source.size for source in sources)
    groups = pipeline | "List files" >> beam.Create(list(group_sources(sources)))
    plan = (
        groups
        | "Survey" >> beam.Map(_survey, options.target, size, threads)
        | "Merge surveys" >> beam.CombineGlobally(merge_surveys)
        | "Plan" >> beam.Map(make_plan, sources, options)
    )
    the_plan = beam.pvalue.AsSingleton(plan)
    spills = groups | "Spill" >> beam.Map(_spill, the_plan, scratch, threads)
    stored = (
        plan
        | "List buckets" >> beam.FlatMap(lambda plan: range(plan.buckets))
        | "Store"
        >> ParallelMap(store_bucket, the_plan, beam.pvalue.AsList(spills), sources, scratch)
    )
    tallies = (
        stored
        | "Pick tallies" >> beam.Map(lambda bucket: bucket.tallies)
        | "Merge tallies" >> beam.CombineGlobally(merge_tallies)
    )
    return {
        "plan": plan,
        "tallies": tallies,
        "unusable": spills | "Pick rejects" >> beam.FlatMap(lambda spill: spill.rejects),
        "written": stored | "Pick files" >> beam.Map(lambda bucket: (bucket.shards, bucket.shared)),
    }


def _threads(local: int) -> int:
    # A remote worker runs several groups at once, so a few threads each fill it.
    return local or min(4, cores())


def _survey(group: list[Source], target: str, size: int, threads: int) -> Survey:
    return survey_files(group, target, size, _threads(threads))


def _spill(group: list[Source], plan: Plan, scratch: str, threads: int) -> Spill:
    return spill_files(group, plan, scratch, _threads(threads))
