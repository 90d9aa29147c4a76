"""Exports a model with its preprocessing and label names, and checks it in its own runtime.

python -m train.export --model_dir=M --format=saved_model|litert|onnx --output=PATH
"""

from absl import flags

from beam_jobs.common import command
from train.flags import define_model, open_model, refuse_arguments
from train.model import FORMATS

_FORMAT = flags.DEFINE_enum("format", "saved_model", FORMATS, "The form.")
_OUTPUT = flags.DEFINE_string(
    "output", None, "A new folder for saved_model, or else a new file.", required=True
)
_QUANTIZE = flags.DEFINE_bool("quantize", False, "LiteRT: stores the weights in eight bits.")
define_model()


def main(arguments: list[str]) -> None:
    refuse_arguments(arguments)
    open_model().export(_OUTPUT.value, _FORMAT.value, quantize=_QUANTIZE.value)


if __name__ == "__main__":
    command.run(main)
