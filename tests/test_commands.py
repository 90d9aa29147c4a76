"""The commands as a user runs them, in processes of their own."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.dataset import stored
from tests.photo_models import tiny
from train.runs.folder import ModelFolder
from train.tables.task import TableTask

EXACT = {"dropout": 0, "token_share": 1, "sync_batch_norm": True, "optimizer": "sgd"}


def start(*flags, **environment):
    command = [sys.executable, "-m", "train.main", *flags]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **streams)


def wait_for_a_checkpoint(model_dir, process):
    while not list(model_dir.glob("checkpoints/step-*")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)


def weights(model_dir):
    return tiny.weights(ModelFolder(str(model_dir)))


def test_the_demo_then_the_readme_commands_are_quiet_and_need_no_network(home, tmp_path):
    def succeed(module, *arguments):
        python = (
            (sys.executable, "-X", "importtime") if module != "train.demo" else (sys.executable,)
        )
        done = stored.command(module, *arguments, python=python, cwd=tmp_path)
        assert done.returncode == 0, done.stderr[-2000:]
        assert " apache_beam" not in done.stderr
        lines = [line for line in done.stderr.splitlines() if not line.startswith("import time")]
        assert [line for line in lines if line.strip() and "%|" not in line] == []
        return done.stdout

    flags = [flag for flag in tiny.flags(home, epochs=1) if "data_dir" not in flag]
    said = succeed("train.demo", *flags)
    assert "drawings, not photos" in said and "Test: accuracy" in said
    assert shlex.split(said.splitlines()[-1])[1:4] == ["-m", "train.main", "--input=YOUR_PHOTOS"]

    model = tmp_path / "demo" / "model"
    before = stored.snapshot(model)
    assert "already trained" in succeed("train.main", f"--flagfile={model / 'flags.cfg'}")
    assert stored.snapshot(model) == before
    succeed("train.evaluate", f"--model_dir={model}")
    scores = [json.loads((x / "metrics.json").read_text()) for x in (model, model / "evaluation")]
    assert scores[1]["test"]["loss"] == pytest.approx(scores[0]["test"]["loss"], abs=1e-4)
    succeed("train.predict", f"--model_dir={model}", "--output=p.csv", "demo/drawings/tree")
    assert len(tiny.rows(tmp_path / "p.csv")) == 60
    assert "Exported" in succeed("train.export", f"--model_dir={model}", "--output=served")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train.main", "--model_dir"),
        ("train.main --model_dir=m --epoch=3", "Did you mean: epochs"),
        ("train.main --model_dir=m --batch_size=0", "batch_size"),
        ("train.main --model_dir=m --flagfile=gone.cfg", "gone.cfg"),
        ("train.main --model_dir=m --data_dir=. --dataset=gone", "no dataset 'gone'"),
        ("train.main --model_dir=m --input=t --target=y --tuned_blocks=1", "Drop --tuned_blocks"),
        ("train.main --model_dir=m --input=gone --data_dir=d", "does not exist"),
        ("train.main --model_dir=m --input=. --target=y", "lies inside --input"),
        ("train.predict --model_dir=. photo.jpg", "not a model folder"),
        ("train.export --model_dir=. --output=x --format=tflite", "litert"),
    ],
)
def test_a_mistake_gets_a_few_lines_and_no_traceback(tmp_path, command, message):
    done = stored.command(*command.split(), cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr and len(done.stderr.splitlines()) <= 4
    assert not (tmp_path / "m").exists()


def test_tables_with_different_names_get_different_datasets():
    inputs = ["a/Sales.2025.csv.gz", "a/sales.2026.csv", "a/2026/*.csv", "a/数据.csv", "a/表.csv"]
    names = [TableTask().dataset_name(input) for input in inputs]
    assert names[:3] == ["sales_2025", "sales_2026", "table_2026"]
    assert len(set(names)) == 5 and all(name.isidentifier() and name.isascii() for name in names)


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(home, tmp_path):
    unbroken = tiny.train(home, tmp_path / "unbroken", epochs=8, augment=True)
    flags = tiny.flags(home, model_dir=tmp_path / "m", epochs=8, augment=True)
    process = start(*flags)
    wait_for_a_checkpoint(tmp_path / "m", process)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert "Resuming after step" in start(*flags).communicate()[0]
    np.testing.assert_array_equal(weights(tmp_path / "m"), weights(unbroken.path))


def test_two_workers_match_one_process_and_resume_after_one_is_killed(home, tmp_path):
    settings = EXACT | {"epochs": 6, "head_boost": 3}
    alone = tiny.train(home, tmp_path / "alone", **settings)

    def cluster():
        with socket.socket() as first, socket.socket() as second:
            for own in (first, second):
                own.bind(("127.0.0.1", 0))
            workers = [f"127.0.0.1:{own.getsockname()[1]}" for own in (first, second)]
        configs = [
            {"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}}
            for index in range(2)
        ]
        flags = tiny.flags(home, model_dir=tmp_path / "m", **settings)
        return [start(*flags, TF_CONFIG=json.dumps(config)) for config in configs]

    processes = cluster()
    try:
        chief, other = processes
        wait_for_a_checkpoint(tmp_path / "m", chief)
        other.kill()
        assert "A worker" in chief.communicate(timeout=120)[0] and chief.returncode
        processes += cluster()
        processes[3].wait(timeout=240)
        assert ModelFolder(str(tmp_path / "m")).trained().finished, "It did not wait for the chief."
        said = [process.communicate(timeout=240)[0] for process in processes[2:]]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes[2:]] == [0, 0], said
    assert "Resuming after step" in said[0] and "Report" in said[0]
    assert "Epoch" not in said[1] and "Report" not in said[1]
    np.testing.assert_allclose(weights(tmp_path / "m"), weights(alone.path), atol=1e-5, rtol=0)
