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

from beam_jobs.common import files
from beam_jobs.common.errors import UserError

# Takes a `beam.Pipeline`, and returns by name the collections that the driver needs.
Build = Callable[[Any], Mapping[str, Any]]
# A collection's name -> a Beam metric, and how much an element adds to it.
Counters = Mapping[str, tuple[str, Callable[[Any], int]]]

_STEP_NAME = " [while running "
# A remote worker's error arrives as the text of its traceback.
_USER_ERROR = re.compile(rf"errors\.\w+: ((?:(?!Traceback).)*?){re.escape(_STEP_NAME)}", re.DOTALL)


class Runner:
    """Checks Beam's flags at once. Without flags, Beam is not imported until `run`.

    A local run is one process that opens no port. `ParallelFlatMap` gives it every core,
    or `--direct_num_workers` of them.

    Attributes:
        dry_run: Whether `run` only builds and validates a Dataflow job.
    """

    def __init__(self, beam_flags: Sequence[str] = ()) -> None:
        self._flags = list(beam_flags)
        self.dry_run = bool(beam_flags) and self._options.get_all_options()["dry_run"]

    @functools.cached_property
    def _options(self) -> Any:
        from beam_jobs.common import bucket
        from beam_jobs.runtime.options import parse_options

        options = parse_options(self._flags)
        bucket.sign_in_with(options)
        return options

    def check_reachable(self, *paths: str) -> None:
        """Fails if the workers could not see these inputs or outputs."""
        local = [path for path in paths if not files.is_remote(path)]
        if local and self._flags and not self.dry_run:
            from beam_jobs.runtime.options import runner_name

            if runner_name(self._options) == "dataflow":
                raise UserError(f"Dataflow's workers cannot reach {local[0]}. Use a gs:// path.")

    def run(
        self, build: Build, scratch: str, counters: Counters | None = None
    ) -> dict[str, list[Any]]:
        """Runs what `build` builds, and returns each collection it names as a list, in any order.

        A `UserError`, `OSError` or Ctrl-C on a local worker is raised here as it was.
        A dry run says that the job is valid, and returns nothing.
        """
        options = copy.deepcopy(self._options)
        import apache_beam as beam

        from beam_jobs.runtime import transforms
        from beam_jobs.runtime.options import local_threads, set_local_folder, views
        from beam_jobs.runtime.staging import build_worker_wheel

        local = local_threads(options) > 0
        path = f"{scratch}/results-{uuid.uuid4().hex}"
        with tempfile.TemporaryDirectory() as folder:
            if local:  # The dataset's disk is known to be large, and /tmp may be memory.
                set_local_folder(options, folder if files.is_remote(scratch) else scratch)
            else:
                setup = options.view_as(views.SetupOptions)
                setup.extra_packages = [*(setup.extra_packages or []), build_worker_wheel(folder)]
            try:
                pipeline = beam.Pipeline(options=options)
            except ValueError as error:
                raise UserError(str(error)) from error
            named = build(pipeline)
            transforms.gather(named, path, counters or {})
            result = _wait(pipeline, local)
        if self.dry_run:
            print("Dry run: the Dataflow job is valid. Nothing was submitted or written.")
            print(f"Workers would get: {', '.join(_staged_names(result.job.proto_pipeline))}")
            return {}
        pairs = pickle.loads(files.read_bytes(path))
        return {name: [element for tag, element in pairs if tag == name] for name in named}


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
            own = _USER_ERROR.search(str(error))
            raise UserError(own[1] if own else f"The Beam job failed: {error}") from error
        # Beam wraps an error, and adds the step's name to its message.
        cause: BaseException | None = error
        while cause and not isinstance(cause, UserError | OSError | KeyboardInterrupt):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, UserError):
            raise UserError(str(cause).partition(_STEP_NAME)[0]) from error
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
