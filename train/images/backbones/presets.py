"""Finds a backbone's files, from a folder or a hub, and reads what they say of its input.

keras-hub is only ever given a folder. Given a hub's name, it asks the hub for files that may not
exist, which stalls a run that has its weights and no network.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

from beam_jobs.common.errors import UserError, did_you_mean
from train.runs.imports import import_tensorflow

HUGGING_FACE, KAGGLE = "hf://", "kaggle://"
TRANSFORMERS_PREPROCESSING = "preprocessor_config.json"
_WEIGHTS = ["model*.safetensors", "model*.weights.h5"]
_LONGEST_WAIT = 86_400
_EXAMPLE = "--backbone takes a folder, or a name such as timm/resnet18.a1_in1k."


@dataclasses.dataclass(frozen=True)
class Preset:
    name: str  # In full: an absolute path, or a name with its hub's prefix.
    folder: Path
    revision: str = ""  # Hugging Face's commit. A Kaggle name holds its own version.

    def read(self, file: str) -> dict[str, Any]:
        """Empty if it is absent or damaged. If it was needed, keras-hub says so on loading."""
        try:
            return json.loads((self.folder / file).read_bytes())
        except OSError, ValueError:
            return {}

    def fixed_size(self) -> int | None:
        """The side of the photos that it was made for, or None if it suits any size."""
        config = self.read("config.json")
        if "dinov2" in config.get("model_type", config.get("class_name", "")).lower():
            return None
        shape = config.get("config", {}).get("image_shape")  # As Keras saves it.
        size = shape or config.get("vision_config", config).get("image_size")
        while isinstance(size, dict | list):
            size = size["config"]["value"] if isinstance(size, dict) else size[0]
        return size


def find(name: str, revision: str = "") -> Preset:
    """Files that were downloaded before are used without asking the hub."""
    if (folder := Path(name).expanduser()).is_dir():
        return Preset(str(folder.resolve()), folder.resolve())
    if name.startswith(KAGGLE) or "/" not in name:
        return Preset(name, _from_kaggle(name))
    if not name.startswith(HUGGING_FACE) and (name.count("/") > 1 or name[0] in "/.~"):
        raise UserError(f"Cannot load --backbone={name}: there is no such folder.\n{_EXAMPLE}")
    repository = name.removeprefix(HUGGING_FACE)
    folder = _from_hugging_face(repository, revision)
    return Preset(HUGGING_FACE + repository, folder, folder.name)


def _from_hugging_face(repository: str, revision: str) -> Path:
    import huggingface_hub
    from huggingface_hub import constants, errors

    # People write a huge number for "no limit", on which the hub's HTTP library overflows.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)

    def snapshot(**options: Any) -> Path:
        patterns = ["*.json", *_WEIGHTS]
        return Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision or None, allow_patterns=patterns, **options
            )
        )

    try:
        try:
            if _is_whole(cached := snapshot(local_files_only=True)):
                return cached
        except errors.LocalEntryNotFoundError:
            pass
        return snapshot()
    except errors.RevisionNotFoundError as error:
        raise UserError(f"{repository} has no --backbone_revision={revision}. Drop it.") from error
    except errors.HFValidationError as error:
        raise UserError(f"Cannot load --backbone={repository}.\n{_EXAMPLE}") from error
    except Exception as error:  # The hub's own, or those of its HTTP library.
        raise _cannot_download(repository, "Hugging Face", "hf auth login", error) from error


def _is_whole(folder: Path) -> bool:
    """An interrupted download, or another program's, may have left files out."""
    preset = Preset("", folder)
    config = preset.read("config.json")
    # DINOv2's preprocessing is the default, and format version 1 did not download it.
    if not config.get("model_type", "dinov2").startswith("dinov2"):
        config = preset.read(TRANSFORMERS_PREPROCESSING)
    return bool(config) and any(file for pattern in _WEIGHTS for file in folder.glob(pattern))


def _from_kaggle(name: str) -> Path:
    """By a Kaggle name, or that of one of keras-hub's own presets."""
    import_tensorflow()
    import kagglehub
    import keras_hub

    known = keras_hub.models.Backbone.presets
    if not name.startswith(KAGGLE) and name not in known:
        raise UserError(
            f"Cannot load --backbone={name}: it is no folder, and no preset of keras-hub."
            f"{did_you_mean(name, known)}\n{_EXAMPLE}"
        )
    handle = known[name]["kaggle_handle"] if name in known else name
    try:
        return Path(kagglehub.model_download(handle.removeprefix(KAGGLE)))
    except ValueError as error:
        raise UserError(f"Cannot load --backbone={name}: {error}\n{_EXAMPLE}") from error
    except OSError as error:
        raise _cannot_download(name, "Kaggle", "kagglehub.login()", error) from error


def _cannot_download(name: str, hub: str, login: str, error: BaseException) -> UserError:
    responses = (getattr(own, "response", None) for own in (error, error.__cause__))
    if {getattr(response, "status_code", None) for response in responses} & {401, 403, 404}:
        return UserError(
            f"Cannot load --backbone={name}: it is no folder, and {hub} has no model of that name "
            f"that you may read.\nCheck the spelling. A private or gated model needs `{login}`."
        )
    reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
    return UserError(
        f"Cannot download --backbone={name} from {hub}: {reason}\nThe first run needs the network. "
        "Without one, give a folder with config.json and model.safetensors."
    )
