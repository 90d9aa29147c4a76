"""Made-up tables, ingested and trained through the real code."""

import csv
import json
from pathlib import Path

import numpy as np

from beam_jobs.options import TableOptions
from tests.tables.made import ingest
from train.model import Model
from train.runs import datasets
from train.runs.folder import ModelFolder
from train.runs.run import run
from train.runs.settings import RunOptions
from train.tables.settings import TableSettings
from train.tables.task import TableTask

SIZE, TOWN, WHEN = "Size (m²)", "town/city", "when"
EFFECTS = {"Zürich": 2.0, "[UNK]": -2.0, "=cmd()": 0.0, 'a,"b"': 1.0, "": -1.0}
SMALL = {"hidden": "32", "members": 4, "epochs": 8, "learning_rate": 0.02, "cross_validate": False}


def messy_rows(count, seed=0):
    """Odd names, gaps, outliers, large whole numbers, and columns with nothing to learn from."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        size, town = random.normal(), random.choice(list(EFFECTS)).item()
        seconds = int(random.integers(60))
        value = 3 * abs(size) + EFFECTS[town] + seconds / 20 + random.normal(0, 0.1)
        yield {
            SIZE: f"{size:.3f}",
            TOWN: town,
            WHEN: str(1_700_000_000_000 + seconds),
            "class_name": str(1e30 if random.random() < 0.01 else round(random.normal(), 2)),
            "config": str(random.choice(["", 2**40, 2**40 + 1])),
            "core": "7",
            "error": "",
            "price": f"{1000 * value + 50_000:.1f}",
            "band": "-low" if value < 2.5 else "mid" if value < 5 else "<b>high</b>",
        }


def write(path, rows, **options):
    rows = list(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], **options)
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def read(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def ingested(place, rows, target, **options):
    ingest(
        write(place / "rows.csv", rows), TableOptions(target=target, **options), "made", str(place)
    )
    return datasets.open_dataset(str(place), "made")


def trained(dataset, place, replicas=1, **settings):
    folder = ModelFolder(str(place))
    run(TableTask(), dataset, TableSettings(**SMALL | settings), folder, RunOptions(replicas))
    return folder


def predict(folder, inputs, output, **flags):
    Model(folder).write_predictions(inputs, output, **flags)


def scores(folder, split="test"):
    return json.loads((folder.path / "metrics.json").read_text())[split]
