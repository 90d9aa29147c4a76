"""Running a Beam pipeline, here or elsewhere, and getting its small results back."""

import copy
import functools
import logging
import pickle
import re
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from beam_jobs.dataset import files
from beam_jobs.errors import UserError

# Takes a `beam.Pipeline`, and returns by name the collections that the driver needs.
Wiring = Callable[[Any], Mapping[str, Any]]


class Runner:
    """Checks Beam's flags at once. Without flags, Beam is not imported until `run`.

    A local run is one process that opens no port. `transforms.ParallelMap` gives it every core,
    or `--direct_num_workers` of them.

    Attributes:
        dry_run: Whether `run` only builds and validates a Dataflow job.
    """

    def __init__(self, beam_flags: Sequence[str] = ()) -> None:
        self._flags = list(beam_flags)
        self.dry_run = bool(beam_flags) and self._options.get_all_options()["dry_run"]

    @functools.cached_property
    def _options(self) -> Any:
        from beam_jobs.dataset.options import parse_options

        options = parse_options(self._flags)
        from apache_beam.io.filesystems import FileSystems

        FileSystems.set_options(options)
        return options

    def check_reachable(self, *paths: str) -> None:
        """Fails if the workers could not see these inputs or outputs."""
        if not self._flags or self.dry_run:
            return
        from beam_jobs.dataset.options import runner_name

        for path in paths:
            if runner_name(self._options) == "dataflow" and not files.is_remote(path):
                raise UserError(f"Dataflow's workers cannot reach {path}. Use a gs:// path.")

    def run(self, wire: Wiring, scratch: str) -> dict[str, list[Any]]:
        """Runs what `wire` builds, and returns each collection it names as a list, in any order.

        A `UserError`, `OSError` or Ctrl-C on a local worker is raised here as it was.
        A dry run says that the job is valid, and returns nothing.
        """
        options = copy.deepcopy(self._options)
        import apache_beam as beam

        from beam_jobs.dataset import transforms
        from beam_jobs.dataset.options import local_threads, views

        self.check_reachable(scratch)
        local = local_threads(options) > 0
        with tempfile.TemporaryDirectory() as folder:
            if local:
                _shorten_pauses()
            else:
                from beam_jobs.dataset.staging import build_worker_wheel

                setup = options.view_as(views.SetupOptions)
                setup.extra_packages = [*(setup.extra_packages or []), build_worker_wheel(folder)]
            try:
                pipeline = beam.Pipeline(options=options)
            except ValueError as error:
                raise UserError(str(error)) from error
            paths = {}
            for name, elements in wire(pipeline).items():
                paths[name] = f"{scratch}/result-{uuid.uuid4().hex}"
                transforms.save(elements, f"Save {name}", paths[name])
            result = _wait(pipeline, local)
        if self.dry_run:
            print("Dry run: the Dataflow job is valid. Nothing was submitted or written.")
            print(f"Workers would get: {', '.join(_staged_names(result.job.proto_pipeline))}")
            return {}
        return {name: pickle.loads(files.read_bytes(path)) for name, path in paths.items()}


def _shorten_pauses() -> None:
    """Each stage ends by waiting for Beam's profiler to wake. No option sets its 200 ms period."""
    from apache_beam.runners.worker import statesampler

    create = statesampler.StateSampler.__init__
    if create.__defaults__ == (statesampler.DEFAULT_SAMPLING_PERIOD_MS,):
        create.__defaults__ = (10,)


def _wait(pipeline: Any, local: bool) -> Any:
    # This logs the traceback of an error that is raised anyway.
    logging.getLogger("apache_beam.runners.common").disabled = True
    # This tells where to watch a submitted job.
    logging.getLogger("apache_beam.runners.dataflow.internal.apiclient").setLevel(logging.INFO)
    try:
        result = pipeline.run()
        try:
            result.wait_until_finish()
        except KeyboardInterrupt:
            result.cancel()
            raise
    except Exception as error:
        if not local:
            raise UserError(f"The Beam job failed: {error}") from error
        # Beam wraps an error, and adds the step's name to its message.
        cause: BaseException | None = error
        while cause and not isinstance(cause, UserError | OSError | KeyboardInterrupt):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, UserError):
            raise UserError(re.sub(r" \[while running '.*'\]$", "", str(cause))) from error
        raise cause or error from None
    if result.state != "DONE":
        raise UserError(f"The Beam job ended as {result.state}, so nothing was published.")
    return result


def _staged_names(graph: Any) -> list[str]:
    from apache_beam.portability.api import beam_runner_api_pb2 as protos

    return sorted(
        {
            protos.ArtifactStagingToRolePayload.FromString(artifact.role_payload).staged_name
            for environment in graph.components.environments.values()
            for artifact in environment.dependencies
        }
    )
