import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from beam_jobs.options import TableOptions
from tests.dataset import stored
from tests.docs import ROOT, snippets
from tests.table_models import tables
from tests.tables.made import ingest

PAGES = [
    str(path.relative_to(ROOT)) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
]


def commands(page):
    """Each documented `python -m` command, as a module and its arguments."""
    for block in snippets(page, language="sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if "python -m " in line:
                yield shlex.split(line.partition("python -m ")[2], comments=True)


def test_every_documented_flag_and_flagfile_exists():
    helps = {}
    for module, *arguments in (command for page in PAGES for command in commands(page)):
        if module not in helps:
            line = [sys.executable, "-m", module, "--helpfull"]
            helps[module] = subprocess.run(line, capture_output=True, text=True, cwd=ROOT).stdout
        for name, _, value in (x[2:].partition("=") for x in arguments if x.startswith("--")):
            assert re.search(rf"--(\[no\])?{name}:", helps[module]), (module, name)
            assert name != "flagfile" or (ROOT / value).is_file()
    assert len(helps) >= 6


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", (ROOT / page).read_text())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_python_api_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(snippets("docs/python-api.md", "Your own training loop")[0], names)
    assert names["scores"]["mae"] < 0.15
    assert (tmp_path / "run" / "history.csv").exists()


def test_reading_in_batches_gives_what_tfds_load_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = tables.write(tmp_path / "houses.csv", tables.messy_rows(60))
    ingest(rows, TableOptions(target="band"), "houses", "data")
    names = {}
    exec(snippets("docs/tables.md", "Reading a large table")[0], names)
    (ours,) = names["batches"].as_numpy_iterator()
    (theirs,) = names["tfds"].load("houses", data_dir="data", split="train").batch(60)
    assert {str(x.dtype) for x in ours.values()} == {"float32", "float64", "int64", "object"}
    np.testing.assert_equal(ours, {name: values.numpy() for name, values in theirs.items()})


def test_the_table_commands_run_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    # Too many rows to cross-validate, which takes longer and is tested elsewhere.
    for name, count in {"houses.csv": 3300, "new.csv": 200, "labelled.csv": 100}.items():
        tables.write(tmp_path / name, tables.messy_rows(count, seed=count))
    for command in [*commands("docs/table-models.md"), next(commands("docs/export.md"))]:
        done = stored.command(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "data" / "houses" / "1.0.0" / "manifest.json").exists()
    assert len(tables.read(tmp_path / "P.csv")) == 200
    assert (tmp_path / "served" / "1" / "saved_model.pb").exists()
