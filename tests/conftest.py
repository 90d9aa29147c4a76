import gc
import os
import sys

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The tests run on logical CPU devices, so that they hold on a machine with any number of GPUs.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For the manual's examples, which import it themselves.
if "PYTEST_XDIST_WORKER" in os.environ:  # Each core has a worker, so more threads would only spin.
    os.environ.update(
        OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1"
    )

pytest_plugins = ["tests.models"]


def pytest_collection_finish(session):
    # TensorFlow fixes its devices on first use, and some tests need four.
    if "tensorflow" in sys.modules:
        from train.engine import create_strategy

        create_strategy(4)
    gc.freeze()  # As the commands do. Otherwise every collection walks all of TensorFlow.


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["YOGA_POSE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def bucket(monkeypatch):
    """An empty gs:// bucket on loopback, for this process and those that it starts."""
    from tests.buckets.emulator import Bucket

    emulated = Bucket()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulated.endpoint)
    yield emulated
    emulated.close()
