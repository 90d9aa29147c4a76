"""Turns a table into a TFDS dataset on TFRecords.

  python -m beam_jobs.tables --input=FILE_FOLDER_OR_GLOB --target=COLUMN --name=NAME

Other flags go to Beam, such as --runner=DataflowRunner.
"""

import ctypes
import platform

from absl import flags

from beam_jobs.common import command, settings
from beam_jobs.options import TableOptions

_INPUT = flags.DEFINE_string(
    "input", None, "A file, a folder, a quoted glob or a database's URL.", required=True
)
_NAME = flags.DEFINE_string("name", None, "The dataset's name, as for tfds.load.", required=True)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where datasets are kept. Default: TFDS's own.")
settings.define_flags(TableOptions)


def _reuse_memory() -> None:
    """glibc would hand each block's arrays back to the kernel, for a tenth of the job's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # From malloc.h.
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 64 << 20)


def main(beam_flags: list[str]) -> None:
    from beam_jobs.dataset.manifest import dataset_path
    from beam_jobs.ingest import ingest
    from beam_jobs.tables.job import TableJob

    _reuse_memory()
    job = TableJob(_INPUT.value, TableOptions(**settings.given(TableOptions)))
    ingest(job, dataset_path(_DATA_DIR.value, _NAME.value), beam_flags)


if __name__ == "__main__":
    command.run_job(main)
