"""Writes a model's predictions to a CSV file. An input is a file, a folder or a glob.

python -m train.predict --model_dir=M --output=P.csv INPUT...
"""

from absl import flags

from beam_jobs.common import command
from beam_jobs.common.errors import UserError
from train import model_flags
from train.task import task_module

_OUTPUT = flags.DEFINE_string("output", "predictions.csv", "The CSV file to write.")
flags.adopt_module_key_flags(model_flags)


def main(inputs: list[str]) -> None:
    if not inputs:
        raise UserError("Name the files, folders or globs to predict, after the flags.")
    folder, record = model_flags.open_folder()
    options = model_flags.read_options(record)
    task_module(record.kind, "prediction").predict(folder, inputs, _OUTPUT.value, *options)


if __name__ == "__main__":
    command.run(main)
