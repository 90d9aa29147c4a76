"""Ingests in a process of its own, so that TensorFlow can load in the meantime."""

import contextlib
import dataclasses
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from beam_jobs.common import command
from beam_jobs.common.errors import OtherRecords, UserError
from beam_jobs.dataset.manifest import dataset_path
from train.runs.task import Task


@dataclasses.dataclass(frozen=True)
class Request:
    task: Task
    input: str
    options: Any
    data_dir: str
    name: str | None  # If None, a name is picked under which no other data is replaced.
    threads: int = 0  # 0 takes every core.
    only: str = ""  # If given, the fingerprint that the records must have to be published.


def ingest(request: Request, meanwhile: Callable[[], object]) -> str:
    """Builds the dataset unless it is current, prints its summary, and returns its name."""
    program = [sys.executable, "-P", "-c", f"import {__name__} as own; own.answer()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(program, env=environment, **pipes) as process:
        try:
            assert process.stdin and process.stdout
            pickle.dump(request, process.stdin)  # Arguments would show a password to `ps`.
            process.stdin.close()
            meanwhile()
            reply = process.stdout.read()
            process.wait()
        finally:
            process.terminate()
    if process.returncode < 0:
        raise UserError(f"Signal {-process.returncode} ended the ingest. Is memory short?")
    if process.returncode:
        raise UserError("The ingest failed, for the reason above.")
    said, name, error = pickle.loads(reply)
    print(said, end="", flush=True)
    if error:
        raise error
    return name


def answer() -> None:
    """The other process: takes a Request, and gives what was said, the name and any error."""
    request, reply = pickle.load(sys.stdin.buffer), sys.stdout.buffer

    def main(_: list[str]) -> None:
        from beam_jobs import ingest as protocol

        name, error = request.name, None
        with contextlib.redirect_stdout(io.StringIO()) as said:
            try:
                job = request.task.ingest_job(request.input, request.options)
                wanted = request.task.dataset_name(request.input)
                name = name or protocol.free_name(job, request.data_dir, wanted)
                beam_flags = [f"--direct_num_workers={request.threads}"] if request.threads else []
                path = dataset_path(request.data_dir, name)
                protocol.ingest(job, path, beam_flags, only=request.only)
            except (UserError, OSError) as cause:
                error = (OtherRecords if isinstance(cause, OtherRecords) else UserError)(str(cause))
        pickle.dump((said.getvalue(), name, error), reply)

    command.run_job(main)
