"""Times the ingest of the same made-up data from each kind of source. Run nothing else.

python -m benchmarks.sources [--rows=20000,2000000] [--photos=400,5000]
"""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from beam_jobs.common import command
from benchmarks import postgres
from benchmarks.cases import PEERS
from benchmarks.measure import Measured, measure, run_module

_ROWS = flags.DEFINE_list("rows", ["20000", "2000000"], "Sizes of tables.")
_PHOTOS = flags.DEFINE_list("photos", ["400", "5000"], "Numbers of photos.")

Ingests = Iterator[tuple[str, Measured, Measured | None]]


def _tables(count: str, work: Path) -> Ingests:
    """The peer only loads the table into a DataFrame."""
    run_module("benchmarks.data", "table", work / "csv", count)
    programs = postgres.find_programs()
    with postgres.server(programs) if programs else contextlib.nullcontext("") as url:
        copies = run_module("benchmarks.copies", "table", work / "csv", url).said
        for title, source in {"CSV, in 20 shards": work / "csv", **copies}.items():
            query = ["--query=SELECT * FROM made"] * ("://" in str(source))
            with tempfile.TemporaryDirectory() as root:
                given = {"input": source, "target": "y", "name": "rows", "data_dir": root}
                ours = run_module("beam_jobs.tables", *query, **given)
            yield title, ours, measure([PEERS / "pandas_read.py", source])


def _photos(count: str, work: Path) -> Ingests:
    run_module("benchmarks.data", "photos", work / "classes", count)
    copies = run_module("benchmarks.copies", "photos", work / "classes").said
    for title, source in {"Class folders": work / "classes", **copies}.items():
        with tempfile.TemporaryDirectory() as root:
            yield title, run_module("beam_jobs.images", input=source, data_dir=root), None


def main(_: list[str]) -> None:
    print("| Size | Source | Seconds | MB | Times the first | pandas' seconds | Its MB |")
    print("|---|---|---|---|---|---|---|")
    for noun, ingests, counts in (("rows", _tables, _ROWS), ("photos", _photos, _PHOTOS)):
        for count in counts.value:
            with tempfile.TemporaryDirectory() as work:
                first = 0.0
                for title, own, peer in ingests(count, Path(work)):
                    first = first or own.seconds
                    cells = [f"{int(count):,} {noun}", title, f"{own.seconds:.2f}"]
                    cells += [f"{own.megabytes:,.0f}", f"{own.seconds / first:.2f}"]
                    cells += [f"{peer.seconds:.2f}", f"{peer.megabytes:,.0f}"] if peer else ["", ""]
                    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    command.run(main)
