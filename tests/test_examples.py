import importlib.util
import runpy
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from beam_jobs.options import TableOptions
from tests.images.drawn import ingest
from tests.tables.made import ingest as ingest_table
from train import drawn

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "data"))
    return lambda name: runpy.run_path(str(EXAMPLES / name))


@pytest.fixture
def yoga_pose(tmp_path):
    photos = drawn.draw_folder(tmp_path / "photos", 5)
    ingest(str(photos), tmp_path / "data" / "yoga_pose" / "1.0.0")


def test_custom_layer(run):
    assert run("custom_layer.py")["scores"]["mae"] < 0.15


def test_linear_regression(run):
    line = run("linear_regression.py")["line"]
    assert (line.slope.numpy(), line.intercept.numpy()) == pytest.approx((3, 1), abs=0.1)


def test_step_by_batch(run):
    losses = run("step_by_batch.py")["losses"]
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) / 3
    assert Image.open("loss.png").width


def test_show_batch(run, yoga_pose):
    assert {axes.get_title() for axes in run("show_batch.py")["grid"].flat} <= set(drawn.POSES)
    assert Image.open("batch.png").width


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is not installed")
def test_pytorch_loader(run, yoga_pose):
    assert run("pytorch_loader.py")["images"].shape == (8, 3, 224, 224)


def test_sample_data_is_what_the_walkthroughs_say(run, tmp_path, capsys):
    run("sample_data.py")
    ingest(str(tmp_path / "export"), tmp_path / "data" / "yoga_pose" / "1.0.0")
    ingest_table(str(tmp_path / "sales.xlsx"), TableOptions(target="Sales"), "sales", "data")
    said = [line for line in capsys.readouterr().out.splitlines() if str(tmp_path) not in line]
    pages = "".join(path.read_text() for path in EXAMPLES.parent.glob("docs/walkthrough-*.md"))
    assert len(said) >= 8 and [line for line in said if line not in pages] == []


def test_the_notebook_runs_after_tensorflow_is_at_work(run):
    notebook = nbformat.read(EXAMPLES / "quickstart.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import tensorflow as tf; tf.ones(1) + 1"))
    nbclient.execute(notebook, timeout=600)
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "Stored 4,000 of 4,000 rows" in shown and "prediction" in shown
    assert "prices is better" in shown
