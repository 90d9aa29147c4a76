"""Writes a model's predictions to a CSV file. An input is a file, a folder or a glob.

python -m train.predict --model_dir=M --output=P.csv INPUT...
"""

from absl import flags

from beam_jobs.common import command, settings
from beam_jobs.common.errors import UserError
from train.flags import define_model, define_reading, open_model
from train.model import READ_OPTIONS
from train.tasks import TASKS

_OUTPUT = flags.DEFINE_string("output", "predictions.csv", "The CSV file to write.")
define_model()
define_reading(*(task.predict_options for task in TASKS.values()))


def main(inputs: list[str]) -> None:
    if not inputs:
        raise UserError("Name the files, folders or globs to predict, after the flags.")
    open_model().write_predictions(inputs, _OUTPUT.value, **settings.given(*READ_OPTIONS))


if __name__ == "__main__":
    command.run(main)
