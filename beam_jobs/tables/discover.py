"""The table files that a path, folder or glob stands for."""

import glob
import re
from pathlib import PurePosixPath

from beam_jobs.dataset import files, rejected
from beam_jobs.errors import UserError

_TABLE = re.compile(r"\.(csv|tsv)(\.gz)?(-\d+-of-\d+)?$", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")


def find_tables(input: str) -> tuple[str, list[files.File]]:
    """A folder, and the files that `input` stands for, named relative to it and in order."""
    path = files.absolute(input)
    if file := files.stat_file(path):
        folder, _, name = path.rpartition("/")
        return folder, [file._replace(name=name)]
    folder, found = path, files.list_files(path)
    if not found and _WILDCARD.search(path):
        folder, found = _expand(path)
    else:
        found = [file for file in found if _TABLE.search(file.name)]
    found = [file for file in found if not files.is_clutter(file.name)]
    # Excel leaves ~$ files beside open ones, and a dataset may be kept inside its own input.
    found = [file for file in found if not re.search(r"(^|/)~\$", file.name)]
    found = [
        file for file in found if file.problem or not rejected.is_ours(f"{folder}/{file.name}")
    ]
    if not found:
        raise UserError(f"There is no .csv or .tsv file at {input}.")
    for file in found:
        if file.problem:
            raise UserError(f"{folder}/{file.name} cannot be read: {file.problem}.")
    return folder, found


def _expand(pattern: str) -> tuple[str, list[files.File]]:
    folder = _WILDCARD.split(pattern)[0].rpartition("/")[0]
    if files.is_remote(pattern):
        from apache_beam.io.filesystems import FileSystems

        paths = [match.path for match in FileSystems.match([pattern])[0].metadata_list]
    else:
        paths = glob.glob(pattern, recursive=True)  # noqa: PTH207 (The pattern is absolute.)
    found = {}
    for path in paths:
        name = path.removeprefix(f"{folder}/")
        if file := files.stat_file(path):
            found[name] = file
        for file in files.list_files(path):
            if _TABLE.search(file.name):
                found[str(PurePosixPath(name, file.name))] = file
    # As in a folder, a README that "data/*" happens to match is not a table.
    names = [name for name in found if _TABLE.search(name)] or list(found)
    return folder, [found[name]._replace(name=name) for name in sorted(names)]
