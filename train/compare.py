"""Says whether one model is better than another, on the held-out examples that they share.

python -m train.compare M1 M2
"""

from absl import flags

import train
from beam_jobs.common import command
from beam_jobs.common.errors import UserError

_DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "For models of format version 1: where the dataset is, if it has moved."
)


def main(folders: list[str]) -> None:
    if len(folders) != 2:
        raise UserError("Name two model folders: python -m train.compare M1 M2")
    first, second = map(train.load, folders)
    print(first.compare(second, data_dir=_DATA_DIR.value))


if __name__ == "__main__":
    command.run(main)
