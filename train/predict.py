"""Writes a model's predictions to a CSV file. An input is a file, a folder or a glob.

python -m train.predict --model_dir=M --output=P.csv INPUT...
"""

from absl import flags

from beam_jobs.common import command, settings
from beam_jobs.common.errors import UserError
from train.flags import define_model, open_model
from train.model import READ_OPTIONS

_OUTPUT = flags.DEFINE_string("output", "predictions.csv", "The CSV file to write.")
define_model()
settings.define_flags(*READ_OPTIONS)


def main(inputs: list[str]) -> None:
    if not inputs:
        raise UserError("Name the files, folders or globs to predict, after the flags.")
    open_model().write_predictions(inputs, _OUTPUT.value, **settings.given(*READ_OPTIONS))


if __name__ == "__main__":
    command.run(main)
