"""How the time of training, and of scoring with its report, grows with a table's columns.

python -m benchmarks.wide [--columns=200,2000] [--rows=3200] [--epochs=2]
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from absl import flags

from beam_jobs.common import command
from benchmarks.measure import run_module

_COLUMNS = flags.DEFINE_list("columns", ["200", "2000"], "The widths to try.")
_ROWS = flags.DEFINE_integer("rows", 3200, "The rows of each table.")
_EPOCHS = flags.DEFINE_integer("epochs", 2, "As for train.main.")


def write(path: Path, columns: int, rows: int) -> None:
    random = np.random.default_rng(0)
    cells = random.normal(size=(columns, rows)).astype(np.float32)
    named = {f"x{place}": values for place, values in enumerate(cells)}
    pyarrow.parquet.write_table(pa.table(named | {"y": random.normal(cells[:3].sum(0))}), path)


def main(_: list[str]) -> None:
    print("| Columns | Ingest, train and report | Evaluate and report |\n|---|---|---|")
    for columns in map(int, _COLUMNS.value):
        with tempfile.TemporaryDirectory() as work:
            write(path := Path(work, "rows.parquet"), columns, _ROWS.value)
            model, given = f"{work}/model", {"input": path, "target": "y", "epochs": _EPOCHS.value}
            trained = run_module("train.main", model_dir=model, data_dir=f"{work}/data", **given)
            scored = run_module("train.evaluate", model_dir=model, output=f"{work}/scores")
            print(f"| {columns:,} | {trained.seconds:.1f} s | {scored.seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    command.run(main)
