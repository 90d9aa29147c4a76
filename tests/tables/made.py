"""Small tables, and the job run on them."""

import collections
import csv
import dataclasses
import datetime
import io
import random
from pathlib import Path

from beam_jobs.dataset.manifest import dataset_path, read_manifest
from beam_jobs.ingest import ingest as run_job
from beam_jobs.options import TableOptions
from beam_jobs.tables.job import TableJob
from tests.dataset.stored import examples


def as_csv(rows, **format):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | format).writerows(rows)
    return text.getvalue()


def houses(count=120, seed=0):
    """A header and rows, all text."""
    draw = random.Random(seed)
    return [["area", "rooms", "town", "price"]] + [
        [
            "" if index % 17 == 5 else f"{draw.uniform(20, 3000):.2f}",
            str(draw.randint(1, 9)),
            draw.choice(["Évora", "Bath, Avon", 'The "Hill"', "two\nlines", ""]),
            f"{draw.uniform(-50, 9000):.1f}",
        ]
        for index in range(count)
    ]


def orders(count=60):
    """A header and rows, with a Python value of each type that formats and databases keep."""
    draw = random.Random(0)
    start = datetime.datetime(2024, 1, 1)
    return [["day", "at", "town", "code", "paid", "items", "weight", "cents", "price"]] + [
        [
            start.date() + datetime.timedelta(days=draw.randrange(9)),
            None if index == 3 else start + datetime.timedelta(minutes=draw.randrange(9999)),
            draw.choice(["Évora", "Bath, Avon", "two\nlines", None]),
            f"{draw.randrange(5):03}",
            draw.random() < 0.5,
            None if index == 5 else draw.randrange(9),
            None if index == 7 else round(draw.uniform(0, 9), 3),
            draw.randrange(2**40),
            round(draw.uniform(-50, 9000), 2),
        ]
        for index in range(count)
    ]


@dataclasses.dataclass
class Built:
    path: Path

    def __post_init__(self):
        self.manifest = read_manifest(self.path)
        self.schema = self.manifest.schema
        self.columns = {column.name: column for column in self.schema.columns}
        self.splits = {
            split: [row for name in shards for row in examples((self.path / name).read_bytes())]
            for split, shards in self.manifest.shards.items()
        }
        self.rows = [row for rows in self.splits.values() for row in rows]
        with (self.path / "rejected.csv").open(newline="") as file:
            self.rejected = list(csv.reader(file))[1:]


def ingest(input, options, name, data_dir, beam_flags=()):
    run_job(TableJob(str(input), options), dataset_path(data_dir, name), beam_flags)


def build(folder, files, target="price", beam_flags=(), **options):
    """`files` is one file's rows, text or bytes, or several by name."""
    for name, content in (files if isinstance(files, dict) else {"table.csv": files}).items():
        content = as_csv(content) if isinstance(content, list) else content
        path = folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    data_dir = str(folder / "data")
    ingest(str(folder / "in"), TableOptions(target, **options), "made", data_dir, beam_flags)
    return Built(Path(dataset_path(data_dir, "made")))


def contents(rows):
    return collections.Counter(repr(sorted(row.items())) for row in rows)


def by_split(built):
    return {split: contents(rows) for split, rows in built.splits.items()}
