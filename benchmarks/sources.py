"""Times the ingest of one made-up table from CSV, Parquet and PostgreSQL. Run nothing else.

python -m benchmarks.sources [--rows=2000000,6000000]
"""

import contextlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow.dataset
import pyarrow.parquet
from absl import flags
from adbc_driver_postgresql import dbapi

from beam_jobs.common import command
from benchmarks import postgres
from benchmarks.measure import Measured, measure

_ROWS = flags.DEFINE_list("rows", ["2000000"], "Sizes. Two of them show whether memory is flat.")


def _copy(work: Path, url: str) -> None:
    table = pyarrow.dataset.dataset(work / "shards", format="csv").to_table()
    pyarrow.parquet.write_table(table, work / "table.parquet")
    if url:
        with dbapi.connect(url, autocommit=True) as link, link.cursor() as cursor:
            cursor.adbc_ingest("made", table)
            cursor.execute("VACUUM made")  # Or the first reader would rewrite every page.
            cursor.execute("CHECKPOINT")


def _ingests(rows: str, work: Path) -> Iterator[tuple[str, Measured]]:
    def ingest(name: str, input: object, *more: str) -> tuple[str, Measured]:
        own = [f"--input={input}", "--target=y", f"--name={name.lower()}", f"--data_dir={work}"]
        return name, measure(["-m", "beam_jobs.tables", *own, *more])

    measure(["-m", "benchmarks.data", "table", work / "shards", rows])
    programs = postgres.find_programs()
    with postgres.server(programs) if programs else contextlib.nullcontext("") as url:
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_copy, work, url).result()
        yield ingest("CSV", work / "shards")
        yield ingest("Parquet", work / "table.parquet")
        if url:
            yield ingest("PostgreSQL", url, "--query=SELECT * FROM made")


def main(_: list[str]) -> None:
    print("| Rows | Source | Seconds | MB | Times as long as CSV |\n|---|---|---|---|---|")
    for rows in _ROWS.value:
        with tempfile.TemporaryDirectory() as work:
            plain = 0.0
            for name, own in _ingests(rows, Path(work)):
                plain = plain or own.seconds
                figures = f"{own.seconds:.2f} | {own.megabytes:,.0f} | {own.seconds / plain:.2f}"
                print(f"| {int(rows):,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    command.run(main)
