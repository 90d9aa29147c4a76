import contextlib
import importlib.metadata
import os
import shlex
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from beam_jobs.dataset.manifest import read_manifest
from tests.dataset.stored import command
from tests.runners import workers


@pytest.fixture(scope="module")
def port():
    line = [sys.executable, Path(__file__).with_name("job_server.py")]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline())


@pytest.fixture
def site(tmp_path):
    return workers.furnish(tmp_path / "site")


def run_portable(job, tmp_path, port, site, only, input="in", **options):
    worker = (
        f"cd {shlex.quote(str(site))} && touch started && "
        f"PYTHONPATH={shlex.quote(only(site)['PYTHONPATH'])} {shlex.quote(sys.executable)} -S "
        "-m apache_beam.runners.worker.sdk_worker_main"
    )
    flags = [
        *(f"--input={input}", "--data_dir=far", "--runner=PortableRunner"),
        f"--job_endpoint=localhost:{port}",
        "--environment_type=beam:env:harness_subprocess_python:v1",
        f"--environment_config={worker}",
    ]
    return command(*job, *flags, cwd=tmp_path, **options)


def test_a_separate_worker_gives_the_same_records(job, tmp_path, port, site, only):
    result = run_portable(job, tmp_path, port, site, only)
    assert result.returncode == 0, result.stderr
    assert (site / "started").exists()
    assert command(*job, "--input=in", "--data_dir=near", cwd=tmp_path).returncode == 0
    far, near = (read_manifest(tmp_path / name / "things/1.0.0") for name in ("far", "near"))
    assert far.fingerprint == near.fingerprint


def test_workers_get_a_querys_rows_without_the_drivers_disk(tmp_path, port, site, only):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as link, link:
        link.execute("CREATE TABLE t (x, y)")
        link.executemany("INSERT INTO t VALUES (?, ?)", [(n % 7, n / 3) for n in range(50)])
    (private := tmp_path / "in/private").mkdir(parents=True)
    (site / "kill-private").touch()
    job = ["beam_jobs.tables", "--name=things", "--target=y", "--query=SELECT * FROM t"]
    environment = os.environ | {"TMPDIR": str(private)}
    result = run_portable(job, tmp_path, port, site, only, "sqlite:///shop.db", env=environment)
    assert "Stored 50 of 50 rows" in result.stdout, result.stderr


def test_worker_wheel_asks_for_this_pillow_and_no_tensorflow(site):
    (wheel,) = importlib.metadata.distributions(path=[str(site)])
    assert f"pillow=={importlib.metadata.version('pillow')}" in wheel.requires
    assert not any("tensorflow" in requirement for requirement in wheel.requires)
