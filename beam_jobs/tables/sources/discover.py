"""The table files that a path, folder or glob stands for."""

import collections
import re
from collections.abc import Sequence

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.dataset import rejected
from beam_jobs.dataset.splits import splits_of

_TABLE = re.compile(r"\.(csv|tsv)(\.gz)?(-\d+-of-\d+)?$", re.IGNORECASE)


def find_tables(input: str) -> tuple[str, list[files.File]]:
    """A folder, and the files that `input` stands for, named relative to it and in order."""
    folder, found = files.expand(input)
    tables = [file for file in found if _TABLE.search(file.name)]
    found = tables or (found if folder != files.absolute(input) else [])
    found = [file for file in found if not files.is_clutter(file.name)]
    # Excel leaves ~$ files beside open ones, and a dataset may be kept inside its own input.
    found = [file for file in found if not re.search(r"(^|/)~\$", file.name)]
    found = [
        file for file in found if file.problem or not rejected.is_list(f"{folder}/{file.name}")
    ]
    if not found:
        raise UserError(f"There is no .csv or .tsv file at {input}.")
    for file in found:
        if file.problem:
            raise UserError(f"{folder}/{file.name} cannot be read: {file.problem}.")
    return folder, found


def splits_of_files(names: Sequence[str]) -> dict[str, str]:
    """Each file's split. Its own name counts most, then the nearest folder. The rest are train."""
    paths = {name: tuple(_TABLE.sub("", name).split("/")) for name in names}
    siblings = collections.defaultdict(set)
    for path in paths.values():
        for depth, part in enumerate(path):
            siblings[path[:depth]].add(part)
    named = {folder: splits_of(parts) for folder, parts in siblings.items()}

    def split(path: tuple[str, ...]) -> str:
        found = (named[path[:depth]].get(path[depth]) for depth in reversed(range(len(path))))
        return next(filter(None, found), "train")

    return {name: split(path) for name, path in paths.items()}
