"""Turns labelled photos into a TFDS dataset on TFRecords.

  python -m beam_jobs.images --input=photos/ --data_dir=data/

Other flags go to Beam, such as --runner=DataflowRunner.
"""

from absl import flags

from beam_jobs.common import command, settings
from beam_jobs.options import PhotoOptions

_INPUT = flags.DEFINE_string(
    "input",
    None,
    "A folder of class folders, an export with a list of labels, a zip of either, or a list.",
    required=True,
)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where datasets are kept. Default: TFDS's own.")
_NAME = flags.DEFINE_string("name", "yoga_pose", "The dataset's name, as for tfds.load.")
flags.register_validator(_INPUT, lambda value: value != "", "It is empty.")
settings.define_flags(PhotoOptions)


def main(beam_flags: list[str]) -> None:
    from beam_jobs.dataset.manifest import dataset_path
    from beam_jobs.images.job import PhotoJob
    from beam_jobs.ingest import ingest

    job = PhotoJob(_INPUT.value, PhotoOptions(**settings.given(PhotoOptions)))
    ingest(job, dataset_path(_DATA_DIR.value, _NAME.value), beam_flags, named=bool(_NAME.present))


if __name__ == "__main__":
    command.run_job(main)
