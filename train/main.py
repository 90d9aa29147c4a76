"""Trains a model, resumes if it was interrupted, scores it and writes a report.

python -m train.main --input=PHOTOS --model_dir=M
python -m train.main --input=TABLE.csv --target=COLUMN --model_dir=M
python -m train.main --dataset=NAME --model_dir=M
"""

from absl import flags

import train
from beam_jobs.common import command, settings
from train.fitting import INGEST_OPTIONS, SETTINGS
from train.flags import define_settings, refuse_arguments
from train.runs.settings import RunOptions

_MODEL_DIR = flags.DEFINE_string("model_dir", None, "Where the model goes.", required=True)
_INPUT = flags.DEFINE_string("input", None, "Photos, a table or a database, to ingest first.")
_DATASET = flags.DEFINE_string(
    "dataset", None, "The dataset's name. Default: yoga_pose, or a table's file name."
)
flags.DEFINE_alias("name", "dataset")  # As the two jobs call it.
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where datasets are. Default: TFDS's folder.")
define_settings()
settings.define_flags(RunOptions, *INGEST_OPTIONS)


def main(arguments: list[str]) -> None:
    refuse_arguments(arguments, "Data goes in --input.")
    train.fit(
        _INPUT.value or None,
        model_dir=_MODEL_DIR.value,
        dataset=_DATASET.value,
        data_dir=_DATA_DIR.value,
        **settings.given(RunOptions, *SETTINGS, *INGEST_OPTIONS),
    )


if __name__ == "__main__":
    command.run(main)
