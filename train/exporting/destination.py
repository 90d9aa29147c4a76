"""Where an export goes. Only an earlier export, unchanged, is ever replaced."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etils import epath

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.swap import swap_local

# TensorFlow Serving and tf.saved_model.load both leave assets.extra alone.
FOLDER_SIDE_FILE = "assets.extra/description.json"


class Destination:
    """Making one fails if something of the user's is in the way."""

    def __init__(self, output: str, is_folder: bool) -> None:
        self.path = epath.Path(files.absolute(output))
        self._is_folder = is_folder
        self.side_file = (
            self.path / FOLDER_SIDE_FILE if is_folder else epath.Path(f"{self.path}.json")
        )
        self._check_free()

    def fill(self, built: Path, description: Mapping[str, Any]) -> None:
        self._check_free()  # Again, as converting takes a while.
        digests = {name: outputs.digest(path) for name, path in _files(str(built)).items()}
        fields = {**description, "sha256": digests}
        side = (json.dumps(fields, indent=2, ensure_ascii=False) + "\n").encode()
        if not self._is_folder:
            with files.replacing(self.side_file) as beside:
                files.copy_file(built, self.path)
                beside.write(side)
            return
        files.write_bytes(built / FOLDER_SIDE_FILE, side)
        if files.is_remote(self.path):
            # A bucket cannot rename a folder. Readers wait for saved_model.pb, so it goes last.
            files.remove_files(_files(str(self.path)).values())
            for name in [FOLDER_SIDE_FILE, *sorted(digests, key="saved_model.pb".__eq__)]:
                files.copy_file(built / name, self.path / name)
            return
        target = Path(self.path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as near:
            swap_local(str(shutil.copytree(built, Path(near, "new"))), str(target))

    def _check_free(self) -> None:
        is_folder = os.path.isdir(self.path) or any(files.walk(self.path))  # noqa: PTH112
        if files.stat_file(self.path) if self._is_folder else is_folder:
            wanted = "folder" if self._is_folder else "file"
            raise UserError(f"{self.path} is not a {wanted}. Give --output a new {wanted}'s name.")
        ours = {}
        if files.stat_file(self.side_file):
            try:
                ours = dict(json.loads(files.read_bytes(self.side_file))["sha256"])
            except ValueError, KeyError, TypeError:
                raise _in_the_way(self.side_file) from None
        for name, path in _files(str(self.path)).items():
            if name not in ours or ours[name] != outputs.digest(path):
                raise _in_the_way(path)


def _in_the_way(path: files.PathLike) -> UserError:
    return UserError(f"{path} is not from an earlier export. Choose another --output.")


def _files(path: str) -> dict[str, str]:
    """Name -> path for an export's files, but for the side file. A lone file is called "model"."""
    if files.stat_file(path):
        return {"model": path}
    names = [file.name for file in files.list_files(path)]
    return {name: f"{path}/{name}" for name in names if name != FOLDER_SIDE_FILE}
