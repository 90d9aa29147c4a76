"""Runs a Beam job in a process of its own, so that TensorFlow can load in the meantime."""

import contextlib
import os
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator, Sequence

from etils import epath


def table_name(input: str) -> str:
    """A dataset name from a table's path: "data/Sales 2026.csv" gives "sales_2026"."""
    for part in reversed(epath.Path(input).parts):
        if not re.search(r"[*?]", part):
            stem = re.sub(r"(\.(csv|tsv|txt|gz))+$", "", part.lower())
            words = re.findall(r"[a-z0-9]+", stem)
            if not stem.isascii():  # Names in another script must not all become one.
                words.append(f"{zlib.crc32(os.fsencode(stem)):08x}")
            return "_".join(words if words and words[0][0].isalpha() else ["table", *words])
    return "table"


@contextlib.contextmanager
def ingesting(job: str, arguments: Sequence[str]) -> Iterator[None]:
    """The job runs beside the block. If it fails, it has said why, and this process ends too."""
    with subprocess.Popen([sys.executable, "-m", f"beam_jobs.{job}", *arguments]) as process:
        try:
            yield
            process.wait()
        finally:
            process.terminate()
    if process.returncode < 0:
        sys.exit(f"Error: signal {-process.returncode} ended the ingest. Is memory short?")
    if process.returncode:
        sys.exit(process.returncode)
