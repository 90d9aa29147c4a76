"""Turns CSV or TSV files into a TFDS dataset.

python -m beam_jobs.tables --input=FILE_FOLDER_OR_GLOB --target=COLUMN --name=NAME

Flags that are not listed here go to Beam.
"""

from absl import flags

from beam_jobs import cli
from beam_jobs.dataset.startup import start_quickly
from beam_jobs.tables import flags as table_flags

_INPUT = flags.DEFINE_string("input", None, "A file, a folder or a quoted glob.", required=True)
_NAME = flags.DEFINE_string("name", None, "The dataset's name.", required=True)
_DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "Where datasets are kept. By default, as in TFDS."
)
flags.adopt_module_key_flags(table_flags)


def main(beam_flags: list[str]) -> None:
    options = table_flags.table_options()
    start_quickly(beam_flags)
    from beam_jobs.tables.job import ingest

    ingest(_INPUT.value, options, _NAME.value, _DATA_DIR.value, beam_flags)


if __name__ == "__main__":
    cli.run(main, keep_unknown_flags=True)
