"""How the cost of ingest grows with ten times the input: on a disk, a bucket and a remote runner.

python -m benchmarks.growth [--photos=300] [--rows=1000000]

The bucket is the tests' emulator, and the remote runner their portable job service. Both are on
loopback. These are counts, so other work on the machine does not disturb them.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from absl import flags

from beam_jobs.common import command
from benchmarks.measure import measure
from tests.buckets.emulator import Bucket

_PHOTOS = flags.DEFINE_integer("photos", 300, "The smaller number of photos.")
_ROWS = flags.DEFINE_integer("rows", 1_000_000, "The smaller number of rows.")

# Runs a job, and prints how often it opened a file below a folder, and its own peak memory. That
# needs Linux: getrusage would start from the peak of this process, which holds the bucket.
_COUNTING = """
import atexit, json, re, runpy, sys
folder, opens = sys.argv.pop(1), []
sys.addaudithook(lambda event, at: event == "open" and folder in str(at[0]) and opens.append(0))
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
atexit.register(lambda: print(json.dumps({"opens": len(opens), "megabytes": peak()})))
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
"""


def costs(job: list[str], folder: Path, work: Path, port: int) -> dict[str, float]:
    def run(input: object, data_dir: object, *more: str) -> dict[str, float]:
        places = f"--input={input}", f"--data_dir={data_dir}", "--name=made"
        return measure(["-c", _COUNTING, work, *job, *places, *more]).said

    local = run(folder, work / "local")
    bucket = Bucket()
    os.environ["STORAGE_EMULATOR_HOST"] = bucket.endpoint
    run(bucket.put_folder("in", folder), f"{bucket.url}/data")
    bucket.close()
    remote = run(
        folder,
        work / "remote",
        *("--runner=PortableRunner", f"--job_endpoint=localhost:{port}"),
        "--environment_type=beam:env:harness_subprocess_python:v1",
        f"--environment_config={sys.executable} -m apache_beam.runners.worker.sdk_worker_main",
    )
    return {
        "Input, MB": sum(path.stat().st_size for path in folder.rglob("*.*")) / 1e6,
        "Disk: files opened": local["opens"],
        "Disk: memory, MB": local["megabytes"],
        "Bucket: requests": bucket.counts["requests"],
        "Bucket: MB read": bucket.counts["read"] / 1e6,
        "Bucket: MB written": bucket.counts["written"] / 1e6,
        "Remote: files that the driver opened": remote["opens"],
        "Remote: the driver's memory, MB": remote["megabytes"],
    }


def main(_: list[str]) -> None:
    jobs = {
        "photos": (["beam_jobs.images"], _PHOTOS.value),
        "table": (["beam_jobs.tables", "--target=y"], _ROWS.value),
    }
    line = [sys.executable, "-m", "tests.runners.job_server"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        port = int(server.stdout.readline())
        for kind, (job, count) in jobs.items():
            sizes = []
            for size in (count, 10 * count) if count else ():
                with tempfile.TemporaryDirectory() as work:
                    measure(["-m", "benchmarks.data", kind, folder := Path(work, "in"), size])
                    sizes.append(costs(job, folder, Path(work), port))
            print(f"\n| {kind} | {count:,} | {10 * count:,} | Growth |\n|---|---|---|---|")
            for name in sizes[0] if sizes else ():
                small, large = (own[name] for own in sizes)
                print(f"| {name} | {small:,.1f} | {large:,.1f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    command.run(main)
