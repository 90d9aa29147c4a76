"""A machine with an NVIDIA driver is a program named nvidia-smi on the PATH."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from train.runs import imports
from train.runs.gpu_advice import unused_gpu_advice

ROOT = Path(__file__).parents[2]
WORKING = "echo '570.86.15, NVIDIA L4'"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    tf.config.list_physical_devices()  # Listed while any real GPU is still hidden.
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])  # The installed packages.
    return install


def test_each_cause_gets_its_fix(driver, tmp_path, monkeypatch):
    driver("exit 9")
    assert "nvidia-smi lists no GPU" in unused_gpu_advice()
    driver("echo '470.256.02, Tesla K80'")
    assert re.search(r"Tesla K80.*from 470\.256\.02 to 525", unused_gpu_advice())
    driver(WORKING)
    assert "pip install -c constraints.txt '.[gpu]'" in unused_gpu_advice()
    (tmp_path / "nvidia_cudnn_cu12-9.10.dist-info").mkdir()
    assert "LD_LIBRARY_PATH" in unused_gpu_advice()
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: False)
    assert "WSL 2" in unused_gpu_advice()


def test_nothing_is_said_of_a_gpu_that_works_is_hidden_or_is_absent(driver, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not unused_gpu_advice()
    driver(WORKING)
    with monkeypatch.context() as patch:
        patch.setattr(tf.config, "list_physical_devices", lambda _: ["GPU:0"])
        assert not unused_gpu_advice()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert not unused_gpu_advice()


def test_the_warning_comes_once_with_tensorflow(driver, capsys):
    driver(WORKING)
    imports._warn_of_unused_gpu.cache_clear()
    imports.import_tensorflow()
    imports.import_tensorflow()
    assert capsys.readouterr().err.count("cannot use this machine's NVIDIA L4") == 1


def test_make_demo_installs_the_locked_gpu_extra_where_there_is_a_driver(driver):
    def plan(script):
        driver(script)
        make = ["make", "--dry-run", "--always-make", "demo"]
        return subprocess.check_output(make, cwd=ROOT, text=True)

    assert "[gpu" not in plan("exit 9")
    assert "-e '.[gpu,serve]'" in plan(WORKING)
    assert "\nnvidia-cudnn-cu12==" in (ROOT / "constraints.txt").read_text()
