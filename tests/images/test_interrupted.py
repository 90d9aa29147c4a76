import io
import random
import subprocess
import sys

import tensorflow_datasets as tfds
from PIL import Image

from tests.dataset.stored import OFFLINE, records
from tests.docs import ROOT
from tests.images.drawn import class_files, write


def whole_side(path):
    """Checks that the dataset is of one build throughout, and returns that build's --max_side."""
    stored = records(path)
    assert tfds.builder_from_directory(path).info.splits.total_num_examples == len(stored) == 12
    (side,) = {Image.open(io.BytesIO(record["image"])).width for record in stored}
    assert f"longer than {side} pixels" in (path / "report.html").read_text()
    return side


def test_kills_and_full_disks_leave_a_whole_dataset(tmp_path):
    source, path = write(tmp_path / "in", class_files(each=6)), tmp_path / "data/poses/1.0.0"
    line = [sys.executable, "-m", "tests.images.interrupt", source, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=ROOT, **pipes) as helper:

        def rebuild(fault, moment, side):
            print(fault, moment, side, file=helper.stdin, flush=True)
            return int(helper.stdout.readline())

        rebuild("none", 0, 30)
        operations = rebuild("none", 0, 31)
        moments = random.Random(0).sample(range(1, operations), 18)
        answers, outcomes = set(), set()
        for side, (fault, moment) in enumerate(
            zip(["kill"] * 14 + ["full"] * 4, moments, strict=True), start=32
        ):
            before = whole_side(path)
            answers.add((fault, min(1, rebuild(fault, moment, side))))
            assert whole_side(path) in (before, side)
            outcomes.add(whole_side(path) == side)
            if fault == "kill" and side % 4:  # Mostly clean up, so that late moments are reached.
                rebuild("none", 0, whole_side(path))
                assert not (path.parent / ".incomplete").exists()
        assert outcomes == {False, True}
        # A failure to clean up fails no job.
        assert answers - {("full", 1)} == {("kill", -9), ("full", 0)}
        rebuild("none", 0, 99)
    assert whole_side(path) == 99
    assert {child.name for child in path.parent.iterdir()} <= {"1.0.0", ".lock"}


def test_two_runs_at_once(tmp_path):
    source = write(tmp_path / "in", class_files(each=6))
    line = [sys.executable, OFFLINE, "beam_jobs.images", f"--input={source}"]
    runs = [
        subprocess.Popen([*line, f"--data_dir={tmp_path}/data", f"--max_side={side}"])
        for side in (40, 50)
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert whole_side(tmp_path / "data/yoga_pose/1.0.0") in (40, 50)


def test_a_decoder_that_crashes_fails_the_job(tmp_path):
    source = write(tmp_path / "in", class_files(each=6))
    script = f"""
import os
from beam_jobs.images import decode
from tests.images import drawn
decode.decode = lambda *_: os._exit(7)
drawn.ingest({str(source)!r}, {str(tmp_path / "poses/1.0.0")!r})
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == 7
    assert not (tmp_path / "poses/1.0.0").exists()


def test_a_short_write_stores_no_cut_photo(tmp_path):
    source = write(tmp_path / "in", class_files(["tree"], each=1))
    script = f"""
import resource
from beam_jobs.images import discover, shrink
resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))
photos = [(("tree", 0), photo) for photo in discover.find_photos({str(source)!r}).photos]
shrink.shrink(shrink.Batch(0, photos), {str(tmp_path)!r}, 256)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "No space is left" in result.stderr
