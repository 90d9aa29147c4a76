"""Turns labelled photos into a TFDS dataset on TFRecords.

  python -m beam_jobs.images --input=photos/ --data_dir=data/

Other flags go to Beam, such as --runner=DataflowRunner.
"""

from absl import flags

from beam_jobs import cli

INPUT = flags.DEFINE_string(
    "input",
    None,
    "A folder with a folder for each class, a zip of one, or a CSV of path,label[,split].",
    required=True,
)
DATA_DIR = flags.DEFINE_string("data_dir", None, "Where datasets are kept. Default: TFDS's own.")
NAME = flags.DEFINE_string("name", "yoga_pose", "The dataset's name, as for tfds.load.")
LABELS = flags.DEFINE_string("labels", None, "A file of class names, one a line, to fix the order.")
MAX_SIDE = flags.DEFINE_integer(
    "max_side", 256, "Longer photos are shrunk to this many pixels.", 16, 8192
)
flags.register_validator(INPUT, lambda value: value != "", "It is empty.")


def main(beam_flags: list[str]) -> None:
    from beam_jobs.dataset.startup import start_quickly

    start_quickly(beam_flags)

    from beam_jobs.dataset.manifest import dataset_path
    from beam_jobs.images.ingest import ingest

    ingest(
        INPUT.value,
        dataset_path(DATA_DIR.value, NAME.value),
        labels_file=LABELS.value,
        max_side=MAX_SIDE.value,
        beam_flags=beam_flags,
    )


if __name__ == "__main__":
    cli.run(main, keep_unknown_flags=True)
