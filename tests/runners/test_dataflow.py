import importlib.util
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.dataset.stored import command

ROOT = Path(__file__).parents[2]
DATAFLOW = [
    *("--runner=DataflowRunner", "--no_auth", "--project=some-project", "--region=us-central1"),
    "--temp_location=gs://some-bucket/tmp",
]
pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("apitools"), reason="the gcp extra is not installed"
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # Other tests write bytecode meanwhile, through files that are gone an instant later.
    no_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "beam_jobs", folder / "source/beam_jobs", ignore=no_bytecode)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"]
    subprocess.run(build, cwd=folder / "source", check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("source/dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_dry_run_from_a_checkout(job, tmp_path):
    flags = [f"--input={tmp_path}/in", f"--data_dir={tmp_path}/data", "--dry_run=true"]
    result = command(*job, *flags, *DATAFLOW)
    assert (result.returncode, result.stderr) == (0, "")
    assert "the Dataflow job is valid" in result.stdout
    assert not (tmp_path / "data").exists()


def test_dry_run_from_an_installed_wheel(job, tmp_path, installed, only):
    flags = ["--input=gs://some-bucket/in", "--data_dir=gs://some-bucket/data", "--dry_run=true"]
    python = (sys.executable, "-S")
    result = command(*job, *flags, *DATAFLOW, python=python, env=only(installed), cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "yoga_pose_worker" in result.stdout


def test_local_paths_are_refused(job, tmp_path):
    result = command(*job, f"--input={tmp_path}/in", f"--data_dir={tmp_path}/data", *DATAFLOW)
    assert result.returncode == 1
    assert "workers cannot reach" in result.stderr
