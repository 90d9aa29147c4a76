"""The table files that a path, folder or glob stands for."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beam_jobs.common import files
from beam_jobs.common.errors import UserError, did_you_mean
from beam_jobs.dataset import rejected
from beam_jobs.dataset.splits import splits_of_paths
from beam_jobs.tables.sources.streams import WORKBOOKS, list_archive, split_inside

_ENDING = r"(-\d+-of-\d+)?(\.(gz|gzip|bz2|xz|zst|zstd|zip))?(-\d+-of-\d+)?$"
_TABLE = re.compile(rf"\.(csv|tsv|parquet|parq|pq|jsonl|ndjson|{WORKBOOKS}){_ENDING}", re.I)
# Such a file is often a table, and as often a description of one.
_PERHAPS = re.compile(rf"(\.(txt|tab|psv|dat|data|json)|(^|/)[^./]+){_ENDING}", re.I)
_WORKBOOK = re.compile(rf"\.({WORKBOOKS})$", re.I)
_SHEET = re.compile(rf"\.({WORKBOOKS})/[^/]+$", re.I)
# A folder with one of these files is a dataset or a model of ours.
_OUR_FOLDERS = ("dataset_info.json", "flags.cfg")


class Listing(NamedTuple):
    folder: str
    tables: list[files.File]  # Named relative to the folder. The doubtful ones come last.
    others: list[str]  # Files in no format that holds a table.


def list_input(input: str) -> Listing:
    """A file in a zip archive, or one of several sheets, is listed as a file of its own."""
    outer = path = files.absolute(input)
    while (pair := split_inside(outer, f"zip|{WORKBOOKS}"))[1]:
        outer = pair[0]
    inner = path[len(outer) + 1 :]
    folder, found = files.expand(outer)
    found = _without_ours(folder, found) if folder == outer or len(found) > 1 else found
    named = not any(_is_candidate(file.name) for file in found) and folder != outer
    if len(found) == 1 and f"{folder}/{found[0].name}" == outer:
        named = not found[0].name.lower().endswith(".zip")
    found = [part for file in found for part in _contents(folder, file)]
    if inner:
        names = [file.name.partition("/")[2] for file in found]
        found = [
            f for f, n in zip(found, names, strict=True) if f"{n or inner}/".startswith(f"{inner}/")
        ]
        if not found:
            raise UserError(f"{outer} does not hold {inner!r}.{did_you_mean(inner, names)}")
    tables = [file for file in found if named or _is_candidate(file.name)]
    if not tables:
        raise UserError(f"There is no CSV, Parquet, JSON Lines or workbook file at {input}.")
    for file in tables:
        if file.problem and not is_doubtful(file.name):
            raise UserError(f"{folder}/{file.name} cannot be read: {file.problem}.")
    tables = sorted((f for f in tables if not f.problem), key=lambda f: is_doubtful(f.name))
    return Listing(folder, tables, sorted({f.name for f in found} - {f.name for f in tables}))


def find_tables(input: str) -> tuple[str, list[files.File]]:
    """A folder, and the tables in it that `input` stands for. Doubtful ones are a last resort."""
    folder, tables, _ = list_input(input)
    return folder, [file for file in tables if not is_doubtful(file.name)] or tables


def is_doubtful(name: str) -> bool:
    """Whether only its header can tell that a file, such as a .txt or a sheet, holds the table."""
    return not _TABLE.search(name)


def splits_of_files(names: Sequence[str]) -> dict[str, str]:
    """Each file's split. One that nothing names is train."""
    return {name: split or "train" for name, split in splits_of_paths(names, stem).items()}


def stem(name: str) -> str:
    """Without the endings of a table's format, compression or shard."""
    return re.sub(rf"(\.(txt|tab|psv|dat|data|json))?{_ENDING}", "", _TABLE.sub("", name))


def _is_candidate(name: str) -> bool:
    return any(pattern.search(name) for pattern in (_TABLE, _PERHAPS, _SHEET))


def _is_clutter(name: str) -> bool:
    # Excel leaves ~$ files beside open ones, and Spark marks a finished folder.
    return files.is_clutter(name) or bool(re.search(r"(^|/)(~\$|_SUCCESS$)", name))


def _without_ours(folder: str, found: Sequence[files.File]) -> list[files.File]:
    """Datasets, models and predictions are often kept inside their own input."""
    names = {file.name for file in found}
    ours = tuple(
        f"{parent}/"
        for parent, name in map(posixpath.split, names)
        if parent and name in _OUR_FOLDERS and f"{parent}/report.html" in names
    )

    def is_ours(file: files.File) -> bool:
        parent, name = posixpath.split(file.name)
        has_receipt = posixpath.join(parent, f".{name}.sha256") in names
        is_list = not file.problem and rejected.is_list(f"{folder}/{file.name}")
        return file.name.startswith(ours) or has_receipt or is_list

    return [file for file in found if not _is_clutter(file.name) and not is_ours(file)]


def _contents(folder: str, file: files.File) -> Iterator[files.File]:
    # Kaggle zips files that are zipped already. Any deeper, and an archive might hold itself.
    name = file.name.lower()
    if file.problem or not name.endswith(".zip") or name.count(".zip/") > 1:
        yield from _sheets(folder, file)
        return
    members = {
        files.File(f"{file.name}/{entry.filename}", entry.file_size, file.modified)
        for entry in list_archive(f"{folder}/{file.name}")
    }
    for member in sorted(members):
        yield from () if _is_clutter(member.name) else _contents(folder, member)


def _sheets(folder: str, file: files.File) -> list[files.File]:
    if file.problem or not _WORKBOOK.search(file.name):
        return [file]
    from beam_jobs.tables.sources.workbook import list_sheets  # Arrow is slow to import.

    if len(sheets := list_sheets(f"{folder}/{file.name}")) < 2:
        return [file]
    size = file.size // len(sheets)
    return [
        files.File(f"{file.name}/{sheet}", size, file.modified, "" if shown else "hidden")
        for sheet, shown in sheets.items()
    ]
