"""Where predictions go. Only an empty file, or earlier predictions, is ever replaced."""

import re
from pathlib import Path

from etils import epath

from beam_jobs.common import files
from beam_jobs.common.errors import UserError

_EARLIER_HEADER = re.compile(rb",(prediction|confidence(_\d)?),error\s*$")
_MAX_HEADER_BYTES = 2**24


def real_path(path: str) -> str:
    return path if files.is_remote(path) else str(Path(path).expanduser().resolve())


def predictions_path(output: str) -> epath.Path:
    path = epath.Path(real_path(output))
    if path.exists():
        if not files.stat_file(str(path)):
            raise UserError(f"--output={output} is not a file. Name a CSV file to write.")
        with files.open_file(str(path)) as earlier:
            header = earlier.readline(_MAX_HEADER_BYTES)
        if header and not _EARLIER_HEADER.search(header):
            raise UserError(f"{output} exists, and holds no predictions. Choose another --output.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
