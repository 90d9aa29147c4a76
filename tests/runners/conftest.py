import os
import sysconfig

import pytest

from tests.images.drawn import class_files, write


@pytest.fixture(params=["images", "tables"])
def job(request, tmp_path):
    """A job's module and flags, with a small input at tmp_path/in."""
    if request.param == "images":
        write(tmp_path / "in", class_files(each=40))
        return ["beam_jobs.images", "--name=things"]
    for shard in range(2):
        rows = "".join(f"{at},{'abc'[at % 3]},{at * shard % 17 / 4}\n" for at in range(200))
        write(tmp_path / "in", {f"{shard}.csv": f"x,kind,y\n{rows}".encode()})
    return ["beam_jobs.tables", "--name=things", "--target=y"]


@pytest.fixture(scope="session")
def only():
    """An environment for `python -S`, which skips the hook that finds an editable checkout."""

    def environment(installed):
        folders = [str(installed), sysconfig.get_path("purelib")]
        return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}

    return environment
