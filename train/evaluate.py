"""Scores a model on a split of its dataset, or on new labelled photos or rows.

python -m train.evaluate --model_dir=M [--split=test | --input=PHOTOS_OR_CSV]
"""

from absl import flags

from beam_jobs.common import command, settings
from beam_jobs.dataset.splits import SPLITS
from train.flags import define_model, define_reading, open_model, refuse_arguments
from train.model import READ_OPTIONS
from train.tasks import TASKS

_INPUT = flags.DEFINE_string("input", None, "Labelled photos or rows, in any form that ingests.")
_SPLIT = flags.DEFINE_enum("split", "test", SPLITS, "What to score when there is no --input.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where the dataset is, if it has moved.")
_OUTPUT = flags.DEFINE_string(
    "output", None, "A folder for what is written. Default: MODEL_DIR/evaluation."
)
define_model()
define_reading(*(task.evaluate_options for task in TASKS.values()))


def main(arguments: list[str]) -> None:
    refuse_arguments(arguments, "Data goes in --input.")
    model = open_model()
    model.evaluate(
        _INPUT.value or None,
        split=_SPLIT.value,
        data_dir=_DATA_DIR.value,
        output=_OUTPUT.value or model.folder.path / "evaluation",
        **settings.given(*READ_OPTIONS),
    )


if __name__ == "__main__":
    command.run(main)
