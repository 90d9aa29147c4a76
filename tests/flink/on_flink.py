"""Both jobs on Flink, with two Python workers. `make test-flink` runs it, as it needs Java."""

import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

from beam_jobs.dataset.manifest import read_manifest
from benchmarks import data
from tests.dataset.stored import command
from tests.images.drawn import COPIES, class_files, scene, write
from tests.runners import workers

JARS = Path(__file__).parents[2] / "build" / "flink"
# Beam keeps a dead worker's connection until it has lain unused, so a retry must wait that out.
CONFIG = """
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 6
restart-strategy.fixed-delay.delay: 10 s
jobmanager.execution.failover-strategy: full
taskmanager.memory.managed.size: 1g
"""


@pytest.fixture(scope="module")
def flink(tmp_path_factory):
    """Beam's flags for a job server with an embedded cluster."""
    # Beam's Java servers listen on every interface, whatever they are told.
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run it with `make test-flink`."
    folder = tmp_path_factory.mktemp("flink")
    (folder / "config.yaml").write_text(CONFIG)
    line = [
        *("java", "-Xmx4g", "-cp", f"{JARS}/*"),
        "org.apache.beam.runners.flink.FlinkJobServerDriver",
        *("--job-host=127.0.0.1", "--job-port=0", "--artifact-port=0", "--expansion-port=-1"),
        *(f"--artifacts-dir={folder}", f"--flink-conf-dir={folder}"),
    ]
    # Otherwise its Google library would look for credentials at a metadata address.
    environment = os.environ | {"NO_GCE_CHECK": "true"}
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(line, env=environment, stdout=output, stderr=subprocess.STDOUT)

    try:
        while not (port := re.search(r"JobService started on \S+:(\d+)", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield [
            *("--runner=PortableRunner", f"--job_endpoint=127.0.0.1:{port[1]}"),
            *("--parallelism=2", "--sdk_worker_parallelism=2", "--environment_cache_millis=5000"),
        ]
    finally:
        server.kill()


def photos(folder):
    copies = {f"tree/{name}.jpg": copy(scene((0, 1, 0))) for name, copy in COPIES.items()}
    write(folder, class_files("abc", each=150) | copies | {"a/empty.jpg": b""})
    return ["beam_jobs.images"], ".jpg"


def table(folder):
    """One file that is large enough to be divided among the workers."""
    data.table(folder.parent / "shards", 1_300_000)
    parts = [path.read_bytes() for path in sorted(folder.parent.glob("shards/*"))]
    rows = [parts[0], *(part.partition(b"\n")[2] for part in parts[1:]), b"1,2\n"]
    write(folder, {"rows.csv": b"".join(rows)})
    return ["beam_jobs.tables", "--target=y"], "rows.csv"


@pytest.mark.parametrize("make", [photos, table])
@pytest.mark.parametrize("killed", [False, True])
def test_flink_gives_the_fingerprint_of_a_local_run(flink, tmp_path, make, killed):
    job, read = make(tmp_path / "in")
    job += ["--input=in", "--name=things"]
    if killed and make is photos:  # A rebuild also joins in the earlier splits.
        for name in ("far", "near"):
            command(*job, f"--data_dir={name}", "--max_side=50", cwd=tmp_path)
    site = tmp_path / "site"
    workers.furnish(site)
    for word in (read, "shard-") if killed else ():
        (site / f"kill-{word}").touch()
    with workers.pool(site) as pool:
        far = command(*job, "--data_dir=far", *flink, *pool, cwd=tmp_path)
    assert far.returncode == 0, far.stderr[-3000:]
    assert len(list(site.glob("worked-*"))) >= 2 + 2 * killed
    assert not list(site.glob("kill-*"))
    near = command(*job, "--data_dir=near", cwd=tmp_path)
    assert far.stdout.replace("/far/", "/near/") == near.stdout
    paths = [tmp_path / name / "things/1.0.0" for name in ("far", "near")]
    assert len({read_manifest(path).fingerprint for path in paths}) == 1
    assert len({(path / "rejected.csv").read_bytes() for path in paths}) == 1
    assert not (tmp_path / "far/things/.incomplete").exists()
