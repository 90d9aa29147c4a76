"""Beam's flags, checked before any work is done. Importing this imports Beam."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from apache_beam.options import pipeline_options as views
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator

from beam_jobs.dataset.cores import cores
from beam_jobs.errors import UserError, did_you_mean

LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
# DirectRunner would download Prism, so its names all lead to the runner that Beam has built in.
_LOCAL_NAMES = ("", "direct", "switchingdirect", "bundlebaseddirect", "fnapi")
_REMOTE_NAMES = ("dataflow", "portable", "prism", "flink", "spark")


class _Parser(views._BeamArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)


class _LocalOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--local_threads", type=int, default=0, help=argparse.SUPPRESS)


def local_threads(options: PipelineOptions) -> int:
    """How many threads a local run uses. Zero for any other runner."""
    return options.view_as(_LocalOptions).local_threads


def runner_name(options: PipelineOptions) -> str:
    name = options.view_as(views.StandardOptions).runner or ""
    return name.rpartition(".")[2].lower().removesuffix("runner")


def parse_options(flags: Sequence[str]) -> PipelineOptions:
    given = _check_flags(flags) if flags else None
    options = PipelineOptions(list(flags), save_main_session=False)
    name = runner_name(options)
    if name in _LOCAL_NAMES:
        # Beam's own local workers listen on every interface, can hang, and have lost records.
        threads = given.direct_num_workers if given else 0
        options.view_as(_LocalOptions).local_threads = threads if threads > 0 else cores()
        options.view_as(views.StandardOptions).runner = LOCAL_RUNNER
        options.view_as(views.DirectOptions).direct_num_workers = 1
        options.view_as(views.DirectOptions).direct_running_mode = "in_memory"
    elif name not in _REMOTE_NAMES:
        known = [f"{name.title()}Runner" for name in ("direct", *_REMOTE_NAMES)]
        asked = options.view_as(views.StandardOptions).runner
        raise UserError(f"--runner={asked} is not supported. Choose from {', '.join(known)}.")
    elif name == "dataflow":
        _check_dataflow(options.view_as(views.GoogleCloudOptions))
    test = options.view_as(views.TestOptions)
    test.dry_run = str(test.dry_run).lower() not in ("false", "0", "no")  # Beam keeps the text.
    if test.dry_run and name != "dataflow":
        raise UserError("--dry_run needs --runner=DataflowRunner.")
    return options


def _check_flags(flags: Sequence[str]) -> argparse.Namespace:
    from absl.flags import FLAGS

    parser = _Parser(allow_abbrev=False, add_help=False)
    for view in {str(view): view for view in PipelineOptions.__subclasses__()}.values():
        view._add_argparse_args(parser)
    parser.set_defaults(direct_num_workers=0)
    given, unknown = parser.parse_known_args(flags)
    if unknown and unknown[0].startswith("-"):
        flag = unknown[0].partition("=")[0]
        known = [*parser._option_string_actions, *(f"--{name}" for name in FLAGS)]
        raise UserError(f"Neither this job nor Beam knows {flag}.{did_you_mean(flag, known)}")
    if unknown:
        raise UserError(f"Unexpected argument {unknown[0]!r}. Quote a path with spaces or stars.")
    return given


def _check_dataflow(cloud: views.GoogleCloudOptions) -> None:
    # Left to itself, Beam would ask gcloud for these, or create a bucket.
    missing = [flag for flag in ("project", "region", "temp_location") if not getattr(cloud, flag)]
    if missing:
        raise UserError(f"Dataflow needs {' and '.join(f'--{flag}' for flag in missing)}.")
    if errors := PipelineOptionsValidator(cloud, None).validate_gcs_path(cloud, "temp_location"):
        raise UserError(errors[0])
    if cloud.update:
        raise UserError("--update is for streaming jobs, and this is a batch job.")
