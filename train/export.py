"""Exports a model with its preprocessing and label names, and checks it in its own runtime.

python -m train.export --model_dir=M --format=saved_model|litert|onnx --output=PATH
"""

from absl import flags

from beam_jobs.common import command
from beam_jobs.common.errors import UserError
from train import model_flags
from train.task import task_module

_FORMAT = flags.DEFINE_enum("format", "saved_model", ["saved_model", "litert", "onnx"], "The form.")
_OUTPUT = flags.DEFINE_string(
    "output", None, "A new folder for saved_model, or else a new file.", required=True
)
_QUANTIZE = flags.DEFINE_bool("quantize", False, "LiteRT: stores the weights in eight bits.")
flags.adopt_module_key_flags(model_flags)


def main(arguments: list[str]) -> None:
    if arguments:
        raise UserError(f"{arguments[0]!r} is not a flag.")
    if _QUANTIZE.value and _FORMAT.value != "litert":
        raise UserError("--quantize goes with --format=litert.")
    folder, record = model_flags.open_folder()
    format = "litert_quantized" if _QUANTIZE.value else _FORMAT.value
    task_module(record.kind, "export").export(folder, format, _OUTPUT.value)


if __name__ == "__main__":
    command.run(main)
