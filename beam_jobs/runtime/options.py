"""Beam's flags, checked before any work is done. Importing this imports Beam."""

import argparse
import contextlib
import difflib
import io
import itertools
from collections.abc import Sequence

from apache_beam.options import pipeline_options as views
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator

from beam_jobs.common.errors import UserError, did_you_mean
from beam_jobs.common.threads import cores

LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
# DirectRunner would download Prism, so its names all lead to the runner that Beam has built in.
_LOCAL_NAMES = ("", "direct", "switchingdirect", "bundlebaseddirect", "fnapi")
_REMOTE_NAMES = ("dataflow", "portable", "prism", "flink", "spark")


class _LocalOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--local_threads", type=int, default=0, help=argparse.SUPPRESS)
        parser.add_argument("--local_folder", help=argparse.SUPPRESS)


def local_threads(options: PipelineOptions) -> int:
    """How many threads a local run uses. Zero for any other runner."""
    return options.view_as(_LocalOptions).local_threads


def has_remote_workers(options: PipelineOptions) -> bool:
    return not (local_threads(options) or options.view_as(views.TestOptions).dry_run)


def local_folder(options: PipelineOptions) -> str:
    """Where a local run keeps what it shuffles."""
    return options.view_as(_LocalOptions).local_folder


def set_local_folder(options: PipelineOptions, folder: str) -> None:
    options.view_as(_LocalOptions).local_folder = folder


def runner_name(options: PipelineOptions) -> str:
    name = options.view_as(views.StandardOptions).runner or ""
    return name.rpartition(".")[2].lower().removesuffix("runner")


def parse_options(flags: Sequence[str]) -> PipelineOptions:
    options = _checked(flags) if flags else PipelineOptions([], save_main_session=False)
    name = runner_name(options)
    if name in _LOCAL_NAMES:
        # Beam's own local workers listen on every interface, can hang, and have lost records.
        asked = any(flag.startswith("--direct_num_workers") for flag in flags)
        threads = options.view_as(views.DirectOptions).direct_num_workers if asked else 0
        options.view_as(_LocalOptions).local_threads = threads if threads > 0 else cores()
        options.view_as(views.StandardOptions).runner = LOCAL_RUNNER
        options.view_as(views.DirectOptions).direct_num_workers = 1
        options.view_as(views.DirectOptions).direct_running_mode = "in_memory"
        options.view_as(views.TypeOptions).pipeline_type_check = False  # A fifth of a small job.
    elif name not in _REMOTE_NAMES:
        known = [f"{name.title()}Runner" for name in ("direct", *_REMOTE_NAMES)]
        given = options.view_as(views.StandardOptions).runner
        raise UserError(f"--runner={given} is not supported. Choose from {', '.join(known)}.")
    elif name == "dataflow":
        _check_dataflow(options.view_as(views.GoogleCloudOptions))
    test = options.view_as(views.TestOptions)
    test.dry_run = str(test.dry_run).lower() not in ("false", "0", "no")  # Beam keeps the text.
    if test.dry_run and name != "dataflow":
        raise UserError("--dry_run needs --runner=DataflowRunner.")
    return options


def _checked(flags: Sequence[str]) -> PipelineOptions:
    """Beam would ignore a flag that it does not know, and exit on a bad value."""
    from absl.flags import FLAGS

    known = {f"--{name}" for name in PipelineOptions([]).get_all_options()}
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            options = PipelineOptions(list(flags), save_main_session=False)
            given = options.get_all_options(retain_unknown_options=True).keys()
        except SystemExit:
            raise UserError(said.getvalue().rpartition("error: ")[2].strip()) from None
    # A job server has options of its own, such as Flink's --parallelism, which Python cannot list.
    has_server = runner_name(options) in ("portable", "flink", "spark")
    own = [f"--{name}" for name in FLAGS]
    for flag in (f"--{name}" for name in given if f"--{name}" not in known):
        if not has_server or difflib.get_close_matches(flag, own, cutoff=0.8):
            advice = did_you_mean(flag, [*known, *own])
            raise UserError(f"Neither this job nor Beam knows {flag}.{advice}")
    for before, word in itertools.pairwise(["=", *flags]):
        if not word.startswith("--") and ("=" in before or not before.startswith("--")):
            raise UserError(f"Unexpected argument {word!r}. Quote a path with spaces or stars.")
    return options


def _check_dataflow(cloud: views.GoogleCloudOptions) -> None:
    # Left to itself, Beam would ask gcloud for these, or create a bucket.
    missing = [flag for flag in ("project", "region", "temp_location") if not getattr(cloud, flag)]
    if missing:
        raise UserError(f"Dataflow needs {' and '.join(f'--{flag}' for flag in missing)}.")
    if errors := PipelineOptionsValidator(cloud, None).validate_gcs_path(cloud, "temp_location"):
        raise UserError(errors[0])
    if cloud.update:
        raise UserError("--update is for streaming jobs, and this is a batch job.")
