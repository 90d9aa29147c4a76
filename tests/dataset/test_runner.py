import errno
import threading

import apache_beam as beam
import psutil
import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.runtime.runner import Runner
from beam_jobs.runtime.transforms import ParallelFlatMap

MEETING = threading.Barrier(3, timeout=60)


def meet(number):
    MEETING.wait()
    yield number, listening()


def listening():
    return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}


def fail(_, kind):
    raise {
        "user": UserError("Fix this."),
        "disk": OSError(errno.ENOSPC, "Full"),
        "keyboard": KeyboardInterrupt(),
    }[kind]


def mapping(*call):
    return lambda pipeline: pipeline | beam.Create(range(30)) | ParallelFlatMap(*call, tags=["out"])


def test_local_workers_are_threads_that_open_no_port(tmp_path):
    flags = ["--runner=DirectRunner", "--direct_running_mode=multi_processing"]
    results = Runner([*flags, "--direct_num_workers=3"]).run(mapping(meet), str(tmp_path))
    assert sorted(results["out"]) == [(number, listening()) for number in range(30)]


def test_errors_come_back_as_they_were(tmp_path, caplog):
    with pytest.raises(UserError, match=r"^Fix this\.$"):
        Runner().run(mapping(fail, "user"), str(tmp_path))
    with pytest.raises(OSError, match=r"^\[Errno 28\] Full$"):
        Runner().run(mapping(fail, "disk"), str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        Runner().run(mapping(fail, "keyboard"), str(tmp_path))
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--runer=x"], "knows --runer. Did you mean '--runner'"),
        (["stray"], "Unexpected argument 'stray'"),
        (["--direct_num_workers=many"], "invalid int"),
        (["--runner=DaskRunner"], "not supported"),
        (["--dry_run=true"], "needs --runner=DataflowRunner"),
        (["--runner=DataflowRunner", "--project=some"], "needs --region and --temp_location"),
        # Beam would answer this one by looking for credentials, to make a bucket of its own.
        (
            ["--runner=DataflowRunner", "--project=some", "--region=r", "--temp_location=gs://b/t"],
            "Invalid GCS bucket",
        ),
    ],
)
def test_flag_mistakes(flags, message):
    with pytest.raises(UserError, match=message):
        Runner(flags)
