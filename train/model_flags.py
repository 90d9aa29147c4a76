"""The flags of every command that opens a trained model."""

from absl import flags

from train.folder import ModelFolder, Record
from train.task import import_own

_MODEL_DIR = flags.DEFINE_string("model_dir", None, "The folder from train.main.", required=True)
_IMPORTS = flags.DEFINE_list("imports", [], "Modules that register Keras layers of your own.")


def open_folder() -> tuple[ModelFolder, Record]:
    folder = ModelFolder(_MODEL_DIR.value)
    record = folder.trained()
    for module in _IMPORTS.value:
        import_own(module, "imports")
    return folder, record
