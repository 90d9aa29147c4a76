"""Time and peak memory of a command, with all its child processes."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import Any

import psutil

SECONDS_BETWEEN_LOOKS = 0.1


@dataclasses.dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    said: dict[str, Any]  # Its last line of output, if that is JSON.


def measure(arguments: Sequence[object], python: str = sys.executable) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen([python, *map(str, arguments)], stdout=output, stderr=errors)
        done, sums = threading.Event(), [0]

        def watch() -> None:
            while not done.wait(SECONDS_BETWEEN_LOOKS):
                with contextlib.suppress(psutil.Error):
                    root = psutil.Process(process.pid)
                    sums.append(sum(p.memory_info().rss for p in (root, *root.children(True))))

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        done.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode and "--help" not in arguments:
            errors.seek(0)
            sys.exit(f"{process.args} failed:\n{errors.read()[-2000:]}")
        output.seek(0)
        last = output.read().strip().rpartition("\n")[2]
    # The kernel's own peak catches what the looks miss. macOS gives it in bytes, Linux in KiB.
    peak = max(*sums, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Measured(seconds, peak / 1e6, json.loads(last) if last.startswith("{") else {})


def run_module(name: str, /, *arguments: object, **flags: object) -> Measured:
    return measure(
        ["-m", name, *(f"--{flag}={value}" for flag, value in flags.items()), *arguments]
    )
