"""Python workers in processes of their own, as a cluster has them.

Run as a script, it is a worker pool on loopback that prints its address and ends with its input.
"""

import contextlib
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

# Each worker leaves its process id. A file `kill-WORD` makes the first worker die that opens a
# path with that word in it.
HOOK = """
import os, pathlib, signal, sys
home = pathlib.Path(__file__).parent

def watch(event, arguments):
    if event == "open" and isinstance(arguments[0], (str, pathlib.Path)):
        path = str(arguments[0])
        if "/.incomplete/" in path or "/in/" in path:
            (home / f"worked-{os.getpid()}").touch()
            for order in home.glob("kill-*"):
                if order.name.removeprefix("kill-") in path:
                    order.unlink(missing_ok=True)
                    os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
"""
LACKING = ("tensorflow", "tensorflow_datasets", "keras", "filelock", "matplotlib", "pandas")


def furnish(folder):
    """What a worker has: the staged wheel, and none of the driver's heavy libraries."""
    from beam_jobs.runtime.staging import build_worker_wheel

    folder.mkdir()
    with zipfile.ZipFile(build_worker_wheel(str(folder))) as wheel:
        wheel.extractall(folder)
    for name in LACKING:
        (folder / f"{name}.py").write_text("raise ImportError('Not on workers.')")
    (folder / "sitecustomize.py").write_text(HOOK)
    return folder


@contextlib.contextmanager
def pool(folder):
    """Gives Beam's flags for workers that start in a furnished folder."""
    environment = os.environ | {
        "PYTHONPATH": str(folder),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    line = [sys.executable, Path(__file__)]
    with subprocess.Popen(line, cwd=folder, env=environment, **pipes) as process:
        address = process.stdout.readline().strip()
        yield ["--environment_type=EXTERNAL", f"--environment_config={address}"]


if __name__ == "__main__":
    from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

    address, server = BeamFnExternalWorkerPoolServicer.start(use_process=True, host="127.0.0.1")
    print(address, flush=True)
    sys.stdin.read()
    server.stop(0)
