"""Turns a table into a TFDS dataset on TFRecords.

  python -m beam_jobs.tables --input=FILE_FOLDER_OR_GLOB --target=COLUMN --name=NAME

Other flags go to Beam, such as --runner=DataflowRunner.
"""

from absl import flags

from beam_jobs.common import command, settings
from beam_jobs.options import TableOptions

_INPUT = flags.DEFINE_string(
    "input", None, "A file, a folder, a quoted glob or a database's URL.", required=True
)
_NAME = flags.DEFINE_string("name", None, "The dataset's name, as for tfds.load.", required=True)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where datasets are kept. Default: TFDS's own.")
settings.define_flags(TableOptions)


def main(beam_flags: list[str]) -> None:
    from beam_jobs.dataset.manifest import dataset_path
    from beam_jobs.ingest import ingest
    from beam_jobs.tables.job import TableJob

    job = TableJob(_INPUT.value, TableOptions(**settings.given(TableOptions)))
    ingest(job, dataset_path(_DATA_DIR.value, _NAME.value), beam_flags)


if __name__ == "__main__":
    command.run_job(main)
